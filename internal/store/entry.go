package store

import (
	"time"

	"tarry/internal/wire"
	"tarry/topics"
)

// Remember is how long after its due time, or after tarry let go of it if that
// is later, a message can be looked up.
const Remember = time.Hour

// Status is what has become of a message.
type Status uint8

// The statuses.
const (
	Left Status = iota + 1 // to the broker
	Waiting
	Cancelled
	// Superseded is for a generation that a later one has replaced.
	Superseded
	Rewritten
	Expired
)

// Entry is what is known of one message.
type Entry struct {
	topics.Key
	Status Status
	// Over is set once the index has let go of the record.
	Over bool
	// Metadata is kept only in part: publish time, properties, key, batch size
	// and due time.
	Metadata []byte
	Hint     topics.Hint // while it waits
	// Of the copy, if Rewritten. CopyTopic is "" for the message's own partition.
	CopyTopic string
	CopyID    wire.ID
	CopyItem  uint32 // 1 + its place, if it is in a batch of copies

	forgetAt int64 // Unix seconds, or 0 for never
}

// stageBits are those of a version that order the entries of one generation.
const stageBits = 1<<3 - 1

// version orders a message's entries, so that they can be written in any order.
func (e Entry) version() uint64 {
	stage := uint64(min(e.Status, Cancelled))
	if e.Over {
		stage = uint64(Cancelled) + 1
	}
	return uint64(e.Generation)<<3 | stage
}

// forgotten reports whether it is no longer to be remembered, at a time in Unix seconds.
func (e Entry) forgotten(now int64) bool { return e.forgetAt != 0 && e.forgetAt <= now }

// put returns the entry as it is stored at a time.
func (e Entry) put(now time.Time) Entry {
	if e.Over || e.Status == Left {
		e.forgetAt = max(now.UnixMilli(), e.DeliverAt())/1000 + int64(Remember/time.Second)
	}
	return e
}

// DeliverAt is when consumers get the message, in Unix milliseconds. It is later
// than DueAt for one that a drain hands back early.
func (e Entry) DeliverAt() int64 {
	head, _ := wire.Inspect(e.Metadata)
	return max(e.DueAt, head.DeliverAt)
}

// appendTo writes all but the ID and the item:
//
//	status | over | due | generation | forget at | bucket | blocks | ledger | entry | topic | metadata
//
// If there is a copy, the ledger and the entry are its, and its item stands for the blocks.
func (e Entry) appendTo(b []byte) []byte {
	at, place := e.Hint.After.At, e.Hint.After.Blocks
	if e.Status == Rewritten {
		at, place = e.CopyID, e.CopyItem
	}
	b = appendNumbers(b, int64(e.Status), flag(e.Over), e.DueAt, int64(e.Generation), e.forgetAt)
	b = appendText(appendNumbers(b, int64(e.Hint.Bucket), int64(place), at.Ledger, at.Entry), e.CopyTopic)
	for f := range wire.SoundFields(e.Metadata) {
		switch f.Number {
		case wire.FieldPublishTime, wire.FieldProperty, wire.FieldKey, wire.FieldBatchSize:
			b = append(b, f.Raw...)
		case wire.FieldDeliverAt:
			if int64(f.Int) != e.DueAt {
				b = append(b, f.Raw...)
			}
		}
	}
	return b
}

// parseEntry's result shares b's memory.
func parseEntry(id wire.ID, item uint32, b []byte) (Entry, error) {
	p := parse(b)
	e := Entry{Status: Status(p.number()), Over: p.number() == 1}
	e.Key = topics.Key{DueAt: p.number(), ID: id, Item: item, Generation: uint32(p.number())}
	e.forgetAt = p.number()
	bucket, place, at := uint32(p.number()), uint32(p.number()), wire.ID{Ledger: p.number(), Entry: p.number()}
	e.CopyTopic = string(p.text())
	e.Metadata = p.rest
	if e.Status == Rewritten {
		e.CopyID, e.CopyItem = at, place
	} else {
		e.Hint = topics.Hint{Bucket: bucket, After: topics.Position{Blocks: place, At: at}}
	}
	return e, p.err
}

// EntryOf returns the entry of a record or tombstone that has been filed.
func EntryOf(r topics.Record, hint topics.Hint) Entry {
	e := Entry{Key: r.Key, Status: Waiting, Metadata: r.Metadata, Hint: hint}
	if r.Superseded {
		e.Status = Superseded
	} else if r.Tombstone {
		e.Status = Cancelled
	}
	return e
}
