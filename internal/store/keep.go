package store

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"time"

	"tarry/internal/loop"
	"tarry/internal/wire"
	"tarry/topics"
)

// saveEvery is how often the checkpoint is written, if it has moved.
const saveEvery = 2 * time.Second

// checkpoint says how much of the index the rows before it have.
type checkpoint struct {
	Since    uint64          `json:"since"` // as in trust
	Bookmark json.RawMessage `json:"bookmark"`
	Past     wire.ID         `json:"past"` // how much of the history
}

// Progress is what CatchUp has done.
type Progress struct {
	Records int
	// Rebuilt is set if nothing that was kept could be used.
	Rebuilt bool
}

// Filing must be called before records or tombstones are committed, or the history is
// written, and done once the look-ups have them. No checkpoint covers what is in between.
func (l *Lookups) Filing() (done func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.filings.Add(1)
	return l.filings.Done
}

// awaitFilings waits for those that have begun.
func (l *Lookups) awaitFilings() {
	l.mu.Lock()
	begun := l.filings
	l.filings = new(sync.WaitGroup)
	l.mu.Unlock()
	begun.Wait()
}

// CatchUp adds what the index has been given since the checkpoint, and stops
// trusting in what may have left it. In the hands of the shard's owner it then
// confirms what has not left, and the look-ups are whole. Only one may keep them at a time.
//
// It then adds the history since the checkpoint. After a start from nothing it leaves
// that to Recall, since no answer about a waiting message depends on it.
//
// Those who file or rewrite meanwhile put their own entries, and the later one wins.
func (l *Lookups) CatchUp(ctx context.Context, x *topics.Index, past Past, done *Progress) error {
	if err := l.store.awaitChecked(ctx); err != nil {
		return err
	}
	if err := l.readCheckpoint(); err != nil {
		return err
	}
	trimmed, err := past.Trimmed(ctx)
	if err != nil {
		return err
	}
	since := l.checkpoint.Bookmark
	if trimmed.After(l.checkpoint.Past) { // only that told of the records that have been dropped
		since = nil
	}
	l.recalled.Store(false)
	confirmed := l.settle()
	news, err := x.News(since)
	if err != nil {
		return err
	}
	defer news.Close()
	if news.IsAll() {
		done.Rebuilt = true
		l.checkpoint = &checkpoint{Since: l.firstOwn(confirmed), Past: trimmed}
	}
	l.tidying.Lock()
	l.trust = trust{l.checkpoint.Since, confirmed, news.Released()}
	l.released.Store(news.Released())
	l.tidying.Unlock()
	var savedAt time.Time
	err = news.Visit(ctx, func(records []topics.Record, hints []topics.Hint) error {
		if time.Since(savedAt) > saveEvery {
			savedAt = time.Now()
			if err := l.save(news.Bookmark(), l.checkpoint.Past); err != nil {
				return err
			}
		}
		done.Records += len(records)
		return l.remember(records, func(i int) topics.Hint { return hints[i] })
	})
	if err != nil {
		return err
	}
	if err := l.save(news.Bookmark(), l.checkpoint.Past); err != nil {
		return err
	}
	if !news.IsAll() {
		err = l.Recall(ctx, past)
	}
	l.whole.Store(err == nil && x.Owned())
	return err
}

// Kept reports whether CatchUp may have a checkpoint to go on from.
func (l *Lookups) Kept() bool {
	return !l.store.lookupsOpen() || l.readCheckpoint() == nil && l.checkpoint.Bookmark != nil
}

// firstOwn returns the serial from which rows count, when the checkpoint is of no
// use. If there were no rows before, all do, and say what has become of messages.
func (l *Lookups) firstOwn(confirmed uint64) uint64 {
	if l.checkpoint.Bookmark != nil {
		return confirmed
	}
	return max(l.checkpoint.Since, l.db().opened+1)
}

// settle returns a serial that comes after every row that has been put, and before the rest.
func (l *Lookups) settle() uint64 {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	return l.db().serial()
}

func (l *Lookups) readCheckpoint() error {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	if l.checkpoint != nil {
		return nil
	}
	l.checkpoint = new(checkpoint)
	value, err := l.db().get(l.root())
	if value == nil || err != nil {
		return err
	}
	if json.Unmarshal(value, l.checkpoint) != nil { // in the value log, it was not checked
		l.checkpoint = new(checkpoint)
	}
	return nil
}

func (l *Lookups) save(bookmark []byte, past wire.ID) error {
	if l.failed.Load() || bytes.Equal(bookmark, l.checkpoint.Bookmark) && past == l.checkpoint.Past {
		return nil
	}
	l.checkpoint.Bookmark, l.checkpoint.Past = bookmark, past
	value, err := json.Marshal(l.checkpoint)
	if err != nil {
		return err
	}
	l.db().frees(int64(len(value))) // the last was much the same
	return l.db().write(func(b *batch) { b.set(l.root(), value, b.db.serial()) })
}

// Keep is for the shard's owner, once they are Recalled. It moves the checkpoint on and
// tidies, until ctx ends or a fault is fatal.
func (l *Lookups) Keep(ctx context.Context, x *topics.Index, past Past) error {
	for {
		if err := loop.Sleep(ctx, saveEvery); err != nil {
			return err
		}
		if err := l.advance(x, past); err != nil {
			return err
		}
		if err := l.Tidy(ctx, x); err != nil {
			return err
		}
	}
}

// advance moves the checkpoint over what the owner has filed. Cascades have only
// moved records that have their entries.
func (l *Lookups) advance(x *topics.Index, past Past) error {
	written := wire.Later(past.Written(), l.checkpoint.Past)
	bookmark, err := x.Bookmark(l.checkpoint.Bookmark)
	if err != nil {
		return err
	}
	l.awaitFilings()
	if err := l.flush(); err != nil || !x.Owned() { // so a commit may have been made whose maker was told otherwise
		return err
	}
	return l.save(bookmark, written)
}
