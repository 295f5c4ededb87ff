package topics

import (
	"maps"
	"slices"
)

// Lot is what one bucket holds of a partition.
type Lot struct {
	Name   string
	Bucket Bucket
	Holding
	Waiting int64 // records, less those cancelled
}

// Lots returns what the buckets hold of a partition, in no order.
func (x *Index) Lots(partition string) (lots []Lot) {
	x.view(func(s *State) {
		for name, h := range s.HoldingsOf(partition) {
			b, _ := s.Buckets.Get(name)
			lots = append(lots, Lot{name, b, h, h.waiting()})
		}
	})
	return lots
}

// Waiting returns how many of a partition's messages wait.
func (x *Index) Waiting(partition string) (n int64) {
	x.view(func(s *State) { n = s.Waiting(partition) })
	return n
}

// Holders returns the partitions of which any bucket holds something.
func (x *Index) Holders() (partitions []string) {
	x.view(func(s *State) { partitions = s.Holders() })
	return partitions
}

// Known returns the plan of each partition that has had a tap, or that the index Needs.
func (x *Index) Known() map[string]Plan {
	known := map[string]Plan{}
	x.view(func(s *State) {
		for _, partition := range slices.AppendSeq(s.needed(), maps.Keys(s.Taps.rows)) {
			known[partition], _ = s.Plans.Get(partition)
		}
	})
	return known
}

// Needs reports whether the index holds anything of a partition, or is at work on it.
func (x *Index) Needs(partition string) (yes bool) {
	x.view(func(s *State) { yes = s.needs(partition) })
	return yes
}

func (s *State) needs(partition string) bool {
	for range s.HoldingsOf(partition) {
		return true
	}
	plan, _ := s.Plans.Get(partition)
	_, open := s.Bursts.Get(partition)
	life, _ := s.Lives.Get(partition)
	return open || life.Inboxed || plan.Route != "" || plan.Draining || plan.Adoption != nil || s.HeldBucket(partition) != ""
}

// Needed returns the partitions that the index Needs.
func (x *Index) Needed() (partitions []string) {
	x.view(func(s *State) { partitions = s.needed() })
	return partitions
}

func (s *State) needed() []string {
	all := slices.AppendSeq(s.Holders(), maps.Keys(s.Plans.rows))
	all = slices.AppendSeq(all, maps.Keys(s.Bursts.rows))
	all = slices.AppendSeq(all, maps.Keys(s.Lives.rows))
	for _, b := range s.Buckets.All() {
		if b.HeldFor != "" {
			all = append(all, b.HeldFor)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(partition string) bool { return !s.needs(partition) })
}
