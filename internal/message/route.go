package message

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"tarry/internal/parse"
	"tarry/internal/wire"
)

const (
	// PropertyDelay is a message's own delay, from its publish time.
	PropertyDelay = "x-delay"
	// ReasonMalformed is the reason of a dead letter whose delay could not be read.
	ReasonMalformed = "malformed-x-delay"
	// MaxDelay is how far off a message may be due, on a route or not.
	MaxDelay = 3653 * 24 * time.Hour // ten years

	routePrefix = "tarry-route-"
)

// Route sends what is published on one topic to another, later.
type Route struct {
	To         string // a whole topic's full name, persistent or not
	Delay      time.Duration
	DeadLetter string // "" for none
}

// Routes are by the full name of the whole topic that they start from.
type Routes map[string]Route

// RouteProducer is the name under which a source partition's copies are written.
// The gateway does not take them for copies: their original is on another topic.
func RouteProducer(source string) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(source))
	return fmt.Sprintf("%s%016x", routePrefix, h.Sum64())
}

// IsRouted reports whether a producer's name is a route's.
func IsRouted(producer []byte) bool { return bytes.HasPrefix(producer, []byte(routePrefix)) }

func isDelay(f wire.Field) (value []byte, is bool) {
	if f.Number != wire.FieldProperty {
		return nil, false
	}
	key, value := wire.Property(f.Bytes)
	return value, bytes.EqualFold(bytes.TrimSpace(key), []byte(PropertyDelay))
}

// DueAt returns when a message is due, in Unix milliseconds. If its delay is
// malformed it is due at once, and the error says why.
func (r Route) DueAt(metadata []byte, now time.Time) (int64, error) {
	head, _ := wire.Inspect(metadata)
	var value []byte
	var has bool
	for f := range wire.SoundFields(metadata) {
		if v, is := isDelay(f); is {
			value, has = v, true
		}
	}
	delay := r.Delay
	switch {
	case has:
		var err error
		delay, err = parseDelay(value)
		if err != nil {
			return now.UnixMilli(), err
		}
	// On a chain of routes, the due time that a copy carries was the last hop's.
	case head.DeliverAt > 0 && !IsRouted(head.Producer):
		return head.DeliverAt, nil
	}
	if head.PublishTime <= 0 {
		head.PublishTime = now.UnixMilli()
	}
	if delay == 0 { // even if the producer's clock is ahead
		return min(head.PublishTime, now.UnixMilli()), nil
	}
	return min(head.PublishTime, math.MaxInt64/2) + (delay + time.Millisecond - 1).Milliseconds(), nil
}

// parseDelay reads milliseconds or a duration. As in RabbitMQ, less than none is none.
func parseDelay(value []byte) (delay time.Duration, err error) {
	if len(value) > maxValueSize {
		return 0, fmt.Errorf("%s: %d bytes is too long for a delay", PropertyDelay, len(value))
	}
	text := strings.TrimSpace(string(value))
	if millis, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && !math.IsNaN(millis) {
		delay = time.Duration(max(0, min(millis*float64(time.Millisecond), float64(2*MaxDelay))))
	} else {
		delay, err = parse.Duration(text)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", PropertyDelay, err)
	}
	if delay > MaxDelay {
		return 0, fmt.Errorf("%s: %q is over ten years", PropertyDelay, text)
	}
	return max(0, delay), nil
}

// WithDueAt returns metadata with another due time.
func WithDueAt(metadata []byte, dueAt int64) []byte {
	out := make([]byte, 0, len(metadata)+12)
	for f := range wire.SoundFields(metadata) {
		if f.Number != wire.FieldDeliverAt {
			out = append(out, f.Raw...)
		}
	}
	return wire.AppendInt(out, wire.FieldDeliverAt, uint64(dueAt))
}

// RoutedCopy returns the metadata of a routed copy. schemaVersion is the destination's
// number for the message's schema.
func RoutedCopy(metadata []byte, source string, schemaVersion []byte, s Stamp) ([]byte, error) {
	kept := make([]byte, 0, len(metadata)+len(source)+32)
	for f := range wire.SoundFields(metadata) {
		_, drop := isDelay(f)
		if f.Number == wire.FieldProperty && !drop {
			key, _ := wire.Property(f.Bytes)
			drop = string(key) == PropertyOrigin
		}
		if !drop && f.Number != wire.FieldSchemaVersion && f.Number != wire.FieldReplicatedFrom {
			kept = append(kept, f.Raw...)
		}
	}
	if len(schemaVersion) > 0 {
		kept = wire.AppendText(kept, wire.FieldSchemaVersion, schemaVersion)
	}
	whole, _ := wire.SplitPartition(source)
	kept = wire.AppendProperty(kept, PropertyOrigin, []byte(whole))
	return AppendCopy(make([]byte, 0, len(kept)+CopyGrowth/2), kept, s)
}

// PickPartition returns which of n partitions a message goes to: by its key, as Pulsar's
// Java client would choose, else by its ordering key. The rest are spread, with
// a batch, or the chunks of one message, kept together.
func PickPartition(metadata []byte, id wire.ID, n int) int {
	key, keyed := wire.Key(metadata)
	spread := uint64(id.Entry)
	head, _ := wire.Inspect(metadata)
	for f := range wire.SoundFields(metadata) {
		if f.Number == wire.FieldOrderingKey && !keyed {
			key, keyed = string(f.Bytes), true
		} else if f.Number == wire.FieldSequenceID && head.Chunk {
			spread = f.Int
		}
	}
	if !keyed {
		return int(spread % uint64(n))
	}
	return PartitionOfKey(key, n)
}

// PartitionOfKey returns to which of n partitions Pulsar's Java client sends a key.
func PartitionOfKey(key string, n int) int {
	var hash uint32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + uint32(unit)
	}
	return int(hash&math.MaxInt32) % n
}
