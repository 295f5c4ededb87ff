package api

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"tarry/internal/control"
	"tarry/internal/schedule"
)

// setSchedule files the new one before it deletes any on another partition, so that a
// fault between the two loses no firing. Asking again finishes the move.
func (c *call) setSchedule(ctx context.Context) (set Schedule, _ error) {
	var r ScheduleRequest
	if err := c.body(&r); err != nil {
		return set, err
	}
	draft, err := r.draft()
	if err != nil {
		return set, err
	}
	rule, err := r.Rule(c.Now())
	if err == nil {
		rule.Name, err = schedule.Name(r.Name)
	}
	if err != nil {
		return set, refuse(codeInvalid, "%v", err)
	}
	t, err := c.target(ctx, r.Topic)
	if err = cmp.Or(err, t.absent); err != nil {
		return set, err
	}
	if !c.forwarded {
		found, err := c.holders(ctx, rule.Name)
		if err != nil {
			return set, err
		}
		r.Was = nil
		if len(found) > 0 {
			r.Was = &found[0]
		}
	}
	r.Topic = t.pick(cmp.Or(r.Key, rule.Name))
	if r.Was != nil && r.Was.Topic == r.Topic { // where the owner knows better
		r.Was = nil
	}
	set, err = atOwner(ctx, c, r.Topic, func(owned control.Partitions) (Schedule, error) {
		filed, err := owned.SetSchedule(ctx, r.Topic, rule, draft, r.Was.progress())
		return scheduleOf(filed), err
	}, func(ctx context.Context, owner Client) (Schedule, error) { return owner.SetSchedule(ctx, r) })
	if err == nil && !c.forwarded {
		_, err = c.settle(ctx, rule.Name)
	}
	c.audit("set schedule", t.name, err, zap.String("name", rule.Name))
	return set, err
}

// settle deletes the schedules of a name that do not count, and returns the one that does, or nil.
func (c *call) settle(ctx context.Context, name string) (*Schedule, error) {
	found, err := c.holders(ctx, name)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	for _, old := range slices.Backward(found[1:]) {
		if _, err := c.changeOn(ctx, Delete, scheduleName{name, old.Topic, old.SetAt}); err != nil && !errors.Is(err, control.ErrNoSchedule) {
			return nil, err
		}
	}
	return &found[0], nil
}

// changeSchedule returns the operation that makes a change by a schedule's name.
func changeSchedule(change string) operation[Schedule] {
	return func(c *call, ctx context.Context) (changed Schedule, err error) {
		var r scheduleName
		if err := c.body(&r); err != nil {
			return changed, err
		}
		r, err = c.locateSchedule(ctx, r)
		if err != nil {
			return changed, err
		}
		changed, err = c.changeOn(ctx, change, r)
		if errors.Is(err, control.ErrNoSchedule) {
			return changed, noSchedule(r.Name)
		}
		c.audit(change+" schedule", r.Topic, err, zap.String("name", r.Name))
		return changed, err
	}
}

func (c *call) locateSchedule(ctx context.Context, r scheduleName) (_ scheduleName, err error) {
	r.Name, err = schedule.Name(r.Name)
	if err != nil {
		return r, refuse(codeInvalid, "%v", err)
	}
	if c.forwarded {
		t, err := c.target(ctx, r.Topic)
		return scheduleName{r.Name, t.name, r.SetAt}, err
	}
	found, err := c.settle(ctx, r.Name)
	if err != nil || found == nil {
		return r, cmp.Or(err, noSchedule(r.Name))
	}
	return scheduleName{r.Name, found.Topic, found.SetAt}, nil
}

func (c *call) changeOn(ctx context.Context, change string, r scheduleName) (Schedule, error) {
	return atOwner(ctx, c, r.Topic, func(owned control.Partitions) (Schedule, error) {
		if change == Delete {
			was, err := owned.DeleteSchedule(ctx, r.Topic, r.Name, r.SetAt.UnixMilli())
			return scheduleOf(was), err
		}
		now, err := owned.PauseSchedule(ctx, r.Topic, r.Name, change == Pause)
		return scheduleOf(now), err
	}, func(ctx context.Context, owner Client) (Schedule, error) {
		return post[Schedule](ctx, owner, "/v1/schedule/"+change, r)
	})
}
