// Package expiry says when a message expires, and writes dead letters.
//
// A message never expires through a value that cannot be read, and a dead
// letter never expires at all. A caller makes a [Letter], has a [Writer] write
// it, and only then lets go of the message.
package expiry

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"tarry/internal/copies"
	"tarry/internal/typed"
	"tarry/internal/wire"
)

// Property holds a message's own time to live.
const Property = "expiration"

const (
	maxValueSize = 64
	// lastMilli keeps a forged time from overflowing into the past.
	lastMilli = 1 << 53
)

// Rule is what the settings say of expiry on one topic.
type Rule struct {
	TTL        time.Duration // the default and the ceiling; 0 for none
	DeadLetter string        // a topic's full name; "" discards
}

// Rules are by the full name of a whole topic. Other topics have the zero Rule,
// under which a message's own time to live still counts.
type Rules map[string]Rule

// At returns when one message expires, or the zero time for never. It is
// expired from that instant on. An error says that its own time to live is
// malformed, and comes with the time that the rule alone gives.
//
// A batch's metadata does not speak for its messages, so only the rule counts
// for a batch that has not been split.
func (r Rule) At(metadata []byte) (expiresAt time.Time, err error) {
	head, _ := wire.Inspect(metadata)
	var value []byte
	var has bool
	if !head.Batch {
		value, has = wire.FindProperty(metadata, Property)
	}
	if !has && r.TTL == 0 {
		return time.Time{}, nil
	}
	return r.From(Start(metadata), value, has)
}

// From is At for a message that is known by its entry's Start and, if it has
// one, the value of its Property.
func (r Rule) From(start time.Time, value []byte, has bool) (expiresAt time.Time, err error) {
	if start.IsZero() {
		return time.Time{}, nil
	}
	ttl := r.TTL
	if has {
		var own time.Duration
		if own, err = parse(value); err == nil && (ttl == 0 || own < ttl) {
			ttl = own
		}
	}
	if ttl == 0 {
		return time.Time{}, err
	}
	return start.Add(ttl), err
}

// Start returns when the time to live of an entry's messages begins: at the due
// time, or at the original's publish time if that is later. It is zero for an
// entry that cannot expire: a dead letter, a chunk, or one with no such time.
func Start(metadata []byte) time.Time {
	head, err := wire.Inspect(metadata)
	if err != nil || head.Chunk || bytes.HasPrefix(head.Producer, []byte(producerPrefix)) {
		return time.Time{}
	}
	if bytes.HasPrefix(head.Producer, []byte("tarry-")) { // a copy, routed or not
		text, _ := wire.FindProperty(metadata, copies.PropertyPublishTime)
		if original, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			head.PublishTime = original
		}
	}
	start := max(head.PublishTime, head.DeliverAt)
	if start <= 0 || start > lastMilli {
		return time.Time{}
	}
	return time.UnixMilli(start)
}

// parse reads milliseconds or a duration.
func parse(value []byte) (ttl time.Duration, err error) {
	if len(value) > maxValueSize {
		return 0, fmt.Errorf("%s: %d bytes is too long for a time to live", Property, len(value))
	}
	text := strings.TrimSpace(string(value))
	if millis, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && !math.IsInf(millis, 0) && !math.IsNaN(millis) {
		const longest = math.MaxInt64 / 2
		ttl = time.Duration(max(-1, min(millis*float64(time.Millisecond), longest)))
	} else if ttl, err = typed.Duration(text); err != nil {
		return 0, fmt.Errorf("%s: %w", Property, err)
	}
	switch {
	case ttl < 0:
		return 0, fmt.Errorf("%s: %q is negative", Property, text)
	case ttl == 0:
		return 0, errors.New(Property + ": 0 could mean at once or never; write 1, or leave it out")
	}
	return ttl, nil
}
