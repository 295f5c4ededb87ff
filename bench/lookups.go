package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"tarry/internal/api"
	"tarry/internal/control"
	"tarry/internal/loop"
	"tarry/internal/trial"
)

const (
	rebuildTimeout = time.Hour
	listPages      = 9
	listLimit      = 100
)

// witnesses are messages whose state is known, by number.
type witnesses struct {
	waiting, cancelled []int
	// victim is waiting, and is the next to be cancelled.
	victim int
}

// addVictim sends one more message that stays waiting, so that a cancel leaves the backlog's size alone.
func (r *rig) addVictim(ctx context.Context, known *witnesses) error {
	known.victim = r.checker.Counts().Issued
	return r.send(ctx, trial.Workload{Seed: uint64(known.victim), Count: 1, MinDelay: r.load.MinDelay, MaxDelay: r.load.MaxDelay})
}

// timeAnswers sets how long after a time tarry had answered get for each witness,
// and had cancelled the victim. A wrong answer is an error.
func (r *rig) timeAnswers(ctx context.Context, known *witnesses, since time.Time, f *figure) error {
	for _, number := range known.waiting {
		if err := r.awaitState(ctx, number, control.StateWaiting); err != nil {
			return err
		}
	}
	for _, number := range known.cancelled {
		if err := r.awaitState(ctx, number, control.StateCancelled); err != nil {
			return err
		}
	}
	if err := r.awaitCancel(ctx, known.victim); err != nil {
		return err
	}
	r.set(f, r.now().Sub(since).Seconds())
	known.cancelled = append(known.cancelled, known.victim)
	return nil
}

// awaitState waits until get answers for a message, which it must find in a state.
func (r *rig) awaitState(ctx context.Context, number int, want control.State) error {
	var m api.Message
	err := r.awaitAnswer(ctx, func() (_ bool, err error) {
		m, err = r.tarry().API.Get(ctx, r.topic, r.id(number), false)
		return m.State != control.StateRebuilding, err
	})
	if err == nil && m.State != want {
		return fmt.Errorf("get says that %s is %s, and it is %s", r.id(number), m.State, want)
	}
	return err
}

func (r *rig) awaitCancel(ctx context.Context, number int) error {
	var results []api.Result
	err := r.awaitAnswer(ctx, func() (_ bool, err error) {
		results, err = r.tarry().API.Cancel(ctx, api.CancelRequest{Topic: r.topic, IDs: []string{r.id(number)}})
		return len(results) > 0 && results[0].Outcome != control.Rebuilding, err
	})
	if err != nil {
		return err
	}
	return r.noteCancels([]int{number}, results)
}

// awaitAnswer asks again while tarry is not yet listening, or says to ask again.
func (r *rig) awaitAnswer(ctx context.Context, ask func() (answered bool, _ error)) error {
	return trial.Await(ctx, "look-ups", 2*finePoll, rebuildTimeout, func() (int, error) {
		answered, err := ask()
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil && answered:
			return 0, nil
		case r.tarry().Process().Exited():
			return 0, loop.Fatal(r.tarry().Ended())
		case err == nil, errors.Is(err, api.ErrUnreachable), refused && slices.Contains(askAgain, refusal.Code):
			return 1, err
		default:
			return 0, loop.Fatal(err)
		}
	})
}

// askAgain has the codes of the API's passing refusals.
var askAgain = []string{"rebuilding", "no_owner", "unavailable"}

// timeList sets the median time of the first page, or of pages from random due times if that is longer.
func (r *rig) timeList(ctx context.Context, f *figure) error {
	r.enter("listing")
	if err := r.awaitState(ctx, r.checker.Counts().Issued-1, control.StateWaiting); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(r.load.Seed, 0))
	var first, later []float64
	for range listPages {
		took, err := r.listFrom(ctx, time.Time{})
		if err != nil {
			return err
		}
		first = append(first, millis(took))
		delay := r.load.MinDelay + time.Duration(random.Int64N(int64(r.load.MaxDelay-r.load.MinDelay)+1))
		took, err = r.listFrom(ctx, r.result.StartedAt.Add(delay).Truncate(time.Second))
		if err != nil {
			return err
		}
		later = append(later, millis(took))
	}
	r.set(f, max(spreadOf(first).Median, spreadOf(later).Median))
	return nil
}

// listFrom times and checks one page. A zero time is the start.
func (r *rig) listFrom(ctx context.Context, from time.Time) (time.Duration, error) {
	within := api.Range{Topic: r.topic}
	if !from.IsZero() {
		within.From = from.Format(time.RFC3339)
	}
	startedAt := time.Now()
	page, err := r.tarry().API.List(ctx, within, "", listLimit)
	took := time.Since(startedAt)
	if err != nil {
		return 0, err
	}
	if from.IsZero() && len(page.Messages) < min(listLimit, r.load.Count/10) {
		return 0, fmt.Errorf("the first page of list has only %d messages", len(page.Messages))
	}
	for _, m := range page.Messages {
		if m.DueAt.Before(from) {
			return 0, fmt.Errorf("list has %s, due %s, out of order", m.ID, m.DueAt)
		}
		from = m.DueAt
	}
	return took, nil
}
