package topics

import (
	"cmp"
	"math"
	"time"

	"tarry/internal/wire"
)

// Key orders a partition's records: by due time, then as they were sent.
type Key struct {
	DueAt int64   `json:"due"` // Unix milliseconds
	ID    wire.ID `json:"id"`
	// Item is 0 for a whole entry, or 1 + the place of one message in a batch.
	Item uint32 `json:"item,omitempty"`
	// Generation counts how often the message has been rescheduled.
	Generation uint32 `json:"gen,omitempty"`
}

// FirstKey comes before every key that is due at or after dueAt.
func FirstKey(dueAt int64) Key { return Key{DueAt: dueAt} }

// LastKey comes after every key that is due at or before dueAt.
func LastKey(dueAt int64) Key {
	return Key{dueAt, wire.ID{Ledger: math.MaxInt64, Entry: math.MaxInt64}, math.MaxUint32, math.MaxUint32}
}

// Compare orders keys.
func (k Key) Compare(o Key) int {
	if k.DueAt != o.DueAt {
		return cmp.Compare(k.DueAt, o.DueAt)
	}
	return cmp.Or(k.ID.Compare(o.ID), cmp.Compare(k.Item, o.Item), cmp.Compare(k.Generation, o.Generation))
}

// Due returns the due time.
func (k Key) Due() time.Time { return time.UnixMilli(k.DueAt).UTC() }

// Record is one waiting message, or the tombstone that cancels it.
type Record struct {
	Topic string // the business partition
	Key
	// A tombstone has the Topic and Key of its record, and no bytes but its Note.
	Tombstone bool
	// Superseded marks the tombstone of a record whose message lives on, in the
	// next generation.
	Superseded        bool
	Metadata, Payload []byte // as the original had them
	// Note is a tombstone's message.Change, or the schedule.Rule of a firing.
	Note []byte
}

// IsFiring reports whether the record is the next firing of a schedule.
func (r *Record) IsFiring() bool { return !r.Tombstone && len(r.Note) > 0 }

// Size is roughly how many bytes the record takes in a block or in memory.
func (r Record) Size() int { return len(r.Metadata) + len(r.Payload) + len(r.Note) + recordOverhead }
