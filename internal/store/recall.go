package store

import (
	"context"
	"slices"
	"time"

	"tarry/internal/wire"
)

// Past is a shard's history: the entries of messages that the index has let go of.
type Past interface {
	// Trimmed returns the position after which it is kept.
	Trimmed(context.Context) (wire.ID, error)
	// Read shows visit the entries that are stored after a position.
	Read(_ context.Context, after wire.ID, visit func(at wire.ID, partition string, entries []Entry) error) error
	// Written returns the last position that this process has written.
	Written() wire.ID
}

// Recalled reports whether the look-ups have all of the history. Until then they
// may know nothing of a message that is over.
func (l *Lookups) Recalled() bool { return l.recalled.Load() }

// Recall adds the history since the checkpoint. It is for the one who keeps the
// look-ups, after a CatchUp that has not left them Recalled.
func (l *Lookups) Recall(ctx context.Context, past Past) error {
	read, savedAt := l.checkpoint.Past, time.Now()
	save := func() error {
		savedAt = time.Now()
		if err := l.flush(); err != nil {
			return err
		}
		return l.save(l.checkpoint.Bookmark, read)
	}
	err := past.Read(ctx, read, func(at wire.ID, partition string, entries []Entry) error {
		now := time.Now()
		for i := range entries {
			entries[i] = entries[i].put(time.UnixMilli(entries[i].OverAt), l.store.remember)
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.forgotten(now.Unix()) })
		if err := l.put(partition, entries, now, true); err != nil {
			return err
		}
		read = at
		if now.Sub(savedAt) < saveEvery {
			return nil
		}
		return save()
	})
	if err == nil {
		err = save()
	}
	l.recalled.Store(err == nil)
	return err
}
