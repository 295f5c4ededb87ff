package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"tarry/internal/loop"
	"tarry/topics"
)

// saveEvery is how often the checkpoint is written, if it has moved.
const saveEvery = 2 * time.Second

// checkpoint says how much of the index the rows before it have.
type checkpoint struct {
	Since    uint64          `json:"since"` // as in trust
	Bookmark json.RawMessage `json:"bookmark"`
}

// Progress is what CatchUp has done.
type Progress struct {
	Records int
	// Rebuilt is set if nothing that was kept could be used.
	Rebuilt bool
}

// Filing must be called before records or tombstones are committed, and done once
// Filed has them. No checkpoint covers what is in between.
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
// Those who file or rewrite meanwhile put their own entries, and the later one wins.
func (l *Lookups) CatchUp(ctx context.Context, x *topics.Index, done *Progress) error {
	if err := l.store.awaitChecked(ctx); err != nil {
		return err
	}
	if err := l.readCheckpoint(); err != nil {
		return err
	}
	confirmed := l.settle()
	news, err := x.News(l.checkpoint.Bookmark)
	if err != nil {
		return err
	}
	defer news.Close()
	if news.IsAll() {
		done.Rebuilt = true
		l.checkpoint = &checkpoint{Since: l.firstOwn(confirmed)}
	}
	l.tidying.Lock()
	l.trust = trust{l.checkpoint.Since, confirmed, news.Released()}
	l.released.Store(news.Released())
	l.tidying.Unlock()
	var savedAt time.Time
	err = news.Visit(ctx, func(records []topics.Record, hints []topics.Hint) error {
		if time.Since(savedAt) > saveEvery {
			savedAt = time.Now()
			if err := l.save(news.Bookmark()); err != nil {
				return err
			}
		}
		done.Records += len(records)
		return l.remember(records, func(i int) topics.Hint { return hints[i] })
	})
	if err != nil {
		return err
	}
	l.whole.Store(x.Owned())
	return l.save(news.Bookmark())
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

func (l *Lookups) save(bookmark []byte) error {
	if l.failed.Load() || bytes.Equal(bookmark, l.checkpoint.Bookmark) {
		return nil
	}
	l.checkpoint.Bookmark = bookmark
	value, err := json.Marshal(l.checkpoint)
	if err != nil {
		return err
	}
	l.db().frees(int64(len(value))) // the last was much the same
	return l.db().write(func(b *batch) { b.set(l.root(), value, b.db.serial()) })
}

// Keep is for the shard's owner, after CatchUp. It moves the checkpoint on and
// tidies, until ctx ends or a fault is fatal.
func (l *Lookups) Keep(ctx context.Context, x *topics.Index) error {
	for {
		if err := loop.Sleep(ctx, saveEvery); err != nil {
			return err
		}
		if err := cmp.Or(l.flush(), l.advance(x)); err != nil {
			return err
		}
		if err := l.Tidy(ctx, x); err != nil {
			return err
		}
	}
}

// advance moves the checkpoint over what the owner has filed. Cascades have only
// moved records that have their entries.
func (l *Lookups) advance(x *topics.Index) error {
	bookmark, err := x.Bookmark(l.checkpoint.Bookmark)
	if err != nil {
		return err
	}
	l.awaitFilings()
	if !x.Owned() { // so a commit may have been made whose maker was told otherwise
		return nil
	}
	return l.save(bookmark)
}
