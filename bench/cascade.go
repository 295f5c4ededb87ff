package bench

import (
	"context"
	"fmt"
	"time"

	"tarry/internal/api"
	"tarry/wheel"
)

const (
	// A cascade's bucket must stay open while it is filled, at this rate at least.
	slowestFill = 10_000
	fillMargin  = 15 * time.Second
	cascadeInto = 4 * time.Second
)

// cascade keeps tarry down until a full bucket is overdue, because one that is
// on time is paced.
func (r *rig) cascade(ctx context.Context) error {
	rate := slowestFill
	if r.load.Rate > 0 {
		rate = min(rate, r.load.Rate)
	}
	w, bucket := soonestBucket(r.now().Add(fillMargin+time.Duration(r.load.Count/rate)*time.Second), r.load.Lead)
	if err := r.startTarry(ctx, "--levels", wheel.Width(cascadeInto)+","+wheel.Width(bucket.Width)); err != nil {
		return err
	}
	// They are due late in the bucket, so that loading does not start during the cascade.
	load := r.load.workload()
	load.From, load.MinDelay, load.MaxDelay = bucket.StartAt, bucket.Width/2, bucket.Width-time.Second
	if err := r.fill(ctx, load); err != nil {
		return err
	}
	r.tarry().Process().Terminate(ctx)
	if over := r.now().Sub(w.RipeAt(bucket)); over > 0 {
		return fmt.Errorf("the bucket was ripe %s before it was full: give a --rate that this machine keeps up", over.Round(time.Second))
	}
	r.enter("waiting")
	if err := r.sleepUntil(ctx, w.CascadeBy(bucket)); err != nil {
		return err
	}
	r.enter("cascading")
	if err := r.restart(ctx); err != nil {
		return err
	}
	startedAt, stop, sent := time.Now(), r.countCPU(), r.checker.Counts().Sent
	if err := r.awaitStatus(ctx, "the cascade", finePoll, func(s api.Status) int { return sent - int(s.Cascaded) }); err != nil {
		return err
	}
	stop()
	r.set(figCascade, float64(sent)/time.Since(startedAt).Seconds())
	return r.audit(ctx, bucket.StartAt)
}

// soonestBucket picks, among wheels of two levels, the coarse bucket that is
// overdue soonest while staying open until a time.
func soonestBucket(openUntil time.Time, lead time.Duration) (best wheel.Wheel, bucket wheel.Bucket) {
	for width := 16 * cascadeInto; width <= 32*cascadeInto; width += cascadeInto {
		w, _ := wheel.New([]time.Duration{cascadeInto, width}, lead) // which nest
		seconds := int64(width.Seconds())
		b := wheel.Bucket{Level: 1, Width: width, StartAt: time.Unix(openUntil.Unix()/seconds*seconds, 0).UTC()}
		for w.Ripe(b, openUntil) {
			b.StartAt = b.EndAt()
		}
		if bucket.Width == 0 || w.CascadeBy(b).Before(best.CascadeBy(bucket)) {
			best, bucket = w, b
		}
	}
	return best, bucket
}
