package rewriter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tarry/topics"
)

// holdOverdue moves the records of a partition that has long been blocked to
// its held bucket. Left where they are, they would keep one topic alive for
// every minute that the blockage lasts.
func (w *writer) holdOverdue(ctx context.Context) error {
	width := w.Index.Wheel().Levels()[0]
	if time.Since(w.failingAt) < width {
		return nil
	}
	if err := w.holdOrphanedBurst(ctx); err != nil {
		return fmt.Errorf("hold a burst whose topic has ended: %w", err)
	}
	overdue := topics.Range{Through: topics.LastKey(w.Cluster.Now().Add(-width).UnixMilli())}
	if row, open := w.Index.Burst(w.p.Name); open { // whose records must stay where it names them
		overdue.From = row.Through
		overdue.From.Generation++
	}
	for more := true; more; {
		var err error
		_, more, err = w.withBurst(ctx, overdue, burstLimit, func(b burst) error { return w.hold(ctx, b) })
		if err != nil {
			return fmt.Errorf("hold overdue records: %w", err)
		}
	}
	return w.requeueCancelled()
}

func (w *writer) hold(ctx context.Context, b burst) error {
	return w.countOut(ctx, b, func() error { return w.Index.HoldOverdue(w.p.Name, w.result(b)) })
}

// holdOrphanedBurst ends an open burst whose partition has ended. Left open, its
// records could never be purged. A deleted partition's copies have gone with it.
func (w *writer) holdOrphanedBurst(ctx context.Context) error {
	row, open := w.Index.Burst(w.p.Name)
	end := w.Index.Life(w.p.Name).End
	if !open || end == "" {
		return nil
	}
	if err := w.awaitWhole(ctx, row); err != nil {
		return err
	}
	return w.withOpenBurst(ctx, row, func(b burst) error {
		if end == topics.Terminated {
			if _, err := w.markWritten(ctx, b); err != nil {
				return err
			}
		}
		return w.finish(ctx, b)
	})
}

// requeueCancelled sends held records round again if tombstones wait for some of
// them. A record and its tombstone are counted out only when they meet in the queue.
func (w *writer) requeueCancelled() error {
	bucket, now := w.Index.HeldBucket(w.p.Name), w.Cluster.Now()
	unmet := slices.ContainsFunc(w.Index.Lots(w.p.Name), func(lot topics.Lot) bool {
		return lot.Bucket.Loads() && lot.Waiting < 0 && lot.DueFrom < now.UnixMilli()
	})
	if bucket == "" || !unmet || time.Now().Before(w.requeueAt) {
		return nil
	}
	return w.Index.RequeueHeld(bucket)
}

// requeueHeld hands the partition's held bucket to the cascade, once copies can be
// written again. It reports whether one is still held.
func (w *writer) requeueHeld(ctx context.Context) (holding bool, _ error) {
	bucket := w.Index.HeldBucket(w.p.Name)
	if bucket == "" || time.Now().Before(w.requeueAt) {
		return bucket != "", nil
	}
	partitions, err := w.to.Partitions(ctx)
	if err != nil {
		return true, err
	}
	if _, err := w.outputs.open(ctx, partitions[0]); err != nil {
		return true, err
	}
	w.startCatchingUp()
	if err := w.Index.RequeueHeld(bucket); err != nil {
		return true, fmt.Errorf("requeue the held records: %w", err)
	}
	return false, nil
}
