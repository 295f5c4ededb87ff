// Package tally keeps what this process has done for each business partition,
// for status and metrics. Nothing depends on it for correctness. All methods are
// safe for concurrent use.
package tally

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Topic is one partition's tally since the process started.
type Topic struct {
	Filed, Rewritten, Cancelled, Expired int64
	// Malformed counts the x-delay and expiration properties that could not be read.
	Malformed int64
	// Left counts the messages left to the broker, by reason.
	Left map[string]int64
	// Tapped is true while the tap is attached; else TapError may say why not.
	Tapped   bool
	TapError error
	// Idle is true while the tap has let go of a partition that no one uses.
	Idle bool
	// Blocked is why copies cannot be written just now, or nil.
	Blocked error
}

// Tally holds every partition's Topic.
type Tally struct {
	// Lateness is how long after their due time copies are written, in seconds.
	// A copy that is on time counts as 0.
	Lateness prometheus.Histogram

	mu       sync.Mutex
	topics   map[string]*Topic
	cascaded int64
}

// New returns an empty Tally.
func New() *Tally {
	return &Tally{topics: map[string]*Topic{}, Lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "tarry_lateness_seconds",
		Help:    "How long after its due time a copy was written; 0 if it was written in time.",
		Buckets: []float64{0, 0.1, 0.5, 1, 2, 5, 15, 60, 300, 3600},
	})}
}

// Update lets edit change a partition's tally.
func (t *Tally) Update(topic string, edit func(*Topic)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topics[topic] == nil {
		t.topics[topic] = &Topic{Left: map[string]int64{}}
	}
	edit(t.topics[topic])
}

// Get returns a copy of a partition's tally.
func (t *Tally) Get(topic string) (c Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topics[topic] != nil {
		c = *t.topics[topic]
		c.Left = maps.Clone(c.Left)
	}
	return c
}

// Wrote notes a copy written at a time.
func (t *Tally) Wrote(dueAt, at time.Time) { t.Lateness.Observe(max(0, at.Sub(dueAt).Seconds())) }

// AddCascaded counts records moved down a level, and returns the total.
func (t *Tally) AddCascaded(n int) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cascaded += int64(n)
	return t.cascaded
}
