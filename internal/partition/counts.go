package partition

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Counts are what this process has done for a partition. They are only shown:
// no answer depends on them.
type Counts struct {
	Filed, Rewritten, Cancelled, Expired int64
	// Sent counts the messages that were filed on request, Replaced those that later ones
	// cancelled, and Dropped those of the replaced that left the index before their due time.
	Sent, Replaced, Dropped int64
	// Fired and Skipped count firings of schedules.
	Fired, Skipped int64
	// Malformed counts the x-delay, expiration and tarry.replace properties that could not be read.
	Malformed int64
	// Unloads counts those that the watcher asked for.
	Unloads int64
	// UnheededAcks counts the acknowledgements by a stored ID that stopped no delivery.
	UnheededAcks int64
	// Left counts the messages left to the broker, by reason.
	Left map[string]int64
}

type counter struct {
	mu sync.Mutex
	Counts
}

// Count adds to the partition's counts.
func (p *Partition) Count(more Counts) {
	c := p.counts
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Filed += more.Filed
	c.Rewritten += more.Rewritten
	c.Cancelled += more.Cancelled
	c.Expired += more.Expired
	c.Sent += more.Sent
	c.Replaced += more.Replaced
	c.Dropped += more.Dropped
	c.Fired += more.Fired
	c.Skipped += more.Skipped
	c.Malformed += more.Malformed
	c.Unloads += more.Unloads
	c.UnheededAcks += more.UnheededAcks
	for reason, n := range more.Left {
		c.Left[reason] += n
	}
}

// Counts returns a copy of the partition's counts.
func (p *Partition) Counts() Counts {
	p.counts.mu.Lock()
	defer p.counts.mu.Unlock()
	c := p.counts.Counts
	c.Left = maps.Clone(c.Left)
	return c
}

// Totals are a process's counts. They outlast a Set, since a shard is taken
// again after a fault.
type Totals struct {
	// Lateness is how long after their due time copies are written, in seconds.
	// A copy that is on time counts as 0.
	Lateness prometheus.Histogram
	// Cascaded counts the records moved down a level.
	Cascaded atomic.Int64
	// SkippedCancels counts the published cancels that could not be read.
	SkippedCancels atomic.Int64
	// DamagedInboxBlocks counts those that could not be read.
	DamagedInboxBlocks atomic.Int64
	// LostHistory counts the entries that could not be written to a history.
	LostHistory atomic.Int64

	mu       sync.Mutex
	counters map[string]*counter
}

// NewTotals returns Totals of nothing.
func NewTotals() *Totals {
	return &Totals{counters: map[string]*counter{}, Lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "tarry_lateness_seconds",
		Help:    "How long after its due time a copy was written; 0 if it was written in time.",
		Buckets: []float64{0, 0.1, 0.5, 1, 2, 5, 15, 60, 300, 3600},
	})}
}

// Wrote notes a copy written at a time.
func (t *Totals) Wrote(dueAt, at time.Time) { t.Lateness.Observe(max(0, at.Sub(dueAt).Seconds())) }

func (t *Totals) counter(partition string) *counter {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counters[partition] == nil {
		t.counters[partition] = &counter{Counts: Counts{Left: map[string]int64{}}}
	}
	return t.counters[partition]
}

func (t *Totals) forget(gone func(partition string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.counters, func(partition string, _ *counter) bool { return gone(partition) })
}
