package wire

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of a message's metadata. The hot paths walk and edit metadata
// field by field, which allocates nothing and leaves other fields' bytes alone.
const (
	FieldProducerName     protowire.Number = 1
	FieldSequenceID       protowire.Number = 2
	FieldPublishTime      protowire.Number = 3
	FieldProperty         protowire.Number = 4
	FieldReplicatedFrom   protowire.Number = 5
	FieldKey              protowire.Number = 6
	FieldReplicateTo      protowire.Number = 7
	FieldCompression      protowire.Number = 8
	FieldUncompressedSize protowire.Number = 9
	FieldBatchSize        protowire.Number = 11
	FieldEventTime        protowire.Number = 12
	FieldEncryptionKey    protowire.Number = 13
	FieldSchemaVersion    protowire.Number = 16
	FieldKeyIsBase64      protowire.Number = 17
	FieldOrderingKey      protowire.Number = 18
	FieldDeliverAt        protowire.Number = 19
	FieldMarker           protowire.Number = 20
	FieldTxnLeast         protowire.Number = 22
	FieldTxnMost          protowire.Number = 23
	FieldHighestSequence  protowire.Number = 24
	FieldNullValue        protowire.Number = 25
	FieldChunks           protowire.Number = 27
	FieldNullKey          protowire.Number = 30
	FieldCompactedIndexes protowire.Number = 31
	FieldSchemaID         protowire.Number = 32
)

// Field is one field of an encoded protobuf message. It shares its memory.
type Field struct {
	Number protowire.Number
	Type   protowire.Type
	Int    uint64 // the value of a varint field
	Bytes  []byte // the value of a length-delimited field
	Raw    []byte // the whole field, tag included
}

// Fields walks an encoded protobuf message. An error is the last thing yielded.
func Fields(b []byte) iter.Seq2[Field, error] {
	return func(yield func(Field, error) bool) {
		for rest := b; len(rest) > 0; {
			var f Field
			err := f.read(rest)
			if !yield(f, err) || err != nil {
				return
			}
			rest = rest[len(f.Raw):]
		}
	}
}

// SoundFields is Fields for callers to whom a malformed field is as good as the end.
func SoundFields(b []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		var f Field
		for rest := b; len(rest) > 0 && f.read(rest) == nil && yield(f); {
			rest = rest[len(f.Raw):]
		}
	}
}

// read makes f the first field of b, which is not empty. Most have a tag of one
// byte, and a value or a length of one byte.
func (f *Field) read(b []byte) (err error) {
	if len(b) >= 2 && b[0] >= 8 && b[0]|b[1] < 0x80 {
		f.Number, f.Type = protowire.Number(b[0]>>3), protowire.Type(b[0]&7)
		switch end := 2 + int(b[1]); {
		case f.Type == protowire.VarintType:
			f.Int, f.Bytes, f.Raw = uint64(b[1]), nil, b[:2]
			return nil
		case f.Type == protowire.BytesType && end <= len(b):
			f.Int, f.Bytes, f.Raw = 0, b[2:end], b[:end]
			return nil
		}
	}
	*f, err = firstField(b)
	return err
}

func firstField(b []byte) (f Field, err error) {
	var tag, n int
	f.Number, f.Type, tag = protowire.ConsumeTag(b)
	if tag < 0 {
		return Field{}, fmt.Errorf("%w field: %w", ErrMalformed, protowire.ParseError(tag))
	}
	switch f.Type {
	case protowire.VarintType:
		f.Int, n = protowire.ConsumeVarint(b[tag:])
	case protowire.BytesType:
		f.Bytes, n = protowire.ConsumeBytes(b[tag:])
	default:
		n = protowire.ConsumeFieldValue(f.Number, f.Type, b[tag:])
	}
	if n < 0 {
		return Field{}, fmt.Errorf("%w field %d: %w", ErrMalformed, f.Number, protowire.ParseError(n))
	}
	f.Raw = b[:tag+n]
	return f, nil
}

// AppendInt appends a varint field.
func AppendInt(dst []byte, n protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, n, protowire.VarintType), v)
}

// AppendText appends a length-delimited field.
func AppendText[T ~string | ~[]byte](dst []byte, n protowire.Number, v T) []byte {
	dst = protowire.AppendVarint(protowire.AppendTag(dst, n, protowire.BytesType), uint64(len(v)))
	return append(dst, v...)
}

// AppendProperty appends a property to metadata.
func AppendProperty(dst []byte, key string, value []byte) []byte {
	return AppendPair(dst, FieldProperty, key, value)
}

// AppendPair appends a field that has a key and a value.
func AppendPair(dst []byte, n protowire.Number, key string, value []byte) []byte {
	size := 2 + protowire.SizeBytes(len(key)) + protowire.SizeBytes(len(value))
	dst = protowire.AppendVarint(protowire.AppendTag(dst, n, protowire.BytesType), uint64(size))
	return AppendText(AppendText(dst, 1, key), 2, value)
}

// Property splits the value of a FieldProperty field.
func Property(b []byte) (key, value []byte) {
	for f := range SoundFields(b) {
		switch f.Number {
		case 1:
			key = f.Bytes
		case 2:
			value = f.Bytes
		}
	}
	return key, value
}

// FindProperty returns the value of a property in metadata. Of several with one
// key the last counts, as in Pulsar's clients.
func FindProperty(metadata []byte, key string) (value []byte, ok bool) {
	for f := range SoundFields(metadata) {
		if f.Number == FieldProperty {
			if k, v := Property(f.Bytes); string(k) == key {
				value, ok = v, true
			}
		}
	}
	return value, ok
}

// Key returns a message's key as producers hash it to pick a partition: a
// binary key is in base64.
func Key(metadata []byte) (key string, ok bool) {
	for f := range SoundFields(metadata) {
		if f.Number == FieldKey {
			key, ok = string(f.Bytes), true
		}
	}
	return key, ok
}

// Head is what tarry needs to know of a message's metadata.
type Head struct {
	Producer    []byte
	PublishTime int64 // Unix milliseconds
	DeliverAt   int64 // Unix milliseconds; 0 if not delayed
	Messages    int   // in this entry, which is what permits count
	Batch       bool  // the payload is in the form of a batch, if only of one
	Compressed  bool
	Chunk       bool
	Encrypted   bool
	// Relayed is set on what a replicator or a broker sends, not an application.
	Relayed bool
}

// Inspect reads a Head from metadata, whose memory it shares.
func Inspect(metadata []byte) (Head, error) {
	h := Head{Messages: 1}
	for f, err := range Fields(metadata) {
		if err != nil {
			return Head{Messages: 1}, err
		}
		switch f.Number {
		case FieldProducerName:
			h.Producer = f.Bytes
		case FieldPublishTime:
			h.PublishTime = int64(f.Int)
		case FieldDeliverAt:
			h.DeliverAt = int64(f.Int)
		case FieldBatchSize:
			h.Messages, h.Batch = max(1, int(int32(f.Int))), true
		case FieldCompression:
			h.Compressed = f.Int != 0
		case FieldChunks:
			h.Chunk = f.Int > 1
		case FieldEncryptionKey:
			h.Encrypted = true
		case FieldReplicatedFrom, FieldMarker:
			h.Relayed = true
		}
	}
	return h, nil
}
