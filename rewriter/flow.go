package rewriter

import (
	"context"
	"time"

	"tarry/internal/cluster"
	"tarry/internal/loop"
	"tarry/internal/message"
	"tarry/internal/store"
)

const (
	// mostUntaken is how many due copies may be written beyond what the quickest
	// subscription has taken. So few are still in the broker's cache when they are
	// read, and do not long hold up the messages behind them.
	mostUntaken = 10_000
	// longestYield bounds the wait after one burst, so that nothing can stop the copies.
	longestYield = time.Second
	// Consumers without permits that have taken nothing for so long are not waited for.
	stillAfter = 250 * time.Millisecond

	// The broker is asked so often, and for at most a share of the time.
	askEvery = 20 * time.Millisecond
	askShare = 5
)

// flow is how far the copies of a run of full bursts are ahead of the consumers.
type flow struct {
	untaken int64
	sent    map[string]int64 // by subscription, when last asked
	takenAt time.Time
	askAt   time.Time
}

// keepPace follows a full burst. It waits while the broker has enough to send.
func (w *writer) keepPace(ctx context.Context, items []*item) error {
	f, soon := &w.flow, w.Cluster.Now().Add(crowdLead).UnixMilli()
	if w.plan.Route != "" || len(items) == 0 || items[0].DueAt > soon {
		return nil
	}
	for _, it := range items {
		if f.sent != nil && it.status == store.Rewritten {
			f.untaken++
		}
	}
	for giveUpAt := time.Now().Add(longestYield); f.sent == nil || f.untaken > mostUntaken; {
		if f.askAt.After(giveUpAt) {
			f.untaken = mostUntaken
			return nil
		}
		if err := loop.Sleep(ctx, time.Until(f.askAt)); err != nil {
			return err
		}
		askedAt := time.Now()
		v, err := w.p.Subscriptions(ctx, 0)
		if err != nil { // which the next burst meets too, if it matters
			return ctx.Err()
		}
		f.see(v.Stats, time.Now())
		f.askAt = askedAt.Add(max(askEvery, askShare*time.Since(askedAt)))
	}
	return nil
}

// see counts what has been taken. Nothing is untaken if no subscription is taking,
// since a wait would then spare the broker nothing, or if one has had all.
func (f *flow) see(stats cluster.Stats, now time.Time) {
	before := f.sent
	f.sent = map[string]int64{}
	var taken int64
	var hungry, hadAll bool
	for name, s := range stats.Subscriptions {
		if message.IsOwnSubscription(name) || len(s.Consumers) == 0 {
			continue
		}
		f.sent[name] = s.Sent
		if sent, known := before[name]; known {
			taken = max(taken, s.Sent-sent)
		}
		hungry = hungry || s.Hungry()
		hadAll = hadAll || s.Durable && s.Backlog == 0
	}
	if taken > 0 {
		f.takenAt = now
	}
	f.untaken = max(0, f.untaken-taken)
	if hadAll || !hungry && now.Sub(f.takenAt) > stillAfter {
		f.untaken = 0
	}
}
