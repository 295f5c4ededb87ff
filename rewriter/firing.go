package rewriter

import (
	"context"
	"fmt"
	"time"

	"tarry/internal/message"
	"tarry/internal/schedule"
	"tarry/internal/store"
	"tarry/topics"
)

// A firing is missed if it was due before the writer could start or go on, or if for
// any cause it is late by missedAfter.
const missedAfter = 5 * time.Minute

// following is the next firing of a schedule, which has none if dueAt is 0.
type following struct {
	rule  schedule.Rule
	dueAt int64
}

// turn marks a firing as skipped if it is not to be written.
func (w *writer) turn(it *item, now time.Time) error {
	rule, err := schedule.Decode(it.Note)
	if err != nil {
		return err
	}
	missedBefore := max(w.backlog.before.UnixMilli(), now.Add(-missedAfter).UnixMilli())
	write, rule, next, err := rule.Turn(it.DueAt, missedBefore)
	if err != nil {
		return fmt.Errorf("schedule %q: %w", rule.Name, err)
	}
	it.next = &following{rule, next}
	if !write {
		it.status = store.Skipped
	}
	return nil
}

// follow adds to a burst's result the firings that follow those that are done with.
func (w *writer) follow(ctx context.Context, items []*item, r *topics.BurstResult) error {
	for _, it := range items {
		if !it.IsFiring() || it.CancelledIn != "" || it.status == store.Waiting {
			continue
		}
		next, err := it.following()
		if err != nil {
			return err
		} else if next.dueAt == 0 {
			r.Ended++
			continue
		}
		id, err := w.IDs.Any(ctx)
		if err != nil {
			return err
		}
		r.Next = append(r.Next, topics.Record{
			Topic: it.Topic, Key: topics.Key{DueAt: next.dueAt, ID: id}, Payload: it.Payload, Note: next.rule.Encode(),
			Metadata: message.Firing(it.Metadata, next.rule.Name, next.rule.Fired, next.dueAt),
		})
	}
	return nil
}

// following works the next firing out, if an earlier try wrote this one.
func (it *item) following() (next following, err error) {
	if it.next != nil {
		return *it.next, nil
	}
	next.rule, err = schedule.Decode(it.Note)
	if err == nil {
		next.rule = next.rule.After(it.DueAt)
		next.dueAt, err = next.rule.Next(it.DueAt)
	}
	return next, err
}
