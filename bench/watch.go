package bench

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"tarry/internal/loop"
	"tarry/internal/trial"
)

const (
	sampleEvery   = time.Second
	memoryEvery   = 250 * time.Millisecond
	idleFactor    = 30
	longestPause  = 10 * time.Second
	progressEvery = 5 * time.Second
	// Profiles are taken in pieces, so that a kill loses only the last.
	profileQuery = "?seconds=5"
)

// point is seconds into a run, and a value.
type point [2]float64

func (r *rig) elapsed() float64 { return time.Since(r.result.StartedAt).Seconds() }

// every calls do after each pause, which grows to keep do to a small share of the
// time: a topic's stats cost the broker a walk of its whole delay index.
func (r *rig) every(ctx context.Context, d time.Duration, do func()) {
	r.workers.Go(func() {
		for pause := d; loop.Sleep(ctx, pause) == nil; {
			startedAt := time.Now()
			do()
			pause = min(max(d, idleFactor*time.Since(startedAt)), longestPause)
		}
	})
}

func (r *rig) plot(c curve, value float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Curves[c.key] = append(r.result.Curves[c.key], point{math.Round(r.elapsed()*10) / 10, math.Round(value*10) / 10})
}

// setPeak sets a figure to the top of a curve since some seconds into the run.
func (r *rig) setPeak(f *figure, c curve, since float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var values []float64
	for _, p := range r.result.Curves[c.key] {
		if p[0] >= since {
			values = append(values, p[1])
		}
	}
	if values != nil {
		r.result.Figures[f.key] = slices.Max(values)
	}
}

// watch samples the curves until ctx ends. What cannot be read just now leaves a gap.
func (r *rig) watch(ctx context.Context) {
	if r.peer == nil {
		r.every(ctx, sampleEvery, func() {
			if _, holes, err := r.cursors(ctx); err == nil {
				r.plot(curveHoles, float64(holes))
			}
		})
	}
	seen := 0
	r.every(ctx, sampleEvery, func() {
		late := r.checker.Lateness(seen, func(a trial.Arrival) bool { seen++; return a.Delayed })
		if len(late) > 0 {
			r.plot(curveLateness, millis(late.Percentile(99)))
		}
		if b := r.broker(); b != nil {
			if heap, err := b.HeapMiB(); err == nil {
				r.plot(curveHeap, float64(heap))
			}
		}
	})
	r.every(ctx, memoryEvery, r.sampleMemory)
	r.every(ctx, progressEvery, r.showProgress)
}

// enter names what the run is doing now.
func (r *rig) enter(phase string) {
	r.mu.Lock()
	r.phase = phase
	r.mu.Unlock()
	r.showProgress()
}

func (r *rig) showProgress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	line := fmt.Sprintf("%s %4.0fs  %-12s", r.name(), r.elapsed(), r.phase)
	if r.checker != nil {
		c := r.checker.Counts()
		line += fmt.Sprintf("  sent=%d received=%d repeated=%d", c.Sent, c.Received, c.Repeated)
	}
	for _, c := range curves {
		if points := r.result.Curves[c.key]; len(points) > 0 {
			line += fmt.Sprintf(" %s=%.0f", c.key, points[len(points)-1][1])
		}
	}
	fmt.Fprintln(r.options.Progress, line)
}

// liveHeap returns the broker's live heap, or false on an existing cluster.
func (r *rig) liveHeap(ctx context.Context) (mib float64, ok bool, _ error) {
	if r.site.Broker == nil {
		return 0, false, nil
	}
	n, err := r.site.Broker.LiveHeapMiB(ctx)
	return float64(n), err == nil, err
}

// profile saves a CPU and a heap profile every few seconds, until ctx ends.
func (r *rig) profile(ctx context.Context) {
	save := func(kind, path string, n int) bool {
		t := r.tarry()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, t.API.URL+"/debug/pprof/"+path, nil) // of a URL that is ours
		resp, err := t.API.HTTP.Do(req)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return err == nil && resp.StatusCode == http.StatusOK &&
			os.WriteFile(r.logPath(fmt.Sprintf("%s-%04d.pprof", kind, n)), body, 0o644) == nil
	}
	for ctx.Err() == nil {
		if n := int(r.elapsed()); !save("cpu", "profile"+profileQuery, n) || !save("heap", "heap", n) {
			_ = loop.Sleep(ctx, pollEvery) // tarry is down, as some scenarios mean it to be
		}
	}
}

// machine describes this machine, as far as /proc tells.
func machine() string {
	text := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return text
	}
	if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 {
		text += " of " + cpus[0].ModelName
	}
	if memory, err := fs.Meminfo(); err == nil && memory.MemTotal != nil {
		text += fmt.Sprintf(", %.0f GiB", float64(*memory.MemTotal)/(1<<20))
	}
	return text
}
