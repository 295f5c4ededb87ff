package topics

import (
	"tarry/internal/envelope"
	"tarry/internal/wire"
)

const (
	// blockTarget is the size at which a block is full. One record may exceed it.
	blockTarget = 256 << 10
	// The most that a record adds to its bytes, and that a block and its own
	// metadata add to their records and topic names.
	recordOverhead = 64
	blockOverhead  = 160

	flagTombstone  = 1
	flagSuperseded = 2
	flagFiring     = 4
)

// ErrDamaged marks stored bytes that are not what tarry wrote. Trying again
// does not help.
var ErrDamaged = envelope.ErrDamaged

// Block is many records in one index message.
type Block struct {
	// Epoch and Number say whether the journal committed the block; see Bucket.
	Epoch  uint64
	Number uint32
	// FiledAt is the wheel's time, in Unix milliseconds. It is greater for each
	// later filing of a shard.
	FiledAt int64
	Records []Record
	// At is where in its bucket the block is stored. It is not part of the encoding.
	At wire.ID
}

// encode writes the envelope, then:
//
//	epoch | number | filed at | record count | records
//
// and each record:
//
//	topic | flags | due at | ledger | entry | item | generation | metadata | payload
//
// The topic is a name, metadata and payload are texts, and the rest are numbers.
// A firing's note follows as a text. A tombstone's stands for its payload, which
// the first release passes over.
func (b Block) encode() []byte {
	size := blockOverhead
	for _, r := range b.Records {
		size += r.Size()
	}
	w := envelope.NewWriter(size)
	w.Numbers(b.Epoch, uint64(b.Number), uint64(b.FiledAt), uint64(len(b.Records)))
	format := envelope.FirstFormat
	for _, r := range b.Records {
		var flags uint64
		if r.Tombstone {
			flags, r.Payload = flagTombstone, r.Note
		} else if r.IsFiring() {
			flags, format = flagFiring, envelope.InboxFormat
		}
		if r.Superseded {
			flags |= flagSuperseded
		}
		w.Name(r.Topic)
		w.Numbers(flags, uint64(r.DueAt), uint64(r.ID.Ledger), uint64(r.ID.Entry), uint64(r.Item), uint64(r.Generation))
		w.Text(r.Metadata)
		w.Text(r.Payload)
		if r.IsFiring() {
			w.Text(r.Note)
		}
	}
	return w.Seal(envelope.Block, format)
}

// decodeBlock's records share data's memory.
func decodeBlock(data []byte) (Block, error) {
	const recordParts = 9
	content, err := envelope.Open(data, envelope.Block)
	if err != nil {
		return Block{}, err
	}
	r := envelope.NewReader(content)
	b := Block{Epoch: r.Number(), Number: uint32(r.Number()), FiledAt: int64(r.Number())}
	b.Records = make([]Record, r.Count(recordParts))
	for i := range b.Records {
		topic, flags := r.Name(), r.Number()
		b.Records[i] = Record{
			Topic: topic, Tombstone: flags&flagTombstone != 0, Superseded: flags&flagSuperseded != 0,
			Key: Key{
				DueAt: int64(r.Number()), ID: wire.ID{Ledger: int64(r.Number()), Entry: int64(r.Number())},
				Item: uint32(r.Number()), Generation: uint32(r.Number()),
			},
			Metadata: r.Text(), Payload: r.Text(),
		}
		if record := &b.Records[i]; record.Tombstone {
			record.Note, record.Payload = record.Payload, nil
		} else if flags&flagFiring != 0 {
			record.Note = r.Text()
		}
	}
	if err := r.Close(); err != nil {
		return Block{}, err
	}
	return b, nil
}
