package store

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarry/topics"
)

const (
	kindByDue      = 'd'
	kindIdempotent = 'i'
	kindByKey      = 'k'
	kindReplaced   = 'r'
	kindByName     = 's'
	kindByID       = 't'

	lookupPrefixSize = 17
)

// Lookups finds one shard's messages by ID, by key and by due time. It is a set of
// entries that are only ever added, in any order: of a message's, the latest counts.
//
//	lineage u64                                   the checkpoint, in keep.go
//	lineage u64 | partition's hash u64 | kind     rows, in byid.go, bykey.go, byname.go and bydue.go
//
// Nothing may be read before CatchUp has returned.
type Lookups struct {
	store   *Store
	lineage uint64

	// Guarded by the Store's lock.
	users  int
	usedAt time.Time

	// tidying is held shared for a look or a write, and alone to replace rows or change trust.
	tidying sync.RWMutex
	trust   trust
	// released is the latest due time of any message that is known to have left the index.
	released atomic.Int64

	// whole is set while every message in the index has its entry.
	whole    atomic.Bool
	recalled atomic.Bool
	failed   atomic.Bool // a write has

	gathered gathered
	flushing sync.Mutex

	mu      sync.Mutex
	filings *sync.WaitGroup

	// Of the one who keeps them.
	checkpoint *checkpoint
	tidyAt     time.Time
}

// trust says which entries still count.
type trust struct {
	// Rows before since are of another history of the index.
	since uint64
	// A message that is due by released may have left the index unseen. So a row
	// before confirmed no longer shows that it is there.
	confirmed uint64
	released  int64
}

func (t trust) counts(e Entry, serial uint64) bool {
	return serial >= t.since && (serial >= t.confirmed || e.DueAt > t.released || e.forgetAt != 0)
}

// Lookups returns those of the shard whose journal has a lineage, with whatever the
// data directory has kept of them. The caller must Release them.
func (s *Store) Lookups(lineage uint64) *Lookups {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lookupsOf(lineage)
	l.users++
	return l
}

func (s *Store) lookupsOf(lineage uint64) *Lookups {
	if s.shards[lineage] == nil {
		s.shards[lineage] = &Lookups{store: s, lineage: lineage, usedAt: s.openedAt, filings: new(sync.WaitGroup), tidyAt: time.Now().Add(foldEvery)}
	}
	return s.shards[lineage]
}

// Release lets the look-ups be dropped, unless they are soon used again.
func (l *Lookups) Release() {
	_ = l.flush() // a failure has been noted, and costs only the memory of what is over
	l.whole.Store(false)
	l.recalled.Store(false)
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.users, l.usedAt = l.users-1, time.Now()
}

func (l *Lookups) db() *database { return l.store.lookups }

func (l *Lookups) root() []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, 96), l.lineage)
}

// prefix hashes the name, so that a partition that has gone takes no memory.
func (l *Lookups) prefix(partition string, kind byte) []byte {
	return append(appendHash(l.root(), partition, 8), kind)
}

// appendHash gives texts of any length one size.
func appendHash(b []byte, text string, size int) []byte {
	sum := sha256.Sum256([]byte(text))
	return append(b, sum[:size]...)
}

// Put records n entries of a partition. An entry never replaces a later one. While
// the files are being checked it does nothing, and CatchUp makes up for that.
func (l *Lookups) Put(partition string, n int, entry func(i int) Entry) error {
	const atOnce = 5000 // which bounds the memory
	if !l.store.lookupsOpen() {
		return nil
	}
	entries, now := make([]Entry, 0, min(n, atOnce)), time.Now()
	for i := range n {
		entries = append(entries, entry(i).put(now, l.store.remember))
		if len(entries) < atOnce && i < n-1 {
			continue
		}
		if err := l.put(partition, entries, now, false); err != nil {
			return err
		}
		entries = entries[:0]
	}
	return nil
}

// put writes entries. Of those that are recalled, the look-ups may have had no earlier ones.
func (l *Lookups) put(partition string, entries []Entry, now time.Time, recalled bool) error {
	byID := l.prefix(partition, kindByID)
	over := !slices.ContainsFunc(entries, func(e Entry) bool { return !e.Over })
	full := over && l.gathered.add(byID, entries)
	err := l.write(func(b *batch) {
		if !over {
			all, _ := encode(nil, entries)
			putByID(b, byID, all)
		}
		putByLabel(b, byID, partition, entries, l.whole.Load() && !recalled)
		if recalled { // the rest were due by released, so no sighting of them is trusted
			entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Status != Replaced })
		}
		putByDue(b, l.prefix(partition, kindByDue), entries, now)
	})
	if err != nil || !full {
		return err
	}
	return l.flush()
}

func (l *Lookups) write(fill func(*batch)) error {
	l.tidying.RLock()
	defer l.tidying.RUnlock()
	err := l.db().write(fill)
	if err != nil {
		l.failed.Store(true)
	}
	return err
}

// Filed records that records or tombstones have been filed.
func (l *Lookups) Filed(records []topics.Record, hint func(topics.Record) topics.Hint) error {
	return l.remember(records, func(i int) topics.Hint { return hint(records[i]) })
}

// remember is Filed, with each record's hint by its place.
func (l *Lookups) remember(records []topics.Record, hint func(i int) topics.Hint) error {
	places := map[string][]int{}
	for i := range records {
		places[records[i].Topic] = append(places[records[i].Topic], i)
	}
	for partition, at := range places {
		if err := l.Put(partition, len(at), func(n int) Entry { return EntryOf(records[at[n]], hint(at[n])) }); err != nil {
			return err
		}
	}
	return nil
}
