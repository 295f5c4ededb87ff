package bench

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/loop"
	"tarry/internal/trial"
)

const (
	// reloadTimeout is long because a tracker reads its whole backlog again after an unload.
	reloadTimeout = 15 * time.Minute
	heapEvery     = 3 * time.Second
)

// start starts tarry, if the subject has it, and the consumers.
func (r *rig) start(ctx context.Context, args ...string) error {
	if err := r.startTarry(ctx, args...); err != nil {
		return err
	}
	_, err := r.consume(ctx)
	return err
}

// settle waits until the near messages have come, and the rest lie still. It
// returns a time by which the near ones were all due.
func (r *rig) settle(ctx context.Context) (by time.Time, _ error) {
	r.enter("settling")
	by = r.now().Add(trial.NearTo)
	if err := r.awaitDue(ctx, 0, by, progressTimeout); errors.Is(err, trial.ErrStuck) {
		return by, nil // the audit counts them
	} else if err != nil {
		return by, err
	}
	return by, r.rest(ctx, sampleEvery)
}

func (r *rig) backlog(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	defer r.countCPU()()
	if err := r.sendLoad(ctx, r.load.workload()); err != nil {
		return err
	}
	by, err := r.settle(ctx)
	if err != nil {
		return err
	}
	if r.peer != nil { // which has no holes, and no unload
		return r.audit(ctx, by)
	}
	_, holes, err := r.cursors(ctx)
	if err != nil {
		return err
	}
	r.set(figRestHoles, float64(holes))
	r.plot(curveHoles, float64(holes)) // which may be their peak, and fall between two samples
	if heap, ok, err := r.liveHeap(ctx); err != nil {
		return err
	} else if ok {
		r.set(figLiveHeap, heap)
	}

	r.enter("unloading")
	first, unloadedAt := r.checker.Counts().Issued, r.now()
	for _, partition := range r.partitions {
		if err := r.site.Cluster.Unload(ctx, partition); err != nil {
			return err
		}
	}
	// One for each partition. They lie behind the backlog, so any repeats come first.
	if err := r.send(ctx, trial.Workload{Count: len(r.partitions), Undelayed: 1}); err != nil {
		return err
	}
	if err := r.awaitDue(ctx, first, r.now(), reloadTimeout); err != nil {
		return err
	}
	lastAt := r.lastArrival(func(a trial.Arrival) bool { return a.Number >= first })
	if lastAt.IsZero() {
		return errors.New("the message after the unload could not be sent")
	}
	r.set(figAfterUnload, lastAt.Sub(unloadedAt).Seconds())
	return r.audit(ctx, r.now())
}

// lastArrival is when the last of some messages first came, or zero if none did.
func (r *rig) lastArrival(among func(trial.Arrival) bool) (at time.Time) {
	r.checker.Lateness(0, func(a trial.Arrival) bool {
		if among(a) && a.At.After(at) {
			at = a.At
		}
		return false
	})
	return at
}

// heap reports the highest of several readings, from the last tenth of the
// sending and after it, because --unload-above makes the heap rise and fall.
func (r *rig) heap(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	idle, _, err := r.liveHeap(ctx)
	if err != nil {
		return err
	}
	r.set(figIdleHeap, idle)
	defer r.countCPU()()

	var highest float64
	read := func() error {
		heap, _, err := r.liveHeap(ctx)
		highest = max(highest, heap)
		return err
	}
	sending, sent := context.WithCancel(ctx)
	var g errgroup.Group
	g.Go(func() error { defer sent(); return r.sendLoad(ctx, r.load.workload()) })
	g.Go(func() error {
		for loop.Sleep(sending, heapEvery) == nil {
			if r.checker.Counts().Issued < r.load.Count/10*9 {
				continue
			}
			if err := read(); err != nil {
				return err
			}
		}
		return nil
	})
	if err := g.Wait(); err != nil {
		return err
	}
	by, err := r.settle(ctx)
	if err == nil {
		err = read()
	}
	if err != nil {
		return err
	}
	r.set(figLiveHeap, highest)
	return r.audit(ctx, by)
}

// repeats keeps the broker reading new entries and due ones at once, which is
// when it can send an entry twice.
func (r *rig) repeats(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	defer r.countCPU()()
	if err := r.sendLoad(ctx, r.load.workload()); err != nil {
		return err
	}
	by, err := r.settle(ctx)
	if err != nil {
		return err
	}
	repeats := r.checker.Repeats()
	for _, h := range repeats[:min(len(repeats), mostNoted)] {
		r.note("Repeated: %s", r.describe(h))
	}
	return r.audit(ctx, by)
}
