// Package schedule says when a repeating schedule fires.
//
// It guarantees that each due time comes once: a local time that a clock change skips
// comes at the jump, and one that it repeats comes the first time. It is pure.
package schedule

import (
	"encoding/json"
	"fmt"
	"time"

	"tarry/internal/envelope"
)

// Missed says which firings follow an outage, of those that fell due in it.
type Missed string

// The choices.
const (
	All  Missed = "all"
	Last Missed = "last"
	None Missed = "none"
)

// parkFor is how far off a paused schedule waits in the wheel, again and again.
const parkFor = 30 * 24 * time.Hour

// graceMillis is how long an outage may be without costing a firing under None.
const graceMillis = 1000

// Rule is a schedule, but for its message. It is stored with the next firing. Times
// are Unix milliseconds, and 0 for none.
type Rule struct {
	Name string `json:"name"`
	Cron string `json:"cron,omitempty"`
	Zone string `json:"zone,omitempty"`
	// With Every, it fires at that interval before and after Anchor.
	Every  int64 `json:"every,omitempty"`
	Anchor int64 `json:"anchor,omitempty"`
	// It fires from Start through End, and Count times at most.
	Start  int64  `json:"start,omitempty"`
	End    int64  `json:"end,omitempty"`
	Count  int64  `json:"count,omitempty"`
	Missed Missed `json:"missed"`

	Paused bool `json:"paused,omitempty"`
	// Fired counts its firings, the last of which was due at LastAt.
	Fired  int64 `json:"fired,omitempty"`
	LastAt int64 `json:"last,omitempty"`
	// SetAt is greater for each later setting of the name.
	SetAt int64 `json:"set"`
}

// Encode returns the rule as it is stored.
func (r Rule) Encode() []byte {
	text, _ := json.Marshal(r) // of plain fields
	return text
}

// Decode is the inverse of Encode.
func Decode(stored []byte) (r Rule, _ error) {
	if err := json.Unmarshal(stored, &r); err != nil {
		return r, fmt.Errorf("%w: a schedule: %w", envelope.ErrDamaged, err)
	}
	return r, nil
}

// Next returns the first firing after a time, or 0 if there is none. It fails only
// if this machine does not know the zone.
func (r Rule) Next(after int64) (next int64, _ error) {
	after = max(after, r.Start-1)
	switch {
	case r.Count > 0 && r.Fired >= r.Count:
		return 0, nil
	case r.Every > 0:
		next = after + r.Every - ((after-r.Anchor)%r.Every+r.Every)%r.Every
	default:
		c, err := calendarOf(r.Cron, r.Zone)
		at := time.Time{}
		if err == nil {
			at = c.next(time.UnixMilli(after))
		}
		if at.IsZero() {
			return 0, err
		}
		next = at.UnixMilli()
	}
	if r.End > 0 && next > r.End {
		return 0, nil
	}
	return next, nil
}

// Due returns when the record of the first firing after a time is due, or 0. That
// of a paused schedule only waits to be skipped.
func (r Rule) Due(after int64) (int64, error) {
	next, err := r.Next(after)
	if r.Paused && next != 0 {
		return after + parkFor.Milliseconds(), nil
	}
	return next, err
}

// Turn decides about a firing whose time has come. Those due before missedBefore
// fell in an outage. It returns whether to write it, and when the next is due, or 0.
func (r Rule) Turn(dueAt, missedBefore int64) (write bool, _ Rule, next int64, err error) {
	switch {
	case r.Paused:
		next, err = r.Due(max(dueAt, missedBefore))
		return false, r, next, err
	case dueAt < missedBefore-graceMillis && r.Missed == None:
		next, err = r.Next(missedBefore - graceMillis - 1)
		return false, r, next, err
	case dueAt < missedBefore && r.Missed == Last:
		next, err = r.lastBefore(dueAt, missedBefore)
		if err != nil || next != dueAt {
			return false, r, next, err
		}
	}
	r = r.After(dueAt)
	next, err = r.Next(dueAt)
	return true, r, next, err
}

// After returns the rule once it has fired for a due time.
func (r Rule) After(dueAt int64) Rule {
	r.Fired, r.LastAt = r.Fired+1, dueAt
	return r
}

// lastBefore returns the last firing from one on that is before a time. It looks
// back ever further, since a long outage may have millions.
func (r Rule) lastBefore(first, before int64) (int64, error) {
	for back := int64(1000); ; back *= 2 {
		from := max(first, before-back)
		last := from
		next, err := r.Next(last)
		for ; err == nil && next != 0 && next < before; next, err = r.Next(last) {
			last = next
		}
		if err != nil || last != from || from == first {
			return last, err
		}
	}
}

// Following returns the rule as it replaces an earlier one of its name. What has
// fired still counts, a pause stays, and an unchanged interval keeps its step.
func (r Rule) Following(was Rule) Rule {
	r.Paused, r.Fired, r.LastAt, r.SetAt = was.Paused, was.Fired, was.LastAt, max(r.SetAt, was.SetAt+1)
	if r.Every == was.Every && r.Start == 0 {
		r.Anchor = was.Anchor
	}
	return r
}
