package control

import (
	"cmp"
	"context"

	"tarry/internal/message"
	"tarry/internal/schedule"
	"tarry/internal/store"
	"tarry/internal/wire"
)

// A schedule is its next firing: one record in the wheel, whose note is the rule. The
// burst that writes it files the next in the same commit.

// Schedule is one, as a partition holds it.
type Schedule struct {
	Partition string
	Rule      schedule.Rule
	// Next is its next firing, unless it is paused.
	Next       Place
	Key        string
	Properties map[string]string
}

// ScheduleQuery asks for the schedules of a Name or, with none, for up to Limit names after one.
type ScheduleQuery struct {
	Name, After string
	Limit       int
	Wanted      func(partition string) bool
}

func scheduleOf(partition string, e store.Entry) (Schedule, error) {
	rule, err := schedule.Decode(e.Rule)
	found := Schedule{Partition: partition, Rule: rule, Next: placeOf(e), Properties: message.Properties(e.Metadata)}
	found.Key, _ = wire.Key(e.Metadata)
	delete(found.Properties, message.PropertySchedule)
	delete(found.Properties, message.PropertyDue)
	return found, err
}

// isParked reports whether an entry is only what keeps a paused schedule in the wheel.
func isParked(e store.Entry) bool {
	if e.Rule == nil {
		return false
	}
	rule, _ := schedule.Decode(e.Rule)
	return rule.Paused
}

// Schedules returns the shard's, by name, and whether there are more. It fails with
// ErrRebuilding rather than omit any.
func (s *Shard) Schedules(ctx context.Context, q ScheduleQuery) (found []Schedule, more bool, err error) {
	if !s.Index.HasInbox() {
		return nil, false, nil
	}
	if err := soon(ctx, s.rebuilt); err != nil {
		return nil, false, err
	}
	if q.Name != "" {
		found, err = s.named(q.Name, q.Wanted)
	} else {
		found, more, err = s.page(q)
	}
	s.failIfFatal(err)
	if s.life.Err() != nil {
		return nil, false, ErrNotOwner
	}
	return found, more, err
}

func (s *Shard) page(q ScheduleQuery) (found []Schedule, more bool, failed error) {
	names, size := 0, 0
	err := s.Lookups.EachName(q.After, q.Wanted, func(name string) bool {
		var some []Schedule
		some, failed = s.named(name, q.Wanted)
		if len(some) == 0 {
			return failed == nil
		}
		more = names == q.Limit || size > PageBytes
		if !more {
			found, names, size = append(found, some...), names+1, size+len(some[0].Key)
			for key, value := range some[0].Properties {
				size += len(key) + len(value)
			}
		}
		return !more
	})
	return found, more, cmp.Or(err, failed)
}

// named returns one for each wanted partition that has a schedule of a name.
func (s *Shard) named(name string, wanted func(partition string) bool) (found []Schedule, _ error) {
	firings, err := s.Lookups.Firings(name)
	for i, f := range firings {
		// The look-ups have the next firing a moment before the last is over. Either will do.
		if twice := i+1 < len(firings) && firings[i+1].Partition == f.Partition; twice || !wanted(f.Partition) {
			continue
		}
		one, err := scheduleOf(f.Partition, f.Entry)
		if err != nil {
			return nil, err
		}
		found = append(found, one)
	}
	return found, err
}

// firing returns the entry of a schedule's next firing on a partition. Its Status is 0 if there is none.
func (s *Shard) firing(partition, name string) (e store.Entry, _ error) {
	firings, err := s.Lookups.Firings(name)
	for _, f := range firings {
		if f.Partition == partition {
			e = f.Entry
		}
	}
	return e, err
}
