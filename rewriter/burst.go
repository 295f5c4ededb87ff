package rewriter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"

	"tarry/internal/admit"
	"tarry/internal/store"
	"tarry/internal/tally"
	"tarry/internal/wire"
	"tarry/topics"
)

const (
	burstsAtOnce = 4
	loadPatience = 5 * time.Second
)

var (
	burstLimit = store.Limit{Items: 5000, Bytes: 2 << 20}

	errNoSubscription = errors.New("the topic has no subscription, so copies are held until it has one")
)

// writable fails unless the partition exists and someone would get a copy.
func (p *partition) writable(ctx context.Context) error {
	v, err := p.Gate.Look(ctx, p.topic, admit.Fresh)
	if err == nil && len(v.Types) == 0 {
		return errNoSubscription
	}
	return err
}

// burst writes the first records in a range, and returns them.
func (p *partition) burst(ctx context.Context, r topics.Range, limit store.Limit) (items []store.Item, more bool, err error) {
	if first, waiting := p.Queue.First(p.topic, r.From); !waiting || !r.Has(first) {
		return nil, false, nil
	}
	if err := p.writable(ctx); err != nil {
		return nil, false, err
	}
	if err := p.Budget.bursts.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer p.Budget.bursts.Release(1)
	burst, items, more, err := p.choose(ctx, r, limit)
	if err != nil || len(items) == 0 {
		return nil, false, err
	}
	return items, more, p.write(ctx, burst, items, nil)
}

// choose picks the first records in a range, and names them as a Burst.
func (p *partition) choose(ctx context.Context, r topics.Range, limit store.Limit) (_ topics.Burst, _ []store.Item, more bool, _ error) {
	r = p.clearOfTombstones(ctx, r)
	loaded := p.loadedBlocks()
	items, more, err := p.Queue.Peek(p.topic, r, loaded, limit)
	if err != nil || len(items) == 0 {
		return topics.Burst{}, nil, false, err
	}
	burst := topics.Burst{Range: topics.Range{From: r.From, Through: items[len(items)-1].Key}, Blocks: map[string]uint32{}}
	for _, item := range items {
		burst.Blocks[item.Bucket] = loaded[item.Bucket]
	}
	return burst, items, more, nil
}

// clearOfTombstones cuts r short of any record whose tombstone may not be in
// the queue yet.
func (p *partition) clearOfTombstones(ctx context.Context, r topics.Range) topics.Range {
	loading, dueFrom := map[string]uint32{}, map[string]int64{}
	var coarse []string
	p.Index.View(func(s *topics.State) {
		for name, h := range s.HoldingsOf(p.topic) {
			b, _ := s.Buckets.Get(name)
			if h.Tombstones == 0 || h.DueFrom > r.Through.DueAt {
				continue
			}
			if dueFrom[name] = h.DueFrom; b.Loads() {
				loading[name] = b.Blocks()
			} else if !b.Damaged {
				coarse = append(coarse, name)
			}
		}
	})
	for _, name := range append(coarse, p.awaitLoaded(ctx, loading, 200*time.Millisecond)...) {
		if dueFrom[name] <= r.Through.DueAt {
			r.Through = topics.LastKey(dueFrom[name] - 1)
		}
	}
	return r
}

// resume finishes the burst that a fault interrupted, if there is one.
func (p *partition) resume(ctx context.Context) error {
	var burst topics.Burst
	var open bool
	if p.Index.View(func(s *topics.State) { burst, open = s.Bursts.Get(p.topic) }); !open {
		return nil
	}
	if short := p.awaitLoaded(ctx, burst.Blocks, loadPatience); short != nil {
		return fmt.Errorf("bucket %s is still loading", short[0])
	}
	if p.clearOfTombstones(ctx, burst.Range) != burst.Range {
		return errors.New("cancellations are still loading")
	}
	if err := p.writable(ctx); err != nil {
		return err
	}
	items, _, err := p.Queue.Peek(p.topic, burst.Range, burst.Blocks, store.Limit{Items: math.MaxInt, Bytes: math.MaxInt})
	if err != nil {
		return err
	}
	found, err := p.target.find(ctx, burst.After[p.topic], items)
	if err != nil {
		return err
	}
	p.log.Info("resuming a burst", zap.Int("records", len(items)), zap.Int("already written", len(found)))
	return p.write(ctx, burst, items, found)
}

// write keeps to this order: claim again, commit the burst, write its copies,
// commit that it is done. Between the two commits any copy may or may not be
// written, and after a crash resume finds out which. found has those, by original.
func (p *partition) write(ctx context.Context, burst topics.Burst, items []store.Item, found map[wire.ID]wire.ID) error {
	ids := make([]wire.ID, len(items))
	var unwritten []store.Item
	for i, item := range items {
		ids[i] = item.ID
		if _, written := found[item.ID]; !written && item.CancelledIn == "" {
			unwritten = append(unwritten, item)
		}
	}
	if err := p.Gate.Claim(ctx, p.topic, ids); err != nil {
		return err
	}
	var refused []topics.Record
	if len(unwritten) > 0 {
		// The producer is opened before the commit, which proves ownership, so an
		// owner that has been replaced never writes through a new one.
		after, err := p.target.open(ctx)
		if err != nil {
			return err
		}
		if burst.After == nil {
			burst.After = map[string]wire.ID{p.topic: after}
		}
		if err := p.Index.Commit(func(s *topics.State) { s.Bursts.Set(p.topic, burst) }); err != nil {
			return err
		}
		receipts, err := p.target.send(ctx, unwritten)
		if err != nil {
			return err
		}
		refused = p.noteReceipts(unwritten, receipts)
	}
	return p.finish(burst, items, refused, func(s *topics.State) { s.Bursts.Delete(p.topic) })
}

// noteReceipts counts the copies that were written, and returns the records of
// those that the broker refused.
func (p *partition) noteReceipts(items []store.Item, receipts []wire.Receipt) (refused []topics.Record) {
	now, last := p.Cluster.Now(), wire.Earliest
	var refusal error
	for i, r := range receipts {
		if r.Err != nil {
			refused, refusal = append(refused, items[i].Record), r.Err
			continue
		}
		last = r.ID
		p.Tally.Wrote(items[i].Due(), now)
	}
	if refusal != nil {
		p.log.Warn("the broker refused copies; they are held, and will be tried again", zap.Int("copies", len(refused)), zap.Error(refusal))
		p.releaseAt = time.Now().Add(p.Index.Wheel().Levels()[0])
	}
	if last != wire.Earliest {
		p.Watcher.Wrote(p.topic, last, items[0].Due())
	}
	p.Tally.Update(p.topic, func(c *tally.Topic) { c.Rewritten += int64(len(items) - len(refused)) })
	return refused
}

// finish counts a burst's items out of their buckets and out of the queue, and
// in the same commit files those that are to be held.
func (p *partition) finish(burst topics.Burst, items []store.Item, hold []topics.Record, with func(*topics.State)) error {
	records, tombstones := map[string]int64{}, map[string]int64{}
	for _, item := range items {
		if records[item.Bucket]++; item.CancelledIn != "" {
			tombstones[item.CancelledIn]++
		}
	}
	done := func(s *topics.State) {
		for name, n := range records {
			s.Holdings(name).Update(p.topic, func(h *topics.Holding) {
				*h = h.Marked(topics.Mark{Range: burst.Range, Blocks: burst.Blocks[name]})
				h.Records -= n
			})
		}
		for name, n := range tombstones {
			s.Holdings(name).Update(p.topic, func(h *topics.Holding) { h.Tombstones -= n })
		}
		with(s)
	}
	var err error
	if len(hold) > 0 {
		err = p.Index.File(topics.Filing{Records: hold, Hold: true, With: done})
	} else {
		err = p.Index.Commit(done)
	}
	if err != nil {
		return err
	}
	return p.Queue.Delete(items)
}
