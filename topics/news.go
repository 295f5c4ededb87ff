package topics

import (
	"encoding/json"
	"maps"
	"math"
)

// bookmark is how far someone has read a shard's buckets. Outside this package it is JSON.
type bookmark struct {
	// Serial is that of an entry which the journal had by then.
	Serial  uint64          `json:"serial"`
	Buckets map[string]stop `json:"buckets"`
}

// stop is the position after a block, which was of an epoch.
type stop struct {
	Position
	Epoch uint64 `json:"epoch"`
}

func stopAfter(b Block) stop { return stop{Position{b.Number + 1, b.At}, b.Epoch} }

func (m bookmark) reach(bucket string, to stop) {
	if to.Blocks > m.Buckets[bucket].Blocks {
		m.Buckets[bucket] = to
	}
}

func (m bookmark) encode() []byte {
	text, _ := json.Marshal(m) // of plain fields
	return text
}

// carryOver returns a bookmark as of now, or an empty one and false unless it is
// of this history of the index. It is called with the journal's lock.
func (x *Index) carryOver(s *State, text []byte) (m bookmark, ok bool) {
	ok = json.Unmarshal(text, &m) == nil && m.Buckets != nil && m.Serial <= x.durable
	maps.DeleteFunc(m.Buckets, func(name string, at stop) bool {
		b, exists := s.Buckets.Get(name)
		ok = ok && (!exists || b.commits(Block{Epoch: at.Epoch, Number: at.Blocks - 1}))
		return !exists
	})
	if !ok {
		m.Buckets = map[string]stop{}
	}
	m.Serial = x.durable
	return m, ok
}

// Lineage tells this shard's journal from every other. It is new after an owner
// that did not keep it, and so did not keep what News needs either.
func (x *Index) Lineage() (lineage uint64) {
	x.view(func(s *State) { lineage = s.lineage })
	return lineage
}

// News returns what has been filed since a Bookmark. To the shard's owner it also
// gives all that is left of what is due by Released.
func (x *Index) News(since []byte) (*Contents, error) {
	c, owned := &Contents{x: x}, x.Owned()
	err := x.viewDurable(func(s *State) {
		var known bool
		c.mark, known = x.carryOver(s, since)
		c.released, c.all = s.released, !known
		for name, b := range s.Buckets.All() {
			seen, doubted := c.mark.Buckets[name], owned && s.dueFrom(name) <= s.released
			if s.Remaining(name) == 0 || !doubted && seen.Blocks >= b.Blocks() {
				continue
			}
			one := c.add(s, name)
			one.seen = seen.Blocks
			if !doubted && seen.Blocks > one.read.Blocks {
				one.read = seen.Position
			}
		}
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	c.sort()
	return c, nil
}

// dueFrom is a time before which nothing that a bucket holds is due.
func (s *State) dueFrom(bucket string) int64 {
	var from int64 = math.MaxInt64
	for _, h := range s.Holdings(bucket).All() {
		if !h.Empty() {
			from = min(from, h.DueFrom)
		}
	}
	return from
}

// IsAll reports whether News could make no use of its bookmark.
func (c *Contents) IsAll() bool { return c.all }

// Released is the latest due time of any record that had left its bucket for good, or to be held.
func (c *Contents) Released() int64 { return c.released }

// Bookmark covers what News was given, and what has been visited since.
func (c *Contents) Bookmark() []byte { return c.mark.encode() }

// Bookmark moves one on, over every block that this owner has committed.
func (x *Index) Bookmark(since []byte) ([]byte, error) {
	var m bookmark
	err := x.viewDurable(func(s *State) {
		m, _ = x.carryOver(s, since)
		for name, to := range s.written {
			m.reach(name, to)
		}
	})
	return m.encode(), err
}

// Floors returns, for each partition of which anything is held, a time before which
// none of it is due. released is as Contents gives it.
func (x *Index) Floors() (floors map[string]int64, released int64, _ error) {
	floors = map[string]int64{}
	err := x.viewDurable(func(s *State) {
		released = s.released
		for _, t := range s.holdings {
			for partition, h := range t.rows {
				if floor, known := floors[partition]; !h.Empty() && (!known || h.DueFrom < floor) {
					floors[partition] = h.DueFrom
				}
			}
		}
	})
	return floors, released, err
}
