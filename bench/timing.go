package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tarry/internal/parse"
	"tarry/internal/trial"
	"tarry/internal/wire"
)

const (
	probeRate = 20
	// edge is how near to a bucket's edge a due time must be to count as on it.
	edge = time.Second
)

// steady ends with its sending. What is not yet due by then is only counted.
func (r *rig) steady(ctx context.Context) error {
	finest, _, _ := strings.Cut(r.load.Levels, ",")
	width, err := parse.Duration(finest)
	if err != nil || width < time.Second {
		return fmt.Errorf("--levels: %q does not start with a width of 1s or more", r.load.Levels)
	}
	if err := r.start(ctx); err != nil {
		return err
	}
	defer r.countCPU()()
	if err := r.sendLoad(ctx, r.load.workload()); err != nil {
		return err
	}
	if err := r.audit(ctx, r.now()); err != nil {
		return err
	}
	if late := r.checker.Lateness(0, func(a trial.Arrival) bool {
		return a.DueAt.Add(edge).UnixMilli()%width.Milliseconds() < 2*edge.Milliseconds()
	}); len(late) > 0 {
		r.set(figEdgeP99, millis(late.Percentile(99)))
	}
	if t := r.tarry(); t != nil {
		status, err := t.Status(ctx)
		r.set(figCascaded, float64(status.Cascaded))
		return err
	}
	return nil
}

// burst counts its delays from the start of its sending, so that they make one window.
func (r *rig) burst(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	defer r.setPerCPU()
	defer r.countCPU()()
	w := r.load.workload()
	w.From = r.now()
	openAt, closeAt := w.From.Add(w.MinDelay), w.From.Add(w.MaxDelay)
	if err := r.sendLoad(ctx, w); err != nil {
		return err
	}
	if over := r.now().Sub(openAt); over > 0 {
		r.note("Sending ended %s after the first message was due: raise --min-delay and --max-delay.", over.Round(time.Second))
	}
	// Probes start with the first copies, which are what could set off the pause.
	r.enter("waiting")
	if err := r.sleepUntil(ctx, openAt.Add(-r.load.Lead)); err != nil {
		return err
	}
	r.enter("probing")
	probes := trial.Workload{Count: max(1, int(closeAt.Sub(r.now()).Seconds()*probeRate)), Rate: probeRate, Undelayed: 1}
	if err := r.send(ctx, probes); err != nil {
		return err
	}
	if err := r.audit(ctx, r.now().Add(trial.Tick)); err != nil {
		return err
	}
	if lastAt := r.lastArrival(trial.Delayed); !lastAt.IsZero() {
		r.set(figLastLate, lastAt.Sub(closeAt).Seconds())
	}
	r.setProbes(0)
	return nil
}

// setProbes sets how long the undelayed messages took that are numbered from or later.
func (r *rig) setProbes(from int) {
	if waits := r.checker.Lateness(0, func(a trial.Arrival) bool { return !a.Delayed && a.Number >= from }); len(waits) > 0 {
		r.set(figProbeP99, millis(waits.Percentile(99)))
		r.set(figProbeMax, millis(waits.Percentile(100)))
	}
}

func (r *rig) route(ctx context.Context) error {
	from, err := r.site.Scratch.CreateTopic(ctx, "wait", r.load.Partitions, nil)
	if err != nil {
		return err
	}
	config := filepath.Join(r.site.Dir, "tarry.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "routes:\n  - {from: %q, to: %q}\n", from, r.topic), 0o644); err != nil {
		return err
	}
	r.checker.Tolerance = 0 // the broker's tick plays no part
	if err := r.start(ctx, "--config", config); err != nil {
		return err
	}
	defer r.countCPU()()
	r.enter("sending")
	if err := (&sender{rig: r, to: wire.PartitionNames(from, r.load.Partitions), routed: true}).play(ctx, r.load.workload()); err != nil {
		return err
	}
	return r.audit(ctx, r.now().Add(min(r.load.MaxDelay, time.Minute)))
}
