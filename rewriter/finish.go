package rewriter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/partition"
	"tarry/internal/store"
	"tarry/topics"
)

// finish commits that a burst is done. Those of its items that still wait are held.
func (w *writer) finish(ctx context.Context, b burst) error {
	r := w.result(b)
	if err := w.follow(ctx, b.items, &r); err != nil {
		return fmt.Errorf("make the next firings: %w", err)
	}
	return w.countOut(ctx, b, func() error {
		hint, err := w.Index.FinishBurst(w.p.Name, r)
		if err != nil {
			return fmt.Errorf("finish a burst: %w", err)
		}
		w.outputs.burstFinished()
		return w.Lookups.Filed(r.Next, hint)
	})
}

// result says what the journal is to count out, and to hold. Held records are not
// tried again for one finest width.
func (w *writer) result(b burst) topics.BurstResult {
	r := topics.BurstResult{Burst: b.Burst, Records: map[string]int64{}, Tombstones: map[string]int64{}}
	for _, it := range b.items {
		r.Records[it.Bucket]++
		if it.CancelledIn != "" {
			r.Tombstones[it.CancelledIn]++
		}
		if it.status == store.Waiting {
			r.Held = append(r.Held, it.Record)
		}
	}
	if len(r.Held) > 0 {
		w.requeueAt = time.Now().Add(w.Index.Wheel().Levels()[0])
	}
	return r
}

// countOut makes the commit that counts a burst out, takes it from the queue, and tells
// the history and the look-ups what became of its items.
func (w *writer) countOut(ctx context.Context, b burst, commit func() error) error {
	defer w.Lookups.Filing()()
	over := slices.DeleteFunc(slices.Clone(b.items), func(it *item) bool { return it.status == store.Waiting })
	entries, settled := entriesOf(over)
	w.History.Add(ctx, w.p.Name, entries[:settled])
	if err := commit(); err != nil {
		return err
	}
	w.History.Add(ctx, w.p.Name, entries[settled:])
	w.p.Count(countsOf(over))
	var both errgroup.Group
	both.Go(func() error { return w.Queue.Delete(b.queued) })
	both.Go(func() error {
		return w.Lookups.Put(w.p.Name, len(entries), func(i int) store.Entry { return entries[i] })
	})
	if err := both.Wait(); err != nil {
		return fmt.Errorf("take a finished burst from the store: %w", err)
	}
	return nil
}

// entriesOf returns the look-ups of items that are over. So many of the first are true
// already. A firing is its schedule until the commit, and a note is not yet a tombstone.
func entriesOf(over []*item) (entries []store.Entry, settled int) {
	entries = make([]store.Entry, 0, len(over))
	var rest []store.Entry
	for _, it := range over {
		if it.CancelledIn == "" && (it.IsFiring() || it.byNote()) {
			rest = append(rest, it.entry())
		} else {
			entries = append(entries, it.entry())
		}
	}
	return append(entries, rest...), len(entries)
}

// byNote reports whether a published cancel has stopped an item that has no tombstone.
func (it *item) byNote() bool {
	return it.CancelledIn == "" && (it.status == store.Cancelled || it.status == store.Replaced)
}

func countsOf(items []*item) (c partition.Counts) {
	for _, it := range items {
		switch {
		case it.status == store.Rewritten:
			c.Rewritten++
			if it.IsFiring() {
				c.Fired++
			}
		case it.status == store.Expired:
			c.Expired++
		case it.status == store.Skipped && !it.next.rule.Paused:
			c.Skipped++
		case it.status == store.Replaced && it.byNote():
			c.Replaced++
		case it.byNote():
			c.Cancelled++
		}
	}
	return c
}

// entry is the look-up of an item that is over.
func (it *item) entry() store.Entry {
	e := store.Entry{
		Key: it.Key, Status: it.status, Over: true, Change: it.Change, Rule: it.Note, Metadata: it.Metadata,
		CopyID: it.copy.id, CopyItem: it.copy.item,
	}
	if it.copy.partition != it.Topic {
		e.CopyTopic = it.copy.partition
	}
	return e
}
