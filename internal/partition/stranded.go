package partition

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"tarry/internal/cluster"
	"tarry/internal/wire"
)

// A broker can drop a due entry from its dispatcher. The entry stays in the
// backlog, behind the read position, and is not sent until the topic is unloaded.
const (
	surveyEvery = 15 * time.Second
	// A gap must be seen in this many surveys, and be overdue for as long as they take.
	gapSurveys = 3
	// Listing many holes is costly for a broker, so such a subscription is left out.
	mostHoles = 100
	mostPeeks = 3
)

// survey is what was last seen of a subscription whose consumers held nothing.
type survey struct {
	at    time.Time
	next  wire.ID
	sent  int64
	acked cluster.Ranges
	gaps  map[wire.ID]*gap // by the position that each follows
}

// gap is a run of unacknowledged entries.
type gap struct {
	seen   int
	readTo wire.ID // when it was first seen
	// Of its first entry.
	peeked    bool
	first     wire.ID
	deliverAt int64
}

// freeStranded unloads the partition if the broker has read a delayed entry that
// is now long due, and neither sends it nor waits for its acknowledgement.
func (w *watcher) freeStranded(ctx context.Context, v View) error {
	toSurvey := w.dueForSurvey(v)
	if len(toSurvey) == 0 {
		return nil
	}
	cursors, err := w.set.Cluster.Cursors(ctx, w.Name)
	if err != nil {
		return fmt.Errorf("read the cursors: %w", err)
	}
	for _, name := range toSurvey {
		s, err := w.surveys[name].then(cursors[name], v.Stats.Subscriptions[name].Sent)
		w.surveys[name] = s
		if err != nil {
			return fmt.Errorf("list the gaps of subscription %q: %w", name, err)
		}
		id, found, err := w.stranded(ctx, s)
		if err != nil {
			return fmt.Errorf("read a gap of subscription %q: %w", name, err)
		}
		if !found || time.Since(w.freedAt) < futilePause {
			continue
		}
		unloaded, err := w.unload(ctx, "the broker has passed over a message that is due", zap.String("subscription", name), zap.Stringer("entry", id))
		if err != nil {
			return err
		}
		if unloaded {
			w.freedAt, w.freedTo, w.surveys = time.Now(), s.next, nil
			return nil
		}
	}
	return nil
}

// dueForSurvey returns the subscriptions to survey now, and forgets the surveys
// of those that can have nothing stranded.
func (w *watcher) dueForSurvey(v View) (names []string) {
	before := w.surveys
	w.surveys = map[string]survey{}
	for _, name := range v.Shared {
		stats := v.Stats.Subscriptions[name]
		if !stats.Hungry() || stats.Backlog == 0 || stats.Holes > mostHoles {
			continue
		}
		w.surveys[name] = before[name]
		if stats.Unacked == 0 && v.Stats.OpenTransactions == 0 && time.Since(before[name].at) >= surveyEvery {
			names = append(names, name)
		}
	}
	return names
}

func (s survey) then(c cluster.Cursor, sent int64) (survey, error) {
	// A broker sends due entries before it reads new ones. If it sends and does not
	// read, as under a rate limit, it may yet come to any of them.
	if c.Next == s.next && sent != s.sent {
		s.gaps = nil
	}
	acked, err := c.Ranges()
	gaps := map[wire.ID]*gap{}
	for _, r := range append(acked, cluster.Range{Through: c.Acked}) {
		if after := r.Through; c.Next.After(wire.ID{Ledger: after.Ledger, Entry: after.Entry + 1}) {
			gaps[after] = cmp.Or(s.gaps[after], &gap{readTo: c.Next})
			gaps[after].seen++
		}
	}
	return survey{time.Now(), c.Next, sent, acked, gaps}, err
}

// stranded looks at the first entry of each gap that has stood long enough.
func (w *watcher) stranded(ctx context.Context, s survey) (_ wire.ID, found bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, surveyEvery)
	defer cancel()
	longAgo, peeks := w.set.Cluster.Now().Add(-(gapSurveys-1)*surveyEvery).UnixMilli(), 0
	for after, g := range s.gaps {
		if g.seen < gapSurveys || !g.peeked && peeks == mostPeeks {
			continue
		}
		if !g.peeked {
			peeks++
			err := w.set.Cluster.Scan(ctx, w.Name, after, func(m wire.Message) bool {
				g.peeked, g.first, g.deliverAt = true, m.ID, m.DeliverAt
				return false
			})
			if err != nil {
				return wire.ID{}, false, err
			}
		}
		switch {
		case !g.peeked || !g.readTo.After(g.first): // it was only the end of a ledger
			delete(s.gaps, after)
		case s.acked.Has(g.first): // the same, since ranges are listed by ledger
		case w.freedTo.After(g.first): // an unload has not helped
		case g.deliverAt > 0 && g.deliverAt < longAgo:
			return g.first, true, nil
		}
	}
	return wire.ID{}, false, nil
}
