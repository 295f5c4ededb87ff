package bench

import (
	"context"
	"time"

	"tarry/internal/api"
	"tarry/internal/trial"
)

const (
	// tapAhead is how far a fill runs ahead of the tap, which then reads from the
	// broker's cache and not from its disk. An inbox is read in blocks, and may lag more.
	tapAhead   = 30_000
	inboxAhead = 300_000
	// tapMargin is how far beyond the lead a message must be due for the tap to file it.
	tapMargin = 5 * time.Second
)

// fill sends messages that stay waiting, and returns when tarry has claimed them.
// No consumer is attached, so the broker indexes none.
func (r *rig) fill(ctx context.Context, w trial.Workload) error {
	r.enter("filling")
	if r.peer != nil {
		return r.sendLoad(ctx, w)
	}
	checked, ahead := 0, tapAhead
	if r.subject.gateway {
		ahead = inboxAhead
	}
	s := &sender{rig: r, to: r.partitions, between: func(ctx context.Context) error {
		sent := r.checker.Counts().Sent
		if sent-checked < ahead/3 {
			return nil
		}
		checked = sent
		return r.awaitStatus(ctx, "tarry to keep up", 2*finePoll, func(s api.Status) int { return sent - ahead - int(s.Waiting) })
	}}
	startedAt := time.Now()
	if err := s.play(ctx, w); err != nil {
		return err
	}
	err := r.rest(ctx, pollEvery)
	r.set(figSendRate, float64(w.Count)/time.Since(startedAt).Seconds())
	return err
}
