package bench

import (
	"context"
	"errors"
	"time"

	"tarry/internal/loop"
	"tarry/internal/trial"
)

const (
	// repeatWait is how long to go on listening after the last message.
	repeatWait = time.Second
	// Counts that are taken while messages move get this many tries to add up.
	countTries = 10
	mostNoted  = 10
)

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func clock(t time.Time) string { return t.Format("15:04:05.000") }

// awaitDue waits for the messages, numbered from or later, that are due by a
// time. If they stop coming it returns trial.ErrStuck.
func (r *rig) awaitDue(ctx context.Context, from int, by time.Time, timeout time.Duration) error {
	return trial.Await(ctx, "messages that are due", pollEvery, timeout+max(0, by.Sub(r.now())), func() (int, error) {
		due, _ := r.checker.Missing(from, by)
		return due, nil
	})
}

// audit waits for what is due by a time, and then accounts for every message:
// it has arrived, is held by tarry or the broker, or is lost.
func (r *rig) audit(ctx context.Context, by time.Time) error {
	r.enter("checking")
	r.auditedTo = by
	if err := r.awaitDue(ctx, 0, by, progressTimeout); err != nil && !errors.Is(err, trial.ErrStuck) {
		return err
	}
	var lost, later, unheld int
	for range countTries {
		if err := loop.Sleep(ctx, repeatWait); err != nil {
			return err
		}
		held, err := r.held(ctx)
		if err != nil {
			return err
		}
		lost, later = r.checker.Missing(0, by)
		unheld = max(0, later-held)
		if unheld == 0 {
			break
		}
	}
	for _, h := range r.checker.Lost(by, mostNoted) {
		r.note("Lost: message %d (%s) on %s, sent %s, due %s.", h.Number, r.id(h.Number), r.subscriptions[h.Subscription], clock(h.SentAt), clock(h.DueAt))
	}
	if unheld > 0 {
		r.note("Lost: %d that are not yet due are no longer held.", unheld)
	}

	c := r.checker.Counts()
	for f, n := range map[*figure]int{
		figSent: c.Sent, figWaiting: later - unheld, figLost: lost + unheld, figEarly: c.Early, figDamaged: c.Damaged, figWrongID: c.WrongID,
		figWrong:    lost + unheld + c.Early + c.Damaged + c.WrongID + c.Uncancelled,
		figReceived: c.Received, figRepeated: c.Repeated,
	} {
		r.set(f, float64(n))
	}
	if r.subject.bothEnds { // where any repeat may be another entry
		c.SameEntry = 0
	}
	if r.peer == nil {
		r.set(figCopies, float64(c.Copies))
		r.set(figSecondEntry, float64(c.Repeated-c.SameEntry))
	}
	if c.Issued > c.Sent {
		r.set(figUnconfirmed, float64(c.Issued-c.Sent))
	}
	if late := r.checker.Lateness(0, trial.Delayed); len(late) > 0 {
		r.set(figLate, float64(c.Late))
		r.set(figLateP50, millis(late.Percentile(50)))
		r.set(figLateP99, millis(late.Percentile(99)))
		r.set(figLateMax, millis(late.Percentile(100)))
	}
	r.setPeak(figPeakHoles, curveHoles, 0)
	r.setPeak(figMemory, curveMemory, 0)
	r.setPeak(figSystemMemory, curveSystem, 0)
	return nil
}

// held counts the deliveries that tarry and the broker still owe.
func (r *rig) held(ctx context.Context) (n int, _ error) {
	if r.peer != nil {
		return r.heldByPeer(ctx)
	}
	if t := r.tarry(); t != nil { // first, because messages move from tarry to the broker
		status, err := t.Status(ctx)
		if err != nil {
			return 0, err
		}
		n = int(status.Waiting) * len(r.subscriptions)
		var unloads int64
		for _, topic := range status.Topics {
			unloads += topic.Unloads
		}
		r.set(figUnloads, float64(unloads))
	}
	backlog, _, err := r.cursors(ctx)
	return n + backlog, err
}
