package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/trial"
)

const (
	midnight = "midnight"
	// A subject should be ready readyMargin before the due second. The estimate of
	// when that is allows startUp more, for a system that is not yet warm.
	readyMargin = 5 * time.Second
	startUp     = 5 * time.Second
)

func checkMidnight(l Load) error {
	if l.Near > 0 {
		return errors.New("--near: all of this scenario's messages are due in the same second")
	}
	return nil
}

// readyAhead is how long before the due second the subject should hold every message.
func (j job) readyAhead() time.Duration {
	if j.subject.tarry && !j.subject.gateway {
		return j.load.Lead + tapMargin
	}
	return readyMargin
}

// untilMidnight is how long after the start of the sending the messages are due.
func (j job) untilMidnight() time.Duration {
	if j.load.MinDelay > 0 {
		return j.load.MinDelay
	}
	rate := j.subject.takes
	if j.load.Rate > 0 {
		rate = min(rate, j.load.Rate)
	}
	return startUp + time.Duration(j.load.Count)*time.Second/time.Duration(rate) + j.readyAhead()
}

func (r *rig) midnight(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	other, err := r.otherTopic(ctx)
	if err != nil {
		return err
	}
	stop, err := other.consume(ctx)
	defer stop()
	if err != nil {
		return err
	}

	counted := r.countCPU()
	dueAt := r.now().Add(r.untilMidnight() + time.Second).Truncate(time.Second)
	w := r.load.workload()
	w.From, w.MinDelay, w.MaxDelay = dueAt, 0, time.Second-time.Millisecond
	if err := r.sendLoad(ctx, w); err != nil {
		return err
	}
	if err := r.awaitHeld(ctx, dueAt); err != nil {
		return err
	}
	r.enter("waiting")
	if err := r.sleepUntil(ctx, dueAt); err != nil {
		return err
	}
	r.enter("delivering")
	firstProbe := r.checker.Counts().Issued
	if err := r.probeUntilDelivered(ctx, other, dueAt.Add(time.Second)); err != nil {
		return err
	}
	counted()
	r.setPerCPU()

	if err := r.audit(ctx, r.now()); err != nil {
		return err
	}
	if lastAt := r.lastArrival(trial.Delayed); !lastAt.IsZero() {
		arrived := len(r.checker.Lateness(0, trial.Delayed)) / len(r.subscriptions)
		r.set(figDeliveryRate, float64(arrived)/max(lastAt.Sub(dueAt), time.Second).Seconds())
		r.set(figLastLate, lastAt.Sub(dueAt.Add(time.Second)).Seconds())
	}
	r.setProbes(firstProbe)
	if err := other.awaitDue(ctx, 0, r.now(), progressTimeout); err != nil {
		return fmt.Errorf("probes on another topic: %w", err)
	}
	r.set(figOtherP99, millis(other.checker.Lateness(0, func(trial.Arrival) bool { return true }).Percentile(99)))
	return nil
}

// otherTopic returns a rig that can send to and consume a topic that has no delays.
func (r *rig) otherTopic(ctx context.Context) (*rig, error) {
	other := &rig{job: r.job, options: r.options, site: r.site, peer: r.peer, gateways: r.gateways}
	other.load.Partitions, other.load.Subscriptions = 1, 1
	return other, other.createTopic(ctx, "other")
}

// awaitHeld waits until the subject has indexed or filed all that was sent, or
// else until that is due, and notes if there was too little time.
func (r *rig) awaitHeld(ctx context.Context, dueAt time.Time) error {
	r.enter("settling")
	// One for each partition. They come once the broker has read all that is before them.
	first := r.checker.Counts().Issued
	if err := r.send(ctx, trial.Workload{Count: r.load.Partitions, Undelayed: 1}); err != nil {
		return err
	}
	before, cancel := context.WithTimeout(ctx, dueAt.Sub(r.now()))
	defer cancel()
	err := r.awaitDue(before, first, r.now(), progressTimeout)
	if err == nil && r.subject.tarry {
		err = r.rest(before, sampleEvery)
	}
	if err != nil && before.Err() == nil {
		return err
	}
	spare := dueAt.Sub(r.now())
	r.set(figSpare, spare.Seconds())
	if spare < r.readyAhead() {
		r.note("Sending, indexing or filing went on into the last %s before the due second: give a --min-delay above %s.",
			r.readyAhead(), r.untilMidnight().Round(time.Second))
	}
	return ctx.Err()
}

// probeUntilDelivered probes both topics until what is due by a time has come, or has stopped coming.
func (r *rig) probeUntilDelivered(ctx context.Context, other *rig, by time.Time) error {
	var delivered atomic.Bool
	probes := trial.Workload{Count: math.MaxInt32, Rate: probeRate, Undelayed: 1, Until: delivered.Load}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return r.send(ctx, probes) })
	g.Go(func() error { return other.send(ctx, probes) })
	g.Go(func() error {
		defer delivered.Store(true)
		if err := r.awaitDue(ctx, 0, by, progressTimeout); !errors.Is(err, trial.ErrStuck) {
			return err
		}
		return nil // the audit counts them
	})
	return g.Wait()
}
