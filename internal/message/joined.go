package message

import (
	"strconv"
	"time"

	"tarry/internal/wire"
)

// IsJoined tells a batch of copies from the copy of a client's batch, which has an ID as a whole.
func IsJoined(head wire.Head, metadata []byte) bool {
	if !head.Batch || !IsCopy(head.Producer) {
		return false
	}
	_, hasID := wire.FindProperty(metadata, PropertyID)
	return !hasID
}

// AppendSchema appends the fields of an entry's metadata that name its schema.
func AppendSchema(dst, metadata []byte) []byte {
	for f := range wire.SoundFields(metadata) {
		if f.Number == wire.FieldSchemaVersion || f.Number == wire.FieldSchemaID {
			dst = append(dst, f.Raw...)
		}
	}
	return dst
}

// Payload returns the message's.
func (p Part) Payload() []byte { return p.payload }

// Restore is [Restore] for a message in a batch of copies. The schema is the entry's to add.
func (p Part) Restore(dst []byte) (_ []byte, original wire.ID, ok bool) {
	var gained stamped
	out := dst
	for f := range wire.SoundFields(p.metadata) {
		if f.Number == fieldDueAt {
			out = wire.AppendInt(out, wire.FieldDeliverAt, f.Int)
		} else if f.Number != fieldProperty || !gained.take(f.Bytes) {
			out = appendAs(out, lifted[:], f)
		}
	}
	out, original, ok = gained.restore(out)
	if !ok {
		return dst, wire.ID{}, false
	}
	return wire.AppendInt(out, wire.FieldUncompressedSize, uint64(len(p.payload))), original, true
}

// ExpiryStart is [ExpiryStart] for a message in a batch of copies.
func (p Part) ExpiryStart() time.Time {
	text, _ := p.Property(PropertyPublishTime)
	publishTime, _ := strconv.ParseInt(string(text), 10, 64) // without it the due time counts
	return startAt(max(publishTime, int64(p.dueAt())))
}

func (p Part) dueAt() (millis uint64) {
	for f := range wire.SoundFields(p.metadata) {
		if f.Number == fieldDueAt {
			millis = f.Int
		}
	}
	return millis
}
