package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"tarry/internal/api"
	"tarry/internal/cluster"
	"tarry/internal/localbroker"
	"tarry/internal/loop"
	"tarry/internal/trial"
	"tarry/internal/version"
	"tarry/internal/wire"
)

const (
	defaultHeapMiB = 2048
	// progressTimeout is how long anything may make no progress.
	progressTimeout = 2 * time.Minute
	pollEvery       = 200 * time.Millisecond
	// finePoll is for waits whose length is a figure.
	finePoll = 25 * time.Millisecond
)

// rig is one run in progress. Its methods named for scenarios are those scenarios.
type rig struct {
	job
	options Options
	// It has either a site or a peer.
	site    *trial.Site
	peer    *peer
	checker *trial.Checker

	topic         string
	partitions    []string
	subscriptions []string
	workers       sync.WaitGroup // end with the run's context
	auditedTo     time.Time      // what was due by then should have come

	mu       sync.Mutex
	result   result
	phase    string
	sidecars []*trial.Sidecar
	// gateways has a client of each sidecar's gateway, if the subject has them.
	gateways []*cluster.Pulsar
	// failedSends has, by message, the sends that got no answer and were made again.
	failedSends map[int][]*failedSend
}

// perform makes one run. A failure is in the result, with what was measured before it.
func perform(ctx context.Context, o Options, j job) result {
	r := &rig{job: j, options: o, failedSends: map[int][]*failedSend{}, result: result{
		Scenario: j.scenario.name, Subject: j.subject.name, Load: j.load, StartedAt: time.Now(),
		Tarry: version.String(), Pulsar: o.PulsarVersion, Machine: machine(), BrokerSettings: o.BrokerSettings, TarryArgs: o.TarryArgs,
		Figures: map[string]float64{}, Curves: map[string][]point{},
	}}
	r.enter("starting")
	if err := r.perform(ctx); err != nil {
		r.result.Error = err.Error()
	}
	r.set(figWall, time.Since(r.result.StartedAt).Seconds())
	return r.result
}

func (r *rig) perform(ctx context.Context) (err error) {
	if isPeer(r.subject.name) {
		return r.performOnPeer(ctx)
	}
	broker := localbroker.Options{
		Version: r.options.PulsarVersion, HeapMiB: cmp.Or(r.options.BrokerHeapMiB, defaultHeapMiB),
		Progress: r.options.Progress, Settings: map[string]string{}, Quick: r.scenario.quick,
	}
	if r.subject.filter {
		dir, err := os.MkdirTemp("", "tarry-filter-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		broker.Settings, err = localbroker.BuildGraceFilter(ctx, broker.Version, dir, broker.Progress)
		if err != nil {
			return err
		}
	}
	for _, settings := range []map[string]string{r.subject.settings, r.scenario.settings, r.options.BrokerSettings} {
		maps.Copy(broker.Settings, settings)
	}
	r.site, err = trial.Open(ctx, r.options.where(), broker, "bench")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		for _, s := range r.sidecars {
			s.Kill()
		}
		cancel()
		r.workers.Wait()
		for _, client := range r.gateways {
			client.Close()
		}
		err = errors.Join(err, r.keepBrokerLog(), r.site.Close())
	}()
	if r.site.Broker == nil {
		r.result.Pulsar = "existing cluster"
	}

	if err := r.createTopic(ctx, "load"); err != nil {
		return err
	}
	if r.subject.gateway {
		r.checker.Tolerance = 0 // copies are written at their due time
	}
	r.watch(ctx)
	if err := r.scenario.run(r, ctx); err != nil {
		return err
	}
	return r.inquire(ctx, r.auditedTo)
}

// createTopic makes the topic, its subscriptions and its checker.
func (r *rig) createTopic(ctx context.Context, name string) (err error) {
	for i := range r.load.Subscriptions {
		r.subscriptions = append(r.subscriptions, "bench-"+strconv.Itoa(i))
	}
	r.checker = trial.NewChecker(r.load.Subscriptions, r.load.Payload, r.now)
	if r.peer != nil { // whose driver makes a queue at its first use
		r.topic, r.partitions = name, []string{name}
		return nil
	}
	r.topic, err = r.site.Scratch.CreateTopic(ctx, name, r.load.Partitions, r.subscriptions)
	r.partitions = wire.PartitionNames(r.topic, r.load.Partitions)
	return err
}

// broker returns the broker that the run started, or nil.
func (r *rig) broker() *localbroker.Broker {
	if r.peer != nil {
		return nil
	}
	return r.site.Broker
}

func (r *rig) now() time.Time {
	if r.peer != nil {
		return time.Now()
	}
	return r.site.Cluster.Now()
}

func (r *rig) sleepUntil(ctx context.Context, at time.Time) error {
	return loop.Sleep(ctx, at.Sub(r.now()))
}

func (r *rig) logPath(suffix string) string {
	return filepath.Join(r.options.Dir, logsDir, r.name()+"-"+suffix)
}

func (r *rig) keepBrokerLog() error {
	if r.site.Broker == nil {
		return nil
	}
	log, err := os.ReadFile(r.site.Broker.LogPath())
	if err != nil {
		return err
	}
	return os.WriteFile(r.logPath("broker.log"), log, 0o644)
}

func (r *rig) set(f *figure, n float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Figures[f.key] = n
}

func (r *rig) add(f *figure, n float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Figures[f.key] += n
}

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Notes = append(r.result.Notes, fmt.Sprintf(format, args...))
}

// newSidecar prepares an instance with the load's settings, which args override.
func (r *rig) newSidecar(args ...string) (*trial.Sidecar, error) {
	common := []string{"--lead", r.load.Lead.String(), "--shards", strconv.Itoa(r.load.Shards)}
	if !slices.Contains(args, "--levels") {
		common = append(common, "--levels", r.load.Levels)
	}
	if !slices.Contains(args, "--config") {
		common = append(common, "--topic", r.topic)
	}
	for _, name := range r.subscriptions {
		common = append(common, "--shared-subscription", name)
	}
	if r.options.Profile {
		common = append(common, "--pprof")
	}
	if r.subject.gateway {
		address, err := r.addGateway()
		if err != nil {
			return nil, err
		}
		common = append(common, "--gateway", address)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s, err := r.site.Sidecar(r.logPath(strconv.Itoa(len(r.sidecars)+1)+".log"), slices.Concat(common, r.subject.args, args, r.options.TarryArgs)...)
	if err == nil {
		r.sidecars = append(r.sidecars, s)
	}
	return s, err
}

// tarry returns the first instance, or nil if there is none.
func (r *rig) tarry() *trial.Sidecar {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.sidecars) == 0 {
		return nil
	}
	return r.sidecars[0]
}

func (r *rig) instances() []*trial.Sidecar {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.sidecars)
}

// startTarry returns once tarry is ready, and at once if the subject has no tarry.
func (r *rig) startTarry(ctx context.Context, args ...string) error {
	if !r.subject.tarry {
		return nil
	}
	s, err := r.newSidecar(args...)
	if err != nil {
		return err
	}
	if r.options.Profile {
		r.workers.Go(func() { r.profile(ctx) })
	}
	return r.launch(ctx, s)
}

// launch starts an instance, and returns once it is ready.
func (r *rig) launch(ctx context.Context, s *trial.Sidecar) error {
	if err := s.Start(); err != nil {
		return err
	}
	return r.awaitReady(ctx, s)
}

// awaitReady returns once an instance takes messages in the subject's way.
func (r *rig) awaitReady(ctx context.Context, s *trial.Sidecar) error {
	if err := s.AwaitReady(ctx); err != nil || !r.subject.gateway {
		return err
	}
	return s.AwaitServed(ctx, len(r.partitions))
}

// awaitStatus waits until left finds nothing left in tarry's status.
func (r *rig) awaitStatus(ctx context.Context, what string, every time.Duration, left func(api.Status) int) error {
	return trial.Await(ctx, what, every, progressTimeout, func() (int, error) {
		status, err := r.tarry().Status(ctx)
		return left(status), err
	})
}

// restart starts tarry again, and returns when it owns a shard, which is when it starts work.
func (r *rig) restart(ctx context.Context) error {
	if err := r.tarry().Start(); err != nil {
		return err
	}
	return r.awaitStatus(ctx, "tarry to own a shard", finePoll, func(s api.Status) int {
		for _, shard := range s.Shards {
			if shard.Owned {
				return 0
			}
		}
		return 1
	})
}

// cursors returns the subscriptions' backlog in all, and the most holes that one has.
func (r *rig) cursors(ctx context.Context) (backlog, holes int, _ error) {
	for _, partition := range r.partitions {
		stats, err := r.site.Cluster.Stats(ctx, partition)
		if err != nil {
			return 0, 0, err
		}
		for _, name := range r.subscriptions {
			s := stats.Subscriptions[name]
			backlog, holes = backlog+int(s.Backlog), max(holes, int(s.Holes))
		}
	}
	return backlog, holes, nil
}

// rest waits until all that has arrived is acknowledged, and tarry has filed and claimed its part.
func (r *rig) rest(ctx context.Context, every time.Duration) error {
	if r.peer != nil { // which has nothing to file or claim
		return nil
	}
	if err := r.awaitFiled(ctx); err != nil {
		return err
	}
	return trial.Await(ctx, "acknowledgements and claims", every, progressTimeout, func() (int, error) {
		backlog, _, err := r.cursors(ctx)
		if c := r.checker.Counts(); !r.subject.tarry {
			backlog -= c.Issued*len(r.subscriptions) - c.Received
		} else if r.tarry().Process().Exited() {
			return 0, loop.Fatal(r.tarry().Ended())
		}
		return backlog, err
	})
}
