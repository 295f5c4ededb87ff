package topics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"tarry/internal/cluster"
	"tarry/wheel"
)

// Bucket returns a bucket's row, if the journal names it.
func (x *Index) Bucket(name string) (b Bucket, exists bool) {
	x.view(func(s *State) { b, exists = s.Buckets.Get(name) })
	return b, exists
}

// Remaining returns how many records and tombstones a bucket still holds, and
// whether it will get no more.
func (x *Index) Remaining(name string) (n int64, closed bool) {
	x.view(func(s *State) {
		b, exists := s.Buckets.Get(name)
		n, closed = s.Remaining(name), !exists || x.closed(s, b)
	})
	return n, closed
}

// Holdings returns a bucket's holdings, by partition.
func (x *Index) Holdings(name string) (holdings map[string]Holding) {
	x.view(func(s *State) { holdings = maps.Collect(s.Holdings(name).All()) })
	return holdings
}

// Stock is a bucket, and how much of it waits: records, less those cancelled.
type Stock struct {
	Name    string
	Bucket  Bucket
	Ripe    bool
	Waiting map[string]int64 // by partition, for those of which it holds anything
}

// Stocks returns every bucket: the held ones, and then the rest by their start.
func (x *Index) Stocks() (stocks []Stock) {
	x.view(func(s *State) {
		for name, b := range s.Buckets.All() {
			stock := Stock{name, b, x.ripe(s, name, b), map[string]int64{}}
			for partition, h := range s.Holdings(name).All() {
				if !h.Empty() {
					stock.Waiting[partition] = h.waiting()
				}
			}
			stocks = append(stocks, stock)
		}
	})
	slices.SortFunc(stocks, func(a, b Stock) int {
		return cmp.Or(cmp.Compare(b.Bucket.HeldFor, a.Bucket.HeldFor), a.Bucket.Span.StartAt.Compare(b.Bucket.Span.StartAt), cmp.Compare(a.Name, b.Name))
	})
	settle(stocks)
	return stocks
}

// settle takes the tombstones that are not in their record's bucket off the first
// buckets that have records of the partition, so that no count is below zero.
func settle(stocks []Stock) {
	owed := map[string]int64{}
	for _, stock := range stocks {
		for partition, n := range stock.Waiting {
			owed[partition] += max(0, -n)
		}
	}
	for _, stock := range stocks {
		for partition, n := range stock.Waiting {
			paid := min(max(0, n), owed[partition])
			stock.Waiting[partition] = max(0, n) - paid
			owed[partition] -= paid
		}
	}
}

// FileCascaded refiles records of a coarse or held bucket, and in the same commit
// counts them out of it and moves its position. Those that are dropped are only counted out.
func (x *Index) FileCascaded(bucket string, to Position, records []Record, dropped ...Record) error {
	_, err := x.file(Filing{Records: records, With: func(s *State) {
		s.cascade(bucket, to, records)
		s.Remove(bucket, dropped)
	}})
	return err
}

// TrimCascaded lets the broker drop the blocks of a bucket that have been refiled,
// unless someone is reading it.
func (x *Index) TrimCascaded(ctx context.Context, bucket string) error {
	var refiled Position
	err := x.viewDurable(func(s *State) {
		if b, _ := s.Buckets.Get(bucket); x.pinned[bucket] == 0 {
			refiled = b.Cascaded
		}
	})
	if err != nil || refiled.Blocks == 0 {
		return err
	}
	return cluster.Trim(ctx, x.cluster, x.layout.topic(bucket), keeper, refiled.At)
}

func (s *State) cascade(bucket string, to Position, records []Record) {
	s.Remove(bucket, records)
	s.Buckets.Update(bucket, func(b *Bucket) { b.Cascaded = to })
}

// FileChanges files tombstones, and the next generations that go with them, in one commit.
func (x *Index) FileChanges(records []Record) (func(Record) Hint, error) {
	return x.file(Filing{Records: records})
}

// ripe reports whether it is b's turn to be loaded or cascaded.
func (x *Index) ripe(s *State, name string, b Bucket) bool {
	if b.HeldFor != "" {
		return b.Released
	}
	if b.Loads() {
		return !s.now().Before(x.loadAt(s, name, b))
	}
	return x.Wheel().Ripe(b.Span, s.now())
}

func (x *Index) loadAt(s *State, name string, b Bucket) time.Time {
	return x.Wheel().RipeAt(s.dueSpan(name, b)).Add(-x.early)
}

// dueSpan is b's span, moved to its first record. What came too late for its own
// bucket, under a longer lead, is due before this one.
func (s *State) dueSpan(name string, b Bucket) wheel.Bucket {
	span := b.Span
	for _, h := range s.Holdings(name).All() {
		if dueFrom := time.UnixMilli(h.DueFrom); b.Loads() && !h.Empty() && dueFrom.Before(span.StartAt) {
			span.StartAt = dueFrom
		}
	}
	return span
}

// closed reports whether b will get no more blocks.
func (x *Index) closed(s *State, b Bucket) bool {
	if b.HeldFor != "" {
		return b.Released
	}
	return x.Wheel().Closed(b.Span, s.now())
}
