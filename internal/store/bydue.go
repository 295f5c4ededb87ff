package store

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"tarry/topics"
)

// A row by due time has sightings of one slot, in order. A slot is 2^level
// milliseconds, about 1/256 of the time until it comes, so that what is filed
// together shares rows however far it is spread.
//
//	prefix | level u8 | first key | serial u64      last key, then each: key | stage
const (
	lowestLevel = 8
	dueRowSize  = 256

	// A search finds so many places at first, and more each time, up to the most.
	fewestPlaces, mostPlaces = 128, 16 << 10
)

// sighting is an entry, cut down to its place in a listing and its version.
type sighting struct {
	// The key's DueAt is when consumers get the message.
	topics.Key
	stage uint8
}

func comparePlaces(a, b topics.Key) int {
	a.Generation, b.Generation = 0, 0
	return a.Compare(b)
}

func levelOf(dueAt int64, now time.Time) int {
	level := bits.Len64(uint64(max(0, dueAt-now.UnixMilli()))) - 8
	return max(lowestLevel, level+level%2)
}

func putByDue(b *batch, prefix []byte, entries []Entry, now time.Time) {
	all := make([]sighting, 0, len(entries))
	for _, e := range entries {
		if e.Status != Left {
			s := sighting{e.Key, uint8(e.version() & stageBits)}
			s.DueAt = e.DeliverAt()
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b sighting) int { return a.Compare(b.Key) })
	var memory arena
	var key, value []byte
	for len(all) > 0 {
		first, n := all[0].Key, 1
		level := levelOf(first.DueAt, now)
		for n < min(len(all), dueRowSize) && all[n].DueAt>>level == first.DueAt>>level {
			n++
		}
		value = appendNear(value[:0], all[n-1].Key, first)
		for _, s := range all[:n] {
			value = appendNumbers(appendNear(value, s.Key, first), int64(s.stage))
		}
		serial := b.db.serial()
		key = appendKey(append(append(key[:0], prefix...), byte(level)), first)
		key = binary.BigEndian.AppendUint64(key, serial)
		b.set(memory.keep(key), memory.keep(value), serial)
		all = all[n:]
	}
}

// readDueRow gives read a row's first and last keys, and a parser of its sightings.
func readDueRow(row *badger.Item, read func(first, last topics.Key, p *parser)) error {
	first := parseKey(row.Key()[lookupPrefixSize+1:])
	return row.Value(func(value []byte) error {
		p := parse(value)
		last := p.near(first)
		read(first, last, &p)
		return p.err
	})
}

// page is the latest sighting at each of the first places after one and through
// another, as far as the rows have been read.
type page struct {
	after, through topics.Key // which narrows as there come to be too many
	most           int
	found          []sighting
	more           bool
}

func (g *page) read(first, last topics.Key, p *parser) {
	if comparePlaces(last, g.after) <= 0 {
		return
	}
	for p.more() {
		s := sighting{p.near(first), uint8(p.number())}
		if comparePlaces(s.Key, g.through) > 0 {
			break
		} else if comparePlaces(s.Key, g.after) > 0 {
			g.found = append(g.found, s)
		}
	}
	if len(g.found) >= 3*g.most {
		g.trim()
	}
}

func (g *page) trim() {
	slices.SortFunc(g.found, func(a, b sighting) int {
		if order := comparePlaces(a.Key, b.Key); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(b.Generation, a.Generation), cmp.Compare(b.stage, a.stage))
	})
	g.found = slices.CompactFunc(g.found, func(a, b sighting) bool { return comparePlaces(a.Key, b.Key) == 0 })
	if len(g.found) > g.most {
		g.found, g.through, g.more = g.found[:g.most], g.found[g.most-1].Key, true
	}
}

// fill reads, on each level, the rows that may have places of the page.
func (l *Lookups) fill(prefix []byte, g *page) error {
	l.tidying.RLock()
	defer l.tidying.RUnlock()
	defer g.trim()
	return l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		for it.Rewind(); it.Valid(); {
			level := it.Item().Key()[lookupPrefixSize]
			ofLevel := append(slices.Clip(prefix), level)
			start := topics.FirstKey(g.after.DueAt >> level << level)
			for it.Seek(appendKey(ofLevel, start)); it.ValidForPrefix(ofLevel); it.Next() {
				row := it.Item()
				if comparePlaces(parseKey(row.Key()[len(ofLevel):]), g.through) > 0 {
					break
				} else if row.Version() < l.trust.since {
					continue
				}
				if err := readDueRow(row, g.read); err != nil {
					return err
				}
			}
			it.Seek(append(slices.Clip(prefix), level+1))
		}
		return nil
	})
}

// EachWaiting shows visit a partition's waiting messages, in the order in which
// consumers get them, until it returns false. It takes those after one place and
// through another. A place is a key whose DueAt is the entry's DeliverAt.
func (l *Lookups) EachWaiting(partition string, after, through topics.Key, visit func(place, key topics.Key) bool) error {
	prefix := l.prefix(partition, kindByDue)
	for most := fewestPlaces; ; most = min(4*most, mostPlaces) {
		g := &page{after: after, through: through, most: most}
		if err := l.fill(prefix, g); err != nil {
			return err
		}
		for _, s := range g.found {
			if key, waits, err := l.confirm(partition, s); err != nil || waits && !visit(s.Key, key) {
				return err
			}
		}
		if !g.more {
			return nil
		}
		after = g.through
	}
}

// confirm returns the key of a sighted message, if it waits at that place. One
// that may have been released, or moved, is looked up: its later sightings may be
// elsewhere, or have been missed or tidied away.
func (l *Lookups) confirm(partition string, s sighting) (_ topics.Key, waits bool, _ error) {
	if s.stage != uint8(Waiting) {
		return s.Key, false, nil
	}
	if s.Generation == 0 && s.DueAt > l.released.Load() {
		return s.Key, true, nil
	}
	e, err := l.Get(partition, s.ID, s.Item)
	return e.Key, e.Status == Waiting && e.DeliverAt() == s.DueAt, err
}
