package bench

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/trial"
)

const (
	resumeMessages = 100
	// leastOutage is how soon after their sending those can be due, with tarry killed in between.
	leastOutage = 4 * time.Second
	// Above hugeCount the checker takes gigabytes, which the collector's default would double.
	hugeCount     = 10_000_000
	hugeGCPercent = 10
)

// A stage is one size of scale, and its figures.
type stage struct {
	// size is how many are waiting.
	size func(Load) int
	name string

	memory, system, list *figure
	// With its data kept, with a standby, and with an empty data directory.
	resumeKept, answerKept, takeover, resumeEmpty, answerEmpty *figure
}

var stages = []stage{{
	size: func(l Load) int { return l.Count / 10 }, name: "a tenth",
	memory: figMemoryTenth, system: figSystemTenth, list: figListTenth, takeover: figTakeoverTenth,
	resumeKept: figKeptResumeTenth, answerKept: figKeptAnswerTenth, resumeEmpty: figResumeTenth, answerEmpty: figRebuildTenth,
}, {
	size: func(l Load) int { return l.Count }, name: "all",
	memory: figMemoryAll, system: figSystemAll, list: figListAll, takeover: figTakeoverAll,
	resumeKept: figKeptResumeAll, answerKept: figKeptAnswerAll, resumeEmpty: figResumeAll, answerEmpty: figRebuildAll,
}}

func (r *rig) scale(ctx context.Context) error {
	if r.load.Count > hugeCount {
		defer debug.SetGCPercent(debug.SetGCPercent(hugeGCPercent))
	}
	if err := r.startTarry(ctx, anyNumberWaiting...); err != nil {
		return err
	}
	var known witnesses
	filled := 0
	for _, s := range stages {
		w, since, first := r.load.workload(), r.elapsed(), r.checker.Counts().Issued
		w.Count = s.size(r.load) - filled
		counted := r.countCPU()
		if err := r.fill(ctx, w); err != nil {
			return err
		}
		counted()
		filled += w.Count
		known.waiting = append(known.waiting, first, first+w.Count/2, first+w.Count-1)
		if err := r.upset(ctx, s, &known); err != nil {
			return err
		}
		r.setPeak(s.memory, curveMemory, since)
		r.setPeak(s.system, curveSystem, since)
	}
	return r.audit(ctx, r.now())
}

var anyNumberWaiting = []string{"--max-waiting", "0"}

// upset lists, and then kills tarry in each of three ways. A peer has only the first.
func (r *rig) upset(ctx context.Context, s stage, known *witnesses) error {
	if r.peer != nil {
		return r.resumePeer(ctx, s.resumeKept)
	}
	if err := r.timeList(ctx, s.list); err != nil {
		return err
	}
	r.enter("restarting")
	keep := func(string) error { return nil }
	if err := r.resume(ctx, keep, known, s.resumeKept, s.answerKept); err != nil {
		return err
	}
	if err := r.takeOver(ctx, s, known); err != nil {
		return err
	}
	r.enter("rebuilding")
	return r.resume(ctx, os.RemoveAll, known, s.resumeEmpty, s.answerEmpty)
}

// resume kills tarry while it holds some messages, does something to its data
// directory, and starts it once they are overdue. It sets how long they then took,
// and how long get and cancel did.
func (r *rig) resume(ctx context.Context, treat func(dataDir string) error, known *witnesses, delivered, answered *figure) error {
	stop, err := r.consume(ctx)
	defer stop()
	if err != nil {
		return err
	}
	// On a busy machine they may be delivered before the kill, and need a longer delay.
	for spare := leastOutage; spare < progressTimeout; spare *= 2 {
		if err := r.addVictim(ctx, known); err != nil {
			return err
		}
		delay := spare
		if !r.subject.gateway {
			delay += r.load.Lead + tapMargin
		}
		first, dueAt, err := r.sendSoon(ctx, delay)
		if err != nil {
			return err
		}
		r.tarry().Kill()
		if err := errors.Join(treat(r.tarry().DataDir), r.sleepUntil(ctx, dueAt)); err != nil {
			return err
		}
		held, _ := r.checker.Missing(first, dueAt)
		startedAt := r.now()
		if err := r.tarry().Start(); err != nil {
			return err
		}
		g, both := errgroup.WithContext(ctx)
		g.Go(func() error { return r.awaitDue(both, first, dueAt, progressTimeout) })
		g.Go(func() error { return r.timeAnswers(both, known, startedAt, answered) })
		if err := g.Wait(); err != nil {
			return err
		}
		if err := r.awaitReady(ctx, r.tarry()); err != nil {
			return err
		}
		if held > 0 {
			r.set(delivered, r.lastArrival(trial.Delayed).Sub(startedAt).Seconds())
			return r.rest(ctx, pollEvery)
		}
	}
	return errors.New("tarry held none of the messages that were to show it resuming")
}

// sendSoon sends the messages that are to show delivery resuming, and waits until they are held.
func (r *rig) sendSoon(ctx context.Context, delay time.Duration) (first int, dueAt time.Time, _ error) {
	first = r.checker.Counts().Issued
	if err := r.send(ctx, trial.Workload{Count: resumeMessages, MinDelay: delay, MaxDelay: delay}); err != nil {
		return 0, dueAt, err
	}
	dueAt = r.now().Add(delay)
	return first, dueAt, r.rest(ctx, pollEvery)
}
