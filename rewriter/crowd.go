package rewriter

import "time"

// A crowd is more than mostAhead records that are due within crowdSpan.
//
// A broker reads a copy that is written ahead twice, the second time singly and
// from its bookies, and reads nothing new while any such is due. With a crowd it
// falls behind, newer copies leave its cache unread, and it is slower still. One
// that is due within the broker's tick is sent straight from the cache.
const (
	crowdSpan  = 5 * time.Second
	crowdLead  = 900 * time.Millisecond
	crowdPause = 100 * time.Millisecond

	// The look for one is made so often, and for at most a share of the time.
	crowdEvery = 250 * time.Millisecond
	crowdShare = 50
)

// crowd is when one was last seen, and when the last look and the next are made.
type crowd struct{ seenAt, lookedAt, lookAt time.Time }

// brokersTiming returns the timing of a partition whose broker holds its copies back.
func (w *writer) brokersTiming() timing {
	lead, now := w.Index.Wheel().Lead(), time.Now()
	if !now.Before(w.crowd.lookAt) {
		through := w.Cluster.Now().Add(max(lead, w.MaxLead) + crowdSpan)
		if w.Queue.Crowded(w.p.Name, through.UnixMilli(), crowdSpan.Milliseconds(), mostAhead) {
			w.crowd.seenAt = now
		}
		w.crowd.lookedAt, w.crowd.lookAt = now, now.Add(max(crowdEvery, crowdShare*time.Since(now)))
	}
	switch {
	case w.crowd.lookedAt.Sub(w.crowd.seenAt) > crowdSpan:
		return leadEarly
	case w.MaxLead > lead:
		return crowdEarly
	}
	return crowdLate
}
