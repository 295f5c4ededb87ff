package rewriter

import (
	"context"
	"fmt"
	"time"

	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

var burstLimit = store.Limit{Items: 5000, Bytes: 2 << 20}

// burst is some records of the queue, and the row that names them in the journal.
type burst struct {
	topics.Burst
	queued []store.Item
	items  []*item // one for each of those
}

// item is a record of a burst, and what becomes of it. One that is still Waiting
// at the end goes to the held bucket.
type item struct {
	*store.Item
	status store.Status
	copy   place
	next   *following // of a firing
}

// place is where a copy is stored.
type place struct {
	partition string
	id        wire.ID
	item      uint32 // 0 for a whole entry, or 1 + the index in a batch of copies
}

func newBurst(row topics.Burst, queued []store.Item) burst {
	b, all := burst{row, queued, make([]*item, len(queued))}, make([]item, len(queued))
	for i := range queued {
		all[i] = item{Item: &queued[i], status: statusOf(&queued[i])}
		b.items[i] = &all[i]
	}
	return b
}

func statusOf(queued *store.Item) store.Status {
	if queued.CancelledIn == "" {
		return store.Waiting
	}
	return store.StatusOf(queued.Superseded, queued.Change)
}

// burst writes the first records in a range, and returns them.
func (w *writer) burst(ctx context.Context, r topics.Range, limit store.Limit) (_ []*item, more bool, _ error) {
	first, waiting := w.Queue.First(w.p.Name, r.From)
	if !waiting || !r.Has(first) {
		return nil, false, nil
	}
	if err := w.heedReplacements(ctx, first); err != nil {
		return nil, false, fmt.Errorf("look for messages that replace those that are late: %w", err)
	}
	if _, err := w.to.Partitions(ctx); err != nil {
		return nil, false, err
	}
	limit.Items = min(limit.Items, w.to.Pace().most)
	return w.withBurst(ctx, r, limit, func(b burst) error {
		if err := w.checkTiming(b.queued); err != nil {
			return err
		}
		return w.write(ctx, b)
	})
}

// heedReplacements keeps an outage from setting off timers that were reset in time. Before
// a copy is written late, all that had been sent by its time is read.
func (w *writer) heedReplacements(ctx context.Context, first topics.Key) error {
	const lateBy = 500 * time.Millisecond
	now, writeAt := w.Cluster.Now(), first.Due().Add(-w.to.Pace().lead)
	if now.Sub(writeAt) < lateBy || w.heededAt.After(writeAt) || !w.p.Intake().ReplaceByKey && !w.Index.Life(w.p.Name).Replaces {
		return nil
	}
	if err := w.AwaitReplacements(ctx, w.p); err != nil {
		return err
	}
	w.heededAt = now
	return nil
}

// withBurst chooses the first records in a range, and has use deal with them. It
// shuts out cancels meanwhile, and holds a share of the memory for bursts.
func (w *writer) withBurst(ctx context.Context, r topics.Range, limit store.Limit, use func(burst) error) (_ []*item, more bool, _ error) {
	unlock, err := w.p.Output.Lock(ctx)
	if err != nil {
		return nil, false, err
	}
	defer unlock()
	r = w.clearOfTombstones(ctx, r)
	turn, err := w.Budget.take(ctx)
	if err != nil {
		return nil, false, err
	}
	defer turn.release()
	b, more, err := w.choose(r, limit)
	if err != nil || len(b.items) == 0 {
		return nil, false, err
	}
	turn.holds(b)
	return b.items, more, use(b)
}

// choose picks the first records in a range.
func (w *writer) choose(r topics.Range, limit store.Limit) (_ burst, more bool, _ error) {
	loaded := w.loaded.all()
	queued, more, err := w.Queue.Peek(w.p.Name, r, loaded, limit)
	if err != nil {
		return burst{}, false, fmt.Errorf("read the queue: %w", err)
	}
	if len(queued) == 0 {
		return burst{}, false, nil
	}
	row := topics.Burst{Range: topics.Range{From: r.From, Through: queued[len(queued)-1].Key}, Blocks: map[string]uint32{}}
	for i := range queued {
		row.Blocks[queued[i].Bucket] = loaded[queued[i].Bucket]
	}
	return newBurst(row, queued), more, nil
}

// clearOfTombstones cuts r short of any record whose tombstone may not be in
// the queue yet.
func (w *writer) clearOfTombstones(ctx context.Context, r topics.Range) topics.Range {
	loading, dueFrom := map[string]uint32{}, map[string]int64{}
	var coarse []string
	for _, lot := range w.Index.Lots(w.p.Name) {
		if lot.Tombstones == 0 || lot.DueFrom > r.Through.DueAt {
			continue
		}
		dueFrom[lot.Name] = lot.DueFrom
		if lot.Bucket.Loads() {
			loading[lot.Name] = lot.Bucket.Blocks()
		} else if !lot.Bucket.Damaged {
			coarse = append(coarse, lot.Name)
		}
	}
	unloaded := w.awaitLoaded(ctx, loading, 200*time.Millisecond)
	for _, name := range append(coarse, unloaded...) {
		if dueFrom[name] <= r.Through.DueAt {
			r.Through = topics.LastKey(dueFrom[name] - 1)
		}
	}
	return r
}
