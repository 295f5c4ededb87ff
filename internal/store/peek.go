package store

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"tarry/internal/message"
	"tarry/topics"
)

// Limit bounds what Peek returns. It returns one item at least.
type Limit struct{ Items, Bytes int }

// stored is a row that a search has come to.
type stored struct {
	row
	first   topics.Key
	deleted uint64 // a bit for each record
	item    *badger.Item
}

func (s *stored) left() int { return s.records - bits.OnesCount64(s.deleted) }

// search shows visit the rows that may have records from a key on, by their first
// keys, until it returns false.
func (q *Queue) search(l *line, from topics.Key, visit func(*stored) (bool, error)) error {
	l.mu.Lock() // so that a Put lands either before the search or after the new floor
	defer l.mu.Unlock()
	start := topics.FirstKey(from.DueAt / queueSlot * queueSlot)
	seek := l.key(kindRecords, later(start, l.floors[start]))
	if len(l.floors) > 8 { // of searches that will not come again
		clear(l.floors)
	}
	floor := never
	defer func() { l.floors[start] = floor }()
	return q.store.loaded.scan(seek[:prefixSize], newest, func(it *badger.Iterator) error {
		var s stored
		for it.Seek(seek); it.Valid(); it.Next() {
			key := it.Item().Key()
			s.row = row{key: key, serial: binary.BigEndian.Uint64(key[prefixSize+keySize:]), records: int(key[len(key)-1])}
			if !l.isLive(&s.row) {
				continue
			}
			s.first, s.deleted, s.item = parseKey(key[prefixSize:]), l.deleted[s.serial], it.Item()
			if floor == never {
				floor = s.first
			}
			if more, err := visit(&s); err != nil || !more {
				return err
			}
		}
		return nil
	})
}

// found is a record of a row. Its bytes are Badger's, until the next row is read.
type found struct {
	topics.Key
	bucket                  int64
	block                   uint32
	place                   uint8
	metadata, payload, note []byte
}

// each shows visit the row's records in a range that are not deleted, until it returns false.
func (s *stored) each(r topics.Range, visit func(*found) bool) error {
	return s.item.Value(func(value []byte) error {
		s.size = int64(len(value))
		p := parse(value)
		for f := (found{bucket: p.number()}); p.more(); f.place++ {
			f.block, f.Key = uint32(p.number()), p.near(s.first)
			f.metadata, f.payload, f.note = p.text(), p.text(), p.text()
			if p.err != nil || f.Compare(r.Through) > 0 {
				break
			}
			if s.deleted&(1<<f.place) == 0 && f.Compare(r.From) >= 0 && !visit(&f) {
				break
			}
		}
		return p.err
	})
}

// First returns the partition's first key from a key on, or false. After a fault it
// returns that key, so that Peek is called and tells of the fault.
func (q *Queue) First(partition string, from topics.Key) (first topics.Key, ok bool) {
	first = never
	err := q.search(q.line(partition), from, func(s *stored) (bool, error) {
		switch {
		case s.first.Compare(first) > 0:
			return false, nil
		case s.deleted&1 == 0 && s.first.Compare(from) >= 0:
			first = s.first
			return false, nil
		}
		return true, s.each(topics.Range{From: from, Through: first}, func(f *found) bool {
			first = f.Key
			return false
		})
	})
	if err != nil {
		return from, true
	}
	return first, first != never
}

// Count returns how many of the partition's records are due by a time, up to most.
func (q *Queue) Count(partition string, dueAt int64, most int) (n int) {
	// After a fault it has counted too few.
	_ = q.search(q.line(partition), topics.Key{}, func(s *stored) (more bool, err error) {
		switch {
		case s.first.DueAt > dueAt:
			return false, nil
		case s.first.DueAt/queueSlot < dueAt/queueSlot:
			n += s.left()
		default:
			err = s.each(topics.Range{Through: topics.LastKey(dueAt)}, func(*found) bool { n++; return true })
		}
		return n < most, err
	})
	return min(n, most)
}

// Crowded reports whether more than most of the partition's records are due within
// any one span of milliseconds, up to a time. It counts by the row, and so roughly.
func (q *Queue) Crowded(partition string, dueAt, span int64, most int) (yes bool) {
	type tally struct {
		dueAt int64
		n     int
	}
	var window []tally
	var sum int
	// After a fault it has counted too few.
	_ = q.search(q.line(partition), topics.Key{}, func(s *stored) (bool, error) {
		if s.first.DueAt > dueAt {
			return false, nil
		}
		for len(window) > 0 && window[0].dueAt <= s.first.DueAt-span {
			window, sum = window[1:], sum-window[0].n
		}
		window, sum = append(window, tally{s.first.DueAt, s.left()}), sum+s.left()
		yes = sum > most
		return !yes, nil
	})
	return yes
}

// choice is the first items of a range, as far as the rows have been read.
type choice struct {
	topics.Range // which narrows as there come to be too many
	limit        Limit
	items        []*Item
	size         int
	more         bool
}

func (c *choice) add(it *Item) {
	c.items, c.size = append(c.items, it), c.size+it.Size()
	if len(c.items)/3 > c.limit.Items/2 || c.size/3 > c.limit.Bytes/2 {
		c.trim()
	}
}

// trim puts the items in order, and drops those beyond the limit.
func (c *choice) trim() {
	slices.SortFunc(c.items, func(a, b *Item) int { return a.Compare(b.Key) })
	c.size = 0
	for n, it := range c.items {
		if n > 0 && (n >= c.limit.Items || c.size >= c.limit.Bytes) {
			c.items, c.Through, c.more = c.items[:n], c.items[n-1].Key, true
			return
		}
		c.size += it.Size()
	}
}

// Peek returns, in order, the partition's records in a range that came in the
// first so many blocks of their bucket. more means that limit cut it short.
func (q *Queue) Peek(partition string, r topics.Range, blocks map[string]uint32, limit Limit) (items []Item, more bool, _ error) {
	l, c := q.line(partition), &choice{Range: r, limit: limit}
	var memory arena
	var spare []Item
	var cancels bool
	err := q.search(l, r.From, func(s *stored) (bool, error) {
		if s.first.Compare(c.Through) > 0 {
			return false, nil
		}
		cancels = l.tombstones > 0
		var kept *row
		var bucket string
		return true, s.each(c.Range, func(f *found) bool {
			if kept == nil {
				kept, bucket = &row{memory.keep(s.key), s.serial, s.size, s.records}, q.bucket(f.bucket)
			}
			if f.block >= blocks[bucket] || f.Compare(c.Through) > 0 {
				return true
			}
			if len(spare) == 0 {
				spare = make([]Item, min(rowRecords, 4+len(c.items)))
			}
			record := topics.Record{Topic: partition, Key: f.Key, Metadata: memory.keep(f.metadata), Payload: memory.keep(f.payload)}
			if len(f.note) > 0 {
				record.Note = memory.keep(f.note)
			}
			spare[0] = Item{Record: record, Bucket: bucket, Block: f.block, row: kept, place: f.place}
			c.add(&spare[0])
			spare = spare[1:]
			return true
		})
	})
	c.trim()
	items = slices.Grow(items, len(c.items))
	for _, it := range c.items {
		if cancels && err == nil {
			err = q.findTombstone(l, it)
		}
		items = append(items, *it)
	}
	return items, c.more, err
}

func (q *Queue) findTombstone(l *line, it *Item) error {
	value, err := q.store.loaded.get(l.key(kindTombstone, it.Key))
	if value == nil || err != nil {
		return err
	}
	p := parse(value)
	it.CancelledIn, it.Superseded = q.bucket(p.number()), p.number() == 1
	it.Change = message.DecodeChange(p.text())
	return q.store.fatal(p.err)
}
