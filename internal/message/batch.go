package message

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"tarry/internal/wire"
)

// The limits on one batch.
const (
	MaxBatchSize     = 64 << 20 // bytes, uncompressed
	MaxBatchMessages = 1 << 18
)

// Why a batch cannot be taken apart. Every error wraps one of these.
var (
	ErrEncrypted = errors.New("the batch is encrypted")
	ErrDamaged   = errors.New("the batch is damaged")
	ErrTooLarge  = errors.New("the batch is too large")
)

// Field numbers of the metadata that each message has within a batch.
const (
	fieldProperty     protowire.Number = 1
	fieldPayloadSize  protowire.Number = 3
	fieldCompactedOut protowire.Number = 4
	fieldSequenceID   protowire.Number = 8
	// fieldDueAt is tarry's own, in a batch of copies. Clients skip it.
	fieldDueAt protowire.Number = 1900
)

// lifted maps the other fields there to their numbers in an entry's metadata.
var lifted = [...]protowire.Number{
	fieldProperty: wire.FieldProperty, 2: wire.FieldKey, 5: wire.FieldEventTime, 6: wire.FieldKeyIsBase64,
	7: wire.FieldOrderingKey, 9: wire.FieldNullValue, 10: wire.FieldNullKey,
}

// Single is one message, as a valid entry of its own.
type Single struct {
	Index             int // in its batch; -1 if the entry was no batch
	Metadata, Payload []byte
}

// Split returns the messages of an entry, in order. They may share its memory.
//
// An entry that is no batch comes back untouched. A message from a batch is
// uncompressed, and has its own key, ordering key, event time, sequence ID, null
// flags and properties, and the rest of the entry's metadata. One that
// compaction has removed is left out. One from a batch of copies has its own due time too.
func Split(metadata, payload []byte) ([]Single, error) {
	head, err := wire.Inspect(metadata)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if !head.Batch {
		return []Single{{-1, metadata, payload}}, nil
	}
	parts, err := Parts(metadata, payload)
	if err != nil {
		return nil, err
	}
	common, first := commonFields(metadata)
	if len(common)*len(parts) > MaxBatchSize {
		return nil, fmt.Errorf("%w: %d messages share %d bytes of metadata", ErrTooLarge, len(parts), len(common))
	}
	joined := IsJoined(head, metadata)
	if joined {
		common = without(common, wire.FieldDeliverAt)
	}
	messages := make([]Single, 0, len(parts))
	for i, part := range parts {
		if part.CompactedOut {
			continue
		}
		own := part.lift(common, first+uint64(i))
		if joined {
			own = wire.AppendInt(own, wire.FieldDeliverAt, part.dueAt())
		}
		messages = append(messages, Single{i, own, part.payload})
	}
	return messages, nil
}

// A Part is one message as it lies in a batch.
type Part struct {
	CompactedOut      bool
	metadata, payload []byte
}

// Property returns the value of one of the message's properties.
func (p Part) Property(key string) (value []byte, ok bool) {
	for f := range wire.SoundFields(p.metadata) {
		if f.Number == fieldProperty {
			if k, v := wire.Property(f.Bytes); string(k) == key {
				value, ok = v, true
			}
		}
	}
	return value, ok
}

// Parts is a cheaper look at an entry that is a batch. Uncompressed, its
// payload has for each message:
//
//	metadata size u32 | metadata | payload
func Parts(metadata, payload []byte) ([]Part, error) {
	rest, n, err := openBatch(metadata, payload)
	if err != nil {
		return nil, err
	}
	if n < 1 || n > len(rest)/4 {
		return nil, fmt.Errorf("%w: %d messages in %d bytes", ErrDamaged, n, len(rest))
	}
	if n > MaxBatchMessages {
		return nil, fmt.Errorf("%w: %d messages is over the limit of %d", ErrTooLarge, n, MaxBatchMessages)
	}
	parts := make([]Part, n)
	for i := range parts {
		parts[i], rest, err = firstPart(rest)
		if err != nil {
			return nil, fmt.Errorf("%w: message %d: %w", ErrDamaged, i, err)
		}
	}
	return parts, nil
}

func firstPart(b []byte) (p Part, rest []byte, _ error) {
	if len(b) < 4 || int64(binary.BigEndian.Uint32(b)) > int64(len(b)-4) {
		return p, nil, errors.New("its metadata runs past the end")
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	p.metadata, rest = b[4:end], b[end:]
	var size uint64
	for f, err := range wire.Fields(p.metadata) {
		switch {
		case err != nil:
			return p, nil, err
		case f.Number == fieldPayloadSize:
			size = f.Int
		case f.Number == fieldCompactedOut:
			p.CompactedOut = f.Int != 0
		}
	}
	if size > uint64(len(rest)) {
		return p, nil, errors.New("its payload runs past the end")
	}
	p.payload = rest[:size:size]
	return p, rest[size:], nil
}

// commonFields returns what a batch's metadata says of all its messages, and
// the first sequence ID. Producers also put the first message's key and
// properties there.
func commonFields(metadata []byte) (common []byte, sequence uint64) {
	for f := range wire.SoundFields(metadata) {
		switch f.Number {
		case wire.FieldSequenceID:
			sequence = f.Int
		case wire.FieldProperty, wire.FieldKey, wire.FieldEventTime, wire.FieldKeyIsBase64, wire.FieldOrderingKey,
			wire.FieldNullValue, wire.FieldNullKey, wire.FieldCompression, wire.FieldUncompressedSize,
			wire.FieldBatchSize, wire.FieldHighestSequence, wire.FieldCompactedIndexes:
		default:
			common = append(common, f.Raw...)
		}
	}
	return common, sequence
}

// lift returns the metadata of p as an entry. sequence serves if p has none.
func (p Part) lift(common []byte, sequence uint64) []byte {
	out := append(make([]byte, 0, len(common)+len(p.metadata)+24), common...)
	for f := range wire.SoundFields(p.metadata) {
		if f.Number == fieldSequenceID {
			sequence = f.Int
		}
		out = appendAs(out, lifted[:], f)
	}
	out = wire.AppendInt(out, wire.FieldSequenceID, sequence)
	return wire.AppendInt(out, wire.FieldUncompressedSize, uint64(len(p.payload)))
}

// appendAs appends a field under the number that a table has for it, if any.
func appendAs(dst []byte, numbers []protowire.Number, f wire.Field) []byte {
	switch {
	case int(f.Number) >= len(numbers) || numbers[f.Number] == 0:
	case f.Type == protowire.VarintType:
		return wire.AppendInt(dst, numbers[f.Number], f.Int)
	case f.Type == protowire.BytesType:
		return wire.AppendText(dst, numbers[f.Number], f.Bytes)
	}
	return dst
}

// without returns metadata, in new memory, less one field.
func without(metadata []byte, n protowire.Number) (rest []byte) {
	for f := range wire.SoundFields(metadata) {
		if f.Number != n {
			rest = append(rest, f.Raw...)
		}
	}
	return rest
}
