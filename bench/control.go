package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/api"
	"tarry/internal/control"
	"tarry/internal/trial"
)

const (
	mostGets = 5000
	// A twentieth of the messages is cancelled in bulk, and another singly.
	cancelShare   = 20
	bulkSize      = 1000
	bulkCallers   = 4
	singleCallers = 128
)

func (r *rig) control(ctx context.Context) error {
	if err := r.startTarry(ctx); err != nil {
		return err
	}
	if err := r.fill(ctx, r.load.workload()); err != nil {
		return err
	}
	if err := r.awaitState(ctx, r.load.Count-1, control.StateWaiting); err != nil {
		return err
	}
	defer r.countCPU()()
	// In random order, so that no cache helps.
	numbers, share := rand.New(rand.NewPCG(r.load.Seed, 0)).Perm(r.load.Count), max(1, r.load.Count/cancelShare)

	r.enter("looking up")
	took, err := r.get(ctx, numbers[max(2*share, len(numbers)-mostGets):], control.StateWaiting)
	if err != nil {
		return err
	}
	r.set(figGetP50, millis(took.Percentile(50)))
	r.set(figGetP99, millis(took.Percentile(99)))

	r.enter("cancelling")
	if err := r.cancel(ctx, numbers[:share], bulkSize, bulkCallers, figBulkCancels); err != nil {
		return err
	}
	if err := r.cancel(ctx, numbers[share:2*share], 1, singleCallers, figSingleCancels); err != nil {
		return err
	}
	if _, err := r.get(ctx, numbers[max(0, share-100):min(2*share, share+100)], control.StateCancelled); err != nil {
		return err
	}
	want := r.checker.Counts().Sent - 2*share
	if err := r.awaitStatus(ctx, "the count of waiting messages to fall", pollEvery, func(s api.Status) int { return int(s.Waiting) - want }); err != nil {
		return err
	}
	return r.audit(ctx, r.now())
}

// get looks messages up one after another, and returns how long each took.
func (r *rig) get(ctx context.Context, numbers []int, want control.State) (took trial.Lateness, _ error) {
	for _, number := range numbers {
		id, startedAt := r.id(number), time.Now()
		m, err := r.tarry().API.Get(ctx, r.topic, id, false)
		took = append(took, time.Since(startedAt))
		if err != nil {
			return nil, err
		}
		if m.State != want {
			return nil, fmt.Errorf("get says that %s is %s, and it is %s", id, m.State, want)
		}
	}
	slices.Sort(took)
	return took, nil
}

// cancel cancels messages, some in each request, and sets their rate.
func (r *rig) cancel(ctx context.Context, numbers []int, some, callers int, rate *figure) error {
	parts := make(chan []int, len(numbers))
	for part := range slices.Chunk(numbers, some) {
		parts <- part
	}
	close(parts)
	g, ctx := errgroup.WithContext(ctx)
	startedAt := time.Now()
	for range callers {
		g.Go(func() error { return r.cancelEach(ctx, parts) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	r.set(rate, float64(len(numbers))/time.Since(startedAt).Seconds())
	return nil
}

// cancelEach is one caller, which makes a request of each part that it gets.
func (r *rig) cancelEach(ctx context.Context, parts <-chan []int) error {
	c, err := dialCaller(ctx, r.tarry().API.URL)
	if err != nil {
		return err
	}
	for part := range parts {
		request := api.CancelRequest{Topic: r.topic}
		for _, number := range part {
			request.IDs = append(request.IDs, r.id(number))
		}
		var answer api.Cancels
		if err := c.post("/v1/cancel", request, &answer); err != nil {
			return err
		}
		if err := r.noteCancels(part, answer.Results); err != nil {
			return err
		}
	}
	return nil
}

// noteCancels checks the answers for messages that were waiting, and tells the checker.
func (r *rig) noteCancels(numbers []int, results []api.Result) error {
	if len(results) != len(numbers) {
		return fmt.Errorf("cancel has %d answers for %d messages", len(results), len(numbers))
	}
	for i, result := range results {
		if result.Outcome != control.Cancelled {
			return fmt.Errorf("cancel answers %s for %s, which is waiting", result.Outcome, r.id(numbers[i]))
		}
		r.checker.Cancelled(numbers[i])
	}
	return nil
}
