package control

import (
	"context"
	"time"

	"go.uber.org/zap"

	"tarry/internal/loop"
	"tarry/internal/store"
)

// A rebuilding from nothing gives way to overdue cascades for at most cascadeTimeout.
const cascadeTimeout = 10 * time.Second

// rebuild brings the look-ups up to date with the index, and then keeps them.
func (s *Shard) rebuild(ctx context.Context) error {
	startedAt := time.Now()
	for s.Index.CascadeOverdue() && !s.Lookups.Kept() && time.Since(startedAt) < cascadeTimeout {
		if err := loop.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	var done store.Progress
	if err := loop.Retry(ctx, s.Log, "could not rebuild the look-ups", func() error { return s.Lookups.CatchUp(ctx, s.Index, s.History, &done) }); err != nil {
		return err
	}
	close(s.rebuilt)
	what := "brought the look-ups up to date"
	if done.Rebuilt {
		what = "rebuilt the look-ups"
	}
	if done.Records > 0 {
		s.Log.Info(what, zap.Int("records", done.Records), zap.Duration("took", time.Since(startedAt).Round(time.Millisecond)))
	}
	if !s.Lookups.Recalled() {
		if err := loop.Retry(ctx, s.Log, "could not read the history", func() error { return s.Lookups.Recall(ctx, s.History) }); err != nil {
			return err
		}
	}
	close(s.recalled)
	return s.Lookups.Keep(ctx, s.Index, s.History)
}
