// Package wheel decides in which bucket a record waits, and when a bucket's
// turn has come.
//
// It guarantees that a record is only ever placed in a bucket that is still
// open, that each cascade moves it to a finer level, and that it is in a ripe
// bucket of the finest level no later than lead before it is due.
//
// The package is pure: no clock, I/O or goroutine. Callers pass the wheel's
// time, and must never pass an earlier one than before. That makes "closed"
// permanent, whatever the wall clock does.
package wheel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Bucket is one span of absolute time on one level. Level 0 is the finest.
type Bucket struct {
	Level   int           `json:"level"`
	StartAt time.Time     `json:"start"` // UTC, so that buckets compare with ==
	Width   time.Duration `json:"width"`
}

// EndAt is the first instant after the bucket.
func (b Bucket) EndAt() time.Time { return b.StartAt.Add(b.Width) }

func (b Bucket) String() string {
	return b.StartAt.Format("20060102T150405Z") + "-" + Width(b.Width)
}

// Width prints a level as people write it: 1m, not 1m0s.
func Width(d time.Duration) string {
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// Wheel is a set of levels and a lead. It is immutable.
type Wheel struct {
	levels []time.Duration
	lead   time.Duration
	ahead  []time.Duration // by level: how long before its start a bucket is ripe
}

// New returns a wheel, or an error that names every level that is wrong.
func New(levels []time.Duration, lead time.Duration) (Wheel, error) {
	if len(levels) == 0 {
		return Wheel{}, errors.New("at least one level is needed")
	}
	var problems []error
	w := Wheel{levels: slices.Clone(levels), lead: lead}
	ahead := lead + levels[0]/4
	for i, width := range levels {
		switch {
		case width < time.Second || width%time.Second != 0:
			problems = append(problems, fmt.Errorf("%s is not a whole number of seconds, at least 1s", Width(width)))
		case i == 0 || levels[i-1] <= 0:
		case width <= levels[i-1]:
			problems = append(problems, fmt.Errorf("%s is not wider than the level before it (%s)", Width(width), Width(levels[i-1])))
		case width%levels[i-1] != 0:
			problems = append(problems, fmt.Errorf("%s is not a multiple of the level before it (%s)", Width(width), Width(levels[i-1])))
		}
		// Each level gets a quarter of its width to move down in.
		ahead += width / 4
		w.ahead = append(w.ahead, ahead)
	}
	return w, errors.Join(problems...)
}

// Levels returns the widths, finest first.
func (w Wheel) Levels() []time.Duration { return slices.Clone(w.levels) }

// Lead is how long before its due time a record is rewritten.
func (w Wheel) Lead() time.Duration { return w.lead }

func (w Wheel) bucket(level int, at time.Time) Bucket {
	seconds, width := at.Unix(), int64(w.levels[level]/time.Second)
	return Bucket{level, time.Unix(seconds-seconds%width, 0).UTC(), w.levels[level]}
}

// Place returns the coarsest open bucket that holds dueAt. A record that comes
// too late for its own goes to the first open bucket of level 0.
func (w Wheel) Place(dueAt, now time.Time) Bucket {
	for level := len(w.levels) - 1; level >= 0; level-- {
		if b := w.bucket(level, dueAt); !w.Closed(b, now) {
			return b
		}
	}
	return w.bucket(0, now.Add(w.lead))
}

// RipeAt is when loading (level 0) or cascading (above it) of b should begin.
func (w Wheel) RipeAt(b Bucket) time.Time { return b.StartAt.Add(-w.ahead[b.Level]) }

// Ripe reports whether b's turn has come.
func (w Wheel) Ripe(b Bucket, now time.Time) bool { return !now.Before(w.RipeAt(b)) }

// Closed reports whether Place has stopped naming b. A coarse bucket closes as
// it ripens. One of level 0 takes records while it is loaded, until all of its
// span is within the lead.
func (w Wheel) Closed(b Bucket, now time.Time) bool {
	if b.Level > 0 {
		return w.Ripe(b, now)
	}
	return !now.Add(w.lead).Before(b.EndAt())
}

// CascadeBy is when coarse bucket b should be empty. It leaves half of the time
// before the level below needs the records, to spare for outages.
func (w Wheel) CascadeBy(b Bucket) time.Time { return w.RipeAt(b).Add(b.Width / 8) }
