package message

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"tarry/internal/parse"
	"tarry/internal/wire"
)

// PropertyTTL holds a message's own time to live.
const PropertyTTL = "expiration"

const (
	// propertyRealTopic is added by the official clients, on retry and dead-letter topics.
	propertyRealTopic = "REAL_TOPIC"

	maxValueSize = 64
	// lastMilli keeps a forged time from overflowing into the past.
	lastMilli = 1 << 53
)

// Expiry is what the settings say of expiry on one topic.
type Expiry struct {
	TTL        time.Duration // the default and the ceiling; 0 for none
	DeadLetter string        // a topic's full name; "" discards
}

// Expiries are by the full name of a whole topic. Other topics have the zero Rule,
// under which a message's own time to live still counts.
type Expiries map[string]Expiry

// At returns when one message expires, or the zero time for never. It is
// expired from that instant on. An error says that its own time to live is
// malformed, and comes with the time that the rule alone gives.
//
// A batch's metadata does not speak for its messages, so only the rule counts
// for a batch that has not been split.
func (r Expiry) At(metadata []byte) (expiresAt time.Time, err error) {
	head, _ := wire.Inspect(metadata)
	var value []byte
	var has bool
	if !head.Batch {
		value, has = OwnTTL(head, func(key string) ([]byte, bool) { return wire.FindProperty(metadata, key) })
	}
	if !has && r.TTL == 0 {
		return time.Time{}, nil
	}
	return r.From(ExpiryStart(metadata), value, has)
}

// OwnTTL returns a message's own time to live, given its entry's head and its
// properties. One that a client has moved to a dead-letter topic has none, since
// it is there to be looked at later. Such a one names the topic that it came from,
// and unlike one on a retry topic it is not delayed.
func OwnTTL(head wire.Head, property func(key string) ([]byte, bool)) (value []byte, has bool) {
	value, has = property(PropertyTTL)
	if !has || head.DeliverAt > 0 {
		return value, has
	}
	_, moved := property(propertyRealTopic)
	return value, !moved
}

// From is At for a message that is known by its entry's Start and, if it has
// one, the value of its Property.
func (r Expiry) From(start time.Time, value []byte, has bool) (expiresAt time.Time, err error) {
	if start.IsZero() {
		return time.Time{}, nil
	}
	ttl := r.TTL
	if has {
		var own time.Duration
		own, err = parseTTL(value)
		if err == nil && (ttl == 0 || own < ttl) {
			ttl = own
		}
	}
	if ttl == 0 {
		return time.Time{}, err
	}
	return start.Add(ttl), err
}

// ExpiryStart returns when the time to live of an entry's messages begins: at the due
// time, or at the original's publish time if that is later. It is zero for an
// entry that cannot expire: a dead letter, a chunk, or one with no such time.
func ExpiryStart(metadata []byte) time.Time {
	head, err := wire.Inspect(metadata)
	if err != nil || head.Chunk || bytes.HasPrefix(head.Producer, []byte(LetterPrefix)) {
		return time.Time{}
	}
	if bytes.HasPrefix(head.Producer, []byte("tarry-")) { // a copy, routed or not
		text, _ := wire.FindProperty(metadata, PropertyPublishTime)
		if original, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			head.PublishTime = original
		}
	}
	return startAt(max(head.PublishTime, head.DeliverAt))
}

func startAt(start int64) time.Time {
	if start <= 0 || start > lastMilli {
		return time.Time{}
	}
	return time.UnixMilli(start)
}

// parseTTL reads milliseconds or a duration.
func parseTTL(value []byte) (ttl time.Duration, err error) {
	if len(value) > maxValueSize {
		return 0, fmt.Errorf("%s: %d bytes is too long for a time to live", PropertyTTL, len(value))
	}
	text := strings.TrimSpace(string(value))
	if millis, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && !math.IsInf(millis, 0) && !math.IsNaN(millis) {
		const longest = math.MaxInt64 / 2
		ttl = time.Duration(max(-1, min(millis*float64(time.Millisecond), longest)))
	} else {
		ttl, err = parse.Duration(text)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", PropertyTTL, err)
	case ttl < 0:
		return 0, fmt.Errorf("%s: %q is negative", PropertyTTL, text)
	case ttl == 0:
		return 0, errors.New(PropertyTTL + ": 0 could mean at once or never; write 1, or leave it out")
	}
	return ttl, nil
}
