package topics

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// Table is a set of rows that remembers which have changed since the last commit.
type Table[V any] struct {
	rows    map[string]V
	changed map[string]*V // nil for a deleted row
}

// Get returns a row, or the zero row and false.
func (t *Table[V]) Get(key string) (V, bool) {
	v, ok := t.rows[key]
	return v, ok
}

// All yields the rows in no order.
func (t *Table[V]) All() iter.Seq2[string, V] { return maps.All(t.rows) }

// Set adds or replaces a row.
func (t *Table[V]) Set(key string, v V) { t.change(key, &v) }

// Update sets a row to what edit makes of it, or of the zero row.
func (t *Table[V]) Update(key string, edit func(*V)) {
	v := t.rows[key]
	edit(&v)
	t.Set(key, v)
}

// Delete removes a row.
func (t *Table[V]) Delete(key string) { t.change(key, nil) }

func (t *Table[V]) change(key string, v *V) {
	if t.changed == nil {
		t.changed = map[string]*V{}
	}
	t.changed[key] = v
	t.put(key, v)
}

func (t *Table[V]) put(key string, v *V) {
	if t.rows == nil {
		t.rows = map[string]V{}
	}
	if v == nil {
		delete(t.rows, key)
	} else {
		t.rows[key] = *v
	}
}

func (t *Table[V]) apply(changes map[string]*V) {
	for key, v := range changes {
		t.put(key, v)
	}
}

// take returns the changes and forgets them, or with whole returns every row.
func (t *Table[V]) take(whole bool) (changes map[string]*V) {
	if !whole {
		changes, t.changed = t.changed, nil
		return changes
	}
	changes = make(map[string]*V, len(t.rows))
	for key, v := range t.rows {
		changes[key] = &v
	}
	return changes
}

// State is all that a shard's journal says. An Index changes its own only
// through its named operations, each of which is one commit.
type State struct {
	Taps    Table[Tap]               // by partition
	Types   Table[map[string]string] // by partition: each subscription's last seen type
	Plans   Table[Plan]              // by partition
	Lives   Table[Life]              // by partition
	Bursts  Table[Burst]             // by partition
	Buckets Table[Bucket]            // by the topic's local name

	holdings map[string]*Table[Holding] // by bucket, then partition
	inbox    *inboxRow                  // a value, like any row
	epoch    uint64
	clock    int64 // the wheel's time in Unix milliseconds, which never goes back
	lineage  uint64
	released int64 // the latest due time that has been counted out in this lineage

	// written has the end of each bucket to which this owner has committed. It is not stored.
	written map[string]stop
}

// Holdings returns a bucket's holdings, by partition.
func (s *State) Holdings(bucket string) *Table[Holding] {
	t := s.holdings[bucket]
	if t == nil {
		t = new(Table[Holding])
		if _, exists := s.Buckets.Get(bucket); exists {
			s.keep(bucket, t)
		}
	}
	return t
}

func (s *State) keep(bucket string, t *Table[Holding]) {
	if s.holdings == nil {
		s.holdings = map[string]*Table[Holding]{}
	}
	s.holdings[bucket] = t
}

// HoldingsOf yields a partition's holdings that are not empty, by bucket.
func (s *State) HoldingsOf(partition string) iter.Seq2[string, Holding] {
	return func(yield func(string, Holding) bool) {
		for bucket, t := range s.holdings {
			if h := t.rows[partition]; !h.Empty() && !yield(bucket, h) {
				return
			}
		}
	}
}

// Waiting is how many of a partition's messages wait, less those cancelled.
func (s *State) Waiting(partition string) (n int64) {
	for _, h := range s.HoldingsOf(partition) {
		n += h.waiting()
	}
	return n
}

// Holders returns the partitions of which any bucket holds something.
func (s *State) Holders() []string {
	holders := map[string]bool{}
	for _, t := range s.holdings {
		for partition, h := range t.rows {
			if !h.Empty() {
				holders[partition] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(holders))
}

// Replan sets a partition's plan to what edit makes of it.
func (s *State) Replan(partition string, edit func(*Plan)) {
	s.Plans.Update(partition, edit)
	if plan, _ := s.Plans.Get(partition); plan == (Plan{}) {
		s.Plans.Delete(partition)
	}
}

// HeldBucket returns the name of the partition's held bucket that is not yet
// released, or "".
func (s *State) HeldBucket(partition string) string {
	for name, b := range s.Buckets.All() {
		if b.HeldFor == partition && !b.Released {
			return name
		}
	}
	return ""
}

// Remaining is how many records and tombstones a bucket still holds.
func (s *State) Remaining(bucket string) (n int64) {
	for _, h := range s.Holdings(bucket).All() {
		n += h.Records + h.Tombstones
	}
	return n
}

// Remove counts records out of a bucket, as they are filed elsewhere.
func (s *State) Remove(bucket string, records []Record) { s.count(bucket, records, -1) }

func (s *State) count(bucket string, records []Record, n int64) {
	table, counted := s.Holdings(bucket), map[string]*Holding{}
	for _, r := range records {
		h := counted[r.Topic]
		if h == nil {
			row, known := table.Get(r.Topic)
			h, counted[r.Topic] = &row, &row
			if !known {
				h.DueFrom = r.DueAt
			}
		}
		h.count(r, n)
		h.DueFrom = min(h.DueFrom, r.DueAt)
	}
	for partition, h := range counted {
		table.Set(partition, *h)
	}
}

func (s *State) now() time.Time { return time.UnixMilli(s.clock) }

func (s *State) dropBucket(name string) {
	s.Buckets.Delete(name)
	delete(s.holdings, name)
	delete(s.written, name)
}
