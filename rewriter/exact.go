package rewriter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tarry/internal/message"
	"tarry/internal/partition"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

const (
	// exactPause is the least time from the start of one burst at its due time to the next.
	exactPause = 12 * time.Millisecond
	// openAhead is how long before a copy is due its producer is opened.
	openAhead = 1500 * time.Millisecond
	// While the producer lives the topic is still the same, and a look can be this old.
	staleLook = 10 * time.Second
)

// errEarly means that a record from the inbox was chosen at the pace of one that has an original.
var errEarly = errors.New("the partition's timing has just become exact")

// exactPartition is the destination of a partition whose copies are written at their
// due time, so that they are early for no type of subscription, or are a crowd's.
type exactPartition struct {
	ownPartition
	w    *writer
	pace pace

	// By its due time the broker has sent an original that is not claimed. So those
	// are claimed again a lead ahead, up to claimFrom.
	claimFrom topics.Key
	claimAt   time.Time
	claimed   []topics.Burst // in order
}

func (e *exactPartition) Pace() pace {
	return pace{lead: e.pace.lead, pause: e.pace.pause, fromStart: true, most: burstLimit.Items}
}

func (e *exactPartition) Partitions(ctx context.Context) ([]string, error) {
	if e.w.outputs.alive(e.p.Name) {
		return e.partitionsAsOf(ctx, staleLook)
	}
	return e.partitionsAsOf(ctx, partition.Fresh)
}

// Prepare claims ahead, and opens the output, so that neither makes a copy late.
func (e *exactPartition) Prepare(ctx context.Context, first topics.Key) (again time.Duration, _ error) {
	again = time.Second
	if first.Due().Sub(e.w.Cluster.Now()) < openAhead {
		if _, err := e.Partitions(ctx); err != nil {
			return 0, err
		}
		if _, err := e.w.outputs.open(ctx, e.p.Name); err != nil {
			return 0, err
		}
	}
	if _, tapped := e.w.Index.Tap(e.p.Name); !tapped {
		return again, nil
	}
	if err := e.claimAhead(ctx); err != nil {
		return 0, fmt.Errorf("claim ahead: %w", err)
	}
	return min(again, time.Until(e.claimAt)), nil
}

func (e *exactPartition) claimAhead(ctx context.Context) error {
	if time.Now().Before(e.claimAt) {
		return nil
	}
	turn, err := e.w.Budget.take(ctx)
	if err != nil {
		return err
	}
	ahead := topics.Range{From: e.claimFrom, Through: topics.LastKey(e.w.Cluster.Now().Add(e.lead).UnixMilli())}
	loaded := e.w.loaded.all()
	queued, more, err := e.w.Queue.Peek(e.p.Name, ahead, loaded, burstLimit)
	ids := make([]wire.ID, len(queued))
	for i := range queued {
		ids[i], ahead.Through = queued[i].ID, queued[i].Key
	}
	turn.release()
	if err != nil {
		return err
	}

	if err := e.p.Claim(ctx, ids); err != nil {
		return err
	}
	if len(ids) > 0 {
		e.claimed = append(e.claimed, topics.Burst{Range: ahead, Blocks: loaded})
		e.claimFrom = ahead.Through
		e.claimFrom.Generation++
	}
	if !more {
		e.claimAt = time.Now().Add(e.lead / burstsPerLead)
	}
	return nil
}

// Claim claims the originals that came too late to be claimed ahead.
func (e *exactPartition) Claim(ctx context.Context, items []*item) error {
	var ids []wire.ID
	for _, it := range items {
		for len(e.claimed) > 0 && e.claimed[0].Through.Compare(it.Key) < 0 {
			e.claimed = e.claimed[1:]
		}
		if len(e.claimed) == 0 || !e.claimed[0].Has(it.Key) || it.Block >= e.claimed[0].Blocks[it.Bucket] {
			ids = append(ids, it.ID)
		}
	}
	return e.p.Claim(ctx, ids)
}

// Tidy removes the keeper that a fault may have left. Once nothing waits and no
// keeper stands, the next owner need not look for one.
func (e *exactPartition) Tidy(ctx context.Context) {
	outputs := e.w.outputs
	if !outputs.untapped {
		return
	}
	if outputs.strayKeepers {
		outputs.removeStrayKeepers(ctx, []string{e.p.Name})
	}
	if !outputs.strayKeepers && !outputs.anyOpen() {
		_ = e.w.Index.ForgetInboxed(e.p.Name) // a failure ends the shard
	}
}

// checkTiming fails if a record from the inbox was chosen with a lead. The
// journal says that its partition is exact from before it can be loaded until it no longer waits.
func (w *writer) checkTiming(queued []store.Item) error {
	if w.to.Pace().lead > 0 && slices.ContainsFunc(queued, func(it store.Item) bool { return it.ID.MadeUp() && it.CancelledIn == "" }) {
		return errEarly
	}
	return nil
}

// timingOf returns whether a partition's copies are written at their due time, and
// whether they need a keeper.
func timingOf(intake message.Intake, life topics.Life) (exact, untapped bool) {
	untapped = life.Inboxed || !intake.Taps()
	return untapped || intake.Exact, untapped
}
