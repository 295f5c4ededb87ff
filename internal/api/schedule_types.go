package api

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"tarry/internal/control"
	"tarry/internal/schedule"
	"tarry/wheel"
)

// ScheduleRequest makes a schedule, or changes the one of its name.
type ScheduleRequest struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
	schedule.Input
	Content
	// Was is what an instance that passes the request on has found under the name.
	Was *Schedule `json:"was,omitempty"`
}

// scheduleName names a schedule. An instance that passes it on adds where that is, and when it was set.
type scheduleName struct {
	Name  string    `json:"name"`
	Topic string    `json:"topic,omitempty"`
	SetAt time.Time `json:"set,omitzero"`
}

// Schedule is one, and how far it has come.
type Schedule struct {
	Name  string `json:"name"`
	Topic string `json:"topic"` // the partition
	Cron  string `json:"cron,omitempty"`
	Zone  string `json:"zone,omitempty"`
	// An interval counts from Anchor.
	Every  string          `json:"every,omitempty"`
	Anchor time.Time       `json:"anchor,omitzero"`
	Start  time.Time       `json:"start,omitzero"`
	End    time.Time       `json:"end,omitzero"`
	Count  int64           `json:"count,omitempty"`
	Missed schedule.Missed `json:"missed"`

	Key        string            `json:"key,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`

	Paused bool `json:"paused"`
	// Its next firing, unless it is paused.
	NextAt time.Time `json:"next,omitzero"`
	NextID string    `json:"next_id,omitempty"`
	Fired  int64     `json:"fired"`
	LastAt time.Time `json:"last,omitzero"`
	SetAt  time.Time `json:"set"`
}

// Schedules is part of a listing by name. Next asks for the page after it, if there is one.
type Schedules struct {
	Schedules []Schedule `json:"schedules"`
	Next      string     `json:"next,omitempty"`
	// Hidden tells an instance that the name is in use on a topic that the token does not reach.
	Hidden bool `json:"hidden,omitempty"`
}

func scheduleOf(found control.Schedule) Schedule {
	r := found.Rule
	s := Schedule{
		Name: r.Name, Topic: found.Partition, Cron: r.Cron, Zone: r.Zone, Anchor: control.TimeOf(r.Anchor),
		Start: control.TimeOf(r.Start), End: control.TimeOf(r.End), Count: r.Count, Missed: r.Missed, Key: found.Key, Properties: found.Properties,
		Paused: r.Paused, Fired: r.Fired, LastAt: control.TimeOf(r.LastAt), SetAt: control.TimeOf(r.SetAt),
	}
	if r.Every > 0 {
		s.Every = wheel.Width(time.Duration(r.Every) * time.Millisecond)
	}
	if !r.Paused {
		s.NextAt, s.NextID = found.Next.DueAt, idOn(found.Partition, control.Ref{ID: found.Next.ID, Batch: -1})
	}
	return s
}

// progress returns what a later setting of the name takes over, or nil for no schedule.
func (s *Schedule) progress() *control.Schedule {
	if s == nil {
		return nil
	}
	every, _ := time.ParseDuration(s.Every) // 0 for none
	millis := func(t time.Time) int64 { return max(0, t.UnixMilli()) }
	return &control.Schedule{Next: control.Place{DueAt: s.NextAt}, Rule: schedule.Rule{
		Every: every.Milliseconds(), Anchor: millis(s.Anchor), Paused: s.Paused, Fired: s.Fired, LastAt: millis(s.LastAt), SetAt: millis(s.SetAt),
	}}
}

// SetSchedule makes or changes a schedule.
func (c Client) SetSchedule(ctx context.Context, r ScheduleRequest) (Schedule, error) {
	return post[Schedule](ctx, c, "/v1/schedule/set", r)
}

// The changes that need only a schedule's name.
const (
	Pause  = "pause"
	Resume = "resume"
	Delete = "delete"
)

// ChangeSchedule makes one of those changes.
func (c Client) ChangeSchedule(ctx context.Context, change, name string) (Schedule, error) {
	return post[Schedule](ctx, c, "/v1/schedule/"+change, scheduleName{Name: name})
}

// Schedule returns the one of a name.
func (c Client) Schedule(ctx context.Context, name string) (Schedule, error) {
	return get[Schedule](ctx, c, "/v1/schedule", url.Values{"name": {name}})
}

// Schedules lists those of a topic or, with "", of all. page is "" or an earlier listing's Next.
func (c Client) Schedules(ctx context.Context, topic, page string, limit int) (Schedules, error) {
	return get[Schedules](ctx, c, "/v1/schedules", url.Values{"topic": {topic}, "page": {page}, "limit": {strconv.Itoa(limit)}})
}
