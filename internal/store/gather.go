package store

import (
	"sync"
	"sync/atomic"
)

// Entries are gathered up to so many, or so many bytes.
const (
	gatherEntries = 40_000
	gatherBytes   = 2 << 20
)

// gathered is the entries by ID of messages that are over, which are not yet in
// rows. They come in due order, so few of one burst would share a row. They are
// written before anyone could miss them, and a crash loses no more than their memory.
type gathered struct {
	// latest is the latest due time among them, or 0 if there are none.
	latest atomic.Int64

	mu          sync.Mutex
	entries     map[string][]encoded // by prefix
	count, size int
}

func (g *gathered) latestDue() int64 { return g.latest.Load() }

// add reports whether there are now enough.
func (g *gathered) add(prefix []byte, entries []Entry) (full bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entries == nil {
		g.entries = map[string][]encoded{}
	}
	all, size := encode(g.entries[string(prefix)], entries)
	g.entries[string(prefix)], g.count, g.size = all, g.count+len(entries), g.size+size
	latest := max(1, g.latest.Load())
	for i := range entries {
		latest = max(latest, entries[i].DueAt)
	}
	g.latest.Store(latest)
	return g.count >= gatherEntries || g.size >= gatherBytes
}

// flush returns once all that has been gathered is in rows.
func (l *Lookups) flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	g := &l.gathered
	g.mu.Lock()
	taken := g.entries
	g.entries, g.count, g.size = nil, 0, 0
	g.mu.Unlock()
	if taken == nil {
		return nil
	}
	err := l.write(func(b *batch) {
		for prefix, entries := range taken {
			putByID(b, []byte(prefix), entries)
		}
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entries == nil {
		g.latest.Store(0)
	}
	return err
}
