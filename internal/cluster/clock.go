package cluster

import (
	"sync/atomic"
	"time"
)

// tolerance is how far the local clock may be from the brokers' before tarry
// stops using it. An HTTP Date has whole seconds, so less cannot be told.
const tolerance = 1500 * time.Millisecond

// clock follows the brokers' time through the Date of their admin responses.
type clock struct {
	sample atomic.Pointer[sample]
}

type sample struct {
	brokerAt time.Time
	takenAt  time.Time // only its monotonic reading is used
}

// observe notes a Date that the broker wrote between sentAt and gotAt.
func (c *clock) observe(date, sentAt, gotAt time.Time) {
	if took := gotAt.Sub(sentAt); took < time.Second {
		c.sample.Store(&sample{brokerAt: date.Add(time.Second / 2), takenAt: sentAt.Add(took / 2)})
	}
}

// Now implements Cluster.
func (c *clock) Now() time.Time {
	now := time.Now()
	return now.Round(0).Add(-c.skewAt(now))
}

// Skew implements Cluster.
func (c *clock) Skew() time.Duration { return c.skewAt(time.Now()) }

func (c *clock) skewAt(now time.Time) time.Duration {
	s := c.sample.Load()
	if s == nil {
		return 0
	}
	// Elapsed time is monotonic, so a step of the wall clock shows at once.
	if skew := now.Round(0).Sub(s.brokerAt.Add(now.Sub(s.takenAt))); skew.Abs() > tolerance {
		return skew
	}
	return 0
}
