package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tarry/internal/loop"
	"tarry/internal/message"
	"tarry/internal/partition"
	"tarry/internal/schedule"
	"tarry/internal/store"
	"tarry/topics"
)

// A change of a schedule that is firing is tried again after firingPause, for up to firingTimeout.
const (
	firingPause   = 20 * time.Millisecond
	firingTimeout = 10 * time.Second
)

// ErrNoSchedule means that there is none of a name.
var ErrNoSchedule = errors.New("there is no such schedule")

var errFired = errors.New("the schedule is firing")

// edit puts one firing in the place of another. It is one caller's share of a commit.
type edit struct {
	name   string
	old    store.Entry    // whose Status is 0 for a new schedule
	next   *topics.Record // nil to delete it
	change message.Change
	// fired is set, by whoever has the Output lock, if old is no longer there to be changed.
	fired bool
}

// SetSchedule implements Partitions.
func (s *Shard) SetSchedule(ctx context.Context, name string, rule schedule.Rule, d message.Draft, was *Schedule) (Schedule, error) {
	return s.editSchedule(ctx, name, rule.Name, func(ctx context.Context, p *partition.Partition, old *Schedule, _ store.Entry) (*topics.Record, error) {
		now, rule := s.Cluster.Now(), rule
		after := now.UnixMilli()
		if old == nil {
			old = was
		}
		if old != nil {
			rule = rule.Following(old.Rule)
		}
		if old != nil && !old.Rule.Paused { // a firing that is due, and not yet written, is not lost
			after = min(after, old.Next.DueAt.UnixMilli()-1)
		}
		dueAt, err := rule.First(max(after, rule.LastAt))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		next := firingOf(p.Name, rule, d.Metadata("", now, dueAt), d.Payload, dueAt)
		return next, s.admit(ctx, p, *next)
	})
}

// PauseSchedule implements Partitions.
func (s *Shard) PauseSchedule(ctx context.Context, name, scheduleName string, paused bool) (Schedule, error) {
	return s.editSchedule(ctx, name, scheduleName, func(ctx context.Context, p *partition.Partition, old *Schedule, e store.Entry) (*topics.Record, error) {
		if old == nil {
			return nil, ErrNoSchedule
		} else if old.Rule.Paused == paused {
			return nil, errUnchanged
		}
		r, err := s.find(ctx, p, e)
		if errors.Is(err, topics.ErrNoRecord) {
			return nil, errFired
		} else if err != nil {
			return nil, err
		}
		rule := old.Rule
		rule.Paused = paused
		dueAt, err := rule.First(max(s.Cluster.Now().UnixMilli(), rule.LastAt))
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		return firingOf(p.Name, rule, r.Metadata, r.Payload, dueAt), nil
	})
}

// DeleteSchedule implements Partitions.
func (s *Shard) DeleteSchedule(ctx context.Context, name, scheduleName string, setBy int64) (Schedule, error) {
	return s.editSchedule(ctx, name, scheduleName, func(_ context.Context, _ *partition.Partition, old *Schedule, _ store.Entry) (*topics.Record, error) {
		if old == nil || old.Rule.SetAt > setBy {
			return nil, ErrNoSchedule
		}
		return nil, nil
	})
}

func firingOf(partition string, rule schedule.Rule, like, payload []byte, dueAt int64) *topics.Record {
	return &topics.Record{
		Topic: partition, Key: topics.Key{DueAt: dueAt}, Metadata: message.Firing(like, rule.Name, rule.Fired, dueAt), Payload: payload, Note: rule.Encode(),
	}
}

// planner returns the firing that is to take the place of a schedule's, or nil for none.
// old is nil if the partition has no such schedule.
type planner func(_ context.Context, _ *partition.Partition, old *Schedule, _ store.Entry) (*topics.Record, error)

var errUnchanged = errors.New("the schedule is so already")

// editSchedule returns the schedule as it is now, or as it was if it is deleted.
func (s *Shard) editSchedule(ctx context.Context, name, scheduleName string, plan planner) (Schedule, error) {
	return call(ctx, s, name, func(ctx context.Context, p *partition.Partition) (Schedule, error) {
		if err := soon(ctx, s.rebuilt); err != nil {
			return Schedule{}, err
		}
		for giveUpAt := time.Now().Add(firingTimeout); ; {
			edited, err := s.tryEdit(ctx, p, scheduleName, plan)
			if !errors.Is(err, errFired) || time.Now().After(giveUpAt) {
				return edited, err
			}
			if err := loop.Sleep(ctx, firingPause); err != nil {
				return Schedule{}, err
			}
		}
	})
}

func (s *Shard) tryEdit(ctx context.Context, p *partition.Partition, name string, plan planner) (_ Schedule, err error) {
	e := &edit{name: name, change: s.change(ctx)}
	e.old, err = s.firing(p.Name, name)
	var old *Schedule
	if err == nil && e.old.Status != 0 {
		old = new(Schedule)
		*old, err = scheduleOf(p.Name, e.old)
	}
	if err == nil {
		e.next, err = plan(ctx, p, old, e.old)
	}
	if errors.Is(err, errUnchanged) {
		return *old, nil
	}
	if err == nil && e.next != nil {
		e.next.ID, err = s.IDs.Any(ctx)
	}
	if err == nil {
		err = s.edits.Do(ctx, &p.Output, e, func(all []*edit) error { return s.commitEdits(p, all) })
	}
	switch {
	case err != nil:
		return Schedule{}, err
	case e.fired:
		return Schedule{}, errFired
	case e.next == nil:
		return *old, nil
	}
	return scheduleOf(p.Name, store.EntryOf(*e.next, topics.Hint{}))
}

// commitEdits needs the partition's Output lock. Each new firing comes before the
// tombstone of the old, so that the look-ups never lack both.
func (s *Shard) commitEdits(p *partition.Partition, all []*edit) error {
	var firings, tombstones []topics.Record
	inBurst, edited := s.inBurst(p), map[string]bool{}
	for _, e := range all {
		now, err := s.firing(p.Name, e.name)
		if err != nil {
			return err
		}
		e.fired = edited[e.name] || now.Key != e.old.Key || now.Status != 0 && inBurst(now.Key)
		if e.fired {
			continue
		}
		edited[e.name] = true
		if e.next != nil {
			firings = append(firings, *e.next)
		}
		if now.Status != 0 {
			tombstones = append(tombstones, topics.Record{Topic: p.Name, Key: now.Key, Tombstone: true, Metadata: now.Metadata, Payload: now.Rule, Note: e.change.Encode()})
		}
	}
	more := int64(len(firings) - len(tombstones))
	return s.fileWith(append(firings, tombstones...), func(records []topics.Record) (func(topics.Record) topics.Hint, error) {
		return s.Index.FileOwn(p.Name, records, more)
	})
}
