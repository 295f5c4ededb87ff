package message

import (
	"google.golang.org/protobuf/encoding/protowire"

	"tarry/internal/wire"
)

// Way is how a topic's delayed messages come in.
type Way string

// The ways.
const (
	ByTap     Way = "tap"
	ByGateway Way = "gateway"
	ByBoth    Way = "both"
)

// Intake is how a topic's delayed messages come in and go out. The zero Intake is the tap's.
type Intake struct {
	Way Way
	// Exact has copies written at their due time, and not a lead early.
	Exact bool
	// MaxWaiting is how many messages of a partition may wait before gateways refuse
	// more. 0 is any number.
	MaxWaiting int64
	// BatchCopies is the most copies in one entry. Below 2, each has its own.
	BatchCopies int
	// ReplaceByKey has each delayed message replace those before it, unless it says otherwise.
	ReplaceByKey bool
}

// Taps reports whether the topic has a tap.
func (i Intake) Taps() bool { return i.Way != ByGateway }

// AtGateway reports whether gateways take the topic's delayed sends.
func (i Intake) AtGateway() bool { return i.Way == ByGateway || i.Way == ByBoth }

// IsWhole reports whether metadata has the fields that a broker demands, and in their proper types.
func IsWhole(metadata []byte) bool {
	var producer, sequence, published bool
	for f := range wire.SoundFields(metadata) {
		switch f.Number {
		case wire.FieldProducerName:
			producer = f.Type == protowire.BytesType
		case wire.FieldSequenceID:
			sequence = f.Type == protowire.VarintType
		case wire.FieldPublishTime:
			published = f.Type == protowire.VarintType
		}
	}
	return producer && sequence && published
}
