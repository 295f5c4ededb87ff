package gateway

import (
	"bytes"
	"hash/maphash"

	"github.com/bits-and-blooms/bitset"

	"tarry/internal/message"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// metadataRoom is enough for most metadata to be built without an allocation.
const metadataRoom = 512

var fingerprintSeed = maphash.MakeSeed()

// An arrival is an entry on its way to a Shared or a Key_Shared consumer.
type arrival struct {
	frame    wire.Frame
	args     []byte // of its command
	consumer uint64
	id       wire.ID
	body     wire.Body
	head     wire.Head
	unacked  []int64 // the broker's ack set; empty means all
	joined   bool    // it is a batch of copies
}

// readArrival reads the command of a MESSAGE.
func readArrival(f wire.Frame) arrival {
	a := arrival{frame: f, args: arguments(f, pb.Command_MESSAGE)}
	for field := range wire.SoundFields(a.args) {
		switch field.Number {
		case fieldConsumer:
			a.consumer = field.Int
		case fieldMessageID:
			a.id = wire.ReadID(field.Bytes)
		case fieldUnacked:
			a.unacked = append(a.unacked, int64(field.Int))
		}
	}
	return a
}

// awaited returns the messages of the entry that are not yet acknowledged.
func (a *arrival) awaited(size uint) *bitset.BitSet {
	all := allOf(size)
	if len(a.unacked) > 0 {
		all.InPlaceIntersection(bitsOf(a.unacked))
	}
	return all
}

// permits returns how many the broker spent on the entry.
func (a *arrival) permits() int {
	if len(a.unacked) == 0 {
		return min(a.head.Messages, message.MaxBatchMessages)
	}
	return int(a.awaited(uint(min(a.head.Messages, message.MaxBatchMessages))).Count())
}

// deliver edits a MESSAGE: for a Shared consumer, what has expired is taken out,
// and a copy becomes its original. Whatever it cannot read goes on as it is, for
// the client to judge.
func (r *relay) deliver(dst []byte, f wire.Frame) (_ []byte, replaced bool, _ error) {
	if len(r.consumers) == 0 {
		return dst, false, nil
	}
	a := readArrival(f)
	c := r.consumers[a.consumer]
	if c == nil {
		return dst, false, nil
	}
	a.body, _ = f.Body()
	a.head, _ = wire.Inspect(a.body.Metadata)
	a.joined = message.IsJoined(a.head, a.body.Metadata)

	start := len(dst)
	if a.joined && r.shared[c.id] {
		if out, ok, err := r.takeApart(dst, c, &a); err != nil {
			return dst, false, err
		} else if ok {
			return r.ration(out, start, c), true, nil
		}
	}
	dst, replaced, err := r.showWhole(dst, c, &a)
	switch {
	case err != nil:
		return dst, false, err
	case r.behindWithheld(c) && !replaced:
		return r.withhold(append(dst, f...), start, c), true, nil
	case r.behindWithheld(c):
		return r.withhold(dst, start, c), true, nil
	case len(dst) > start && a.head.Batch: // it may be a view
		c.credit -= permitsOf(dst[start:])
	case len(dst) > start || !replaced:
		c.credit -= a.permits()
	}
	return dst, replaced, nil
}

// showWhole edits an entry that goes to its consumer in one frame, or in none.
func (r *relay) showWhole(dst []byte, c *consumer, a *arrival) (_ []byte, replaced bool, _ error) {
	if out, expired, err := r.expire(dst, c, a); expired || err != nil || !r.shared[c.id] {
		if len(out) > len(dst) { // a view of it, which is acknowledged as the entry
			c.hand.add(a.id)
		}
		return out, expired, err
	}

	if message.IsCopy(a.head.Producer) && !a.head.Chunk {
		if out, ok, err := r.restore(dst, c, a); ok || err != nil {
			return out, ok, err
		}
		if !c.keyed {
			r.count.unrestored.Add(1)
		}
	}
	c.hand.add(a.id)
	r.ids.unswapped(shownID{c.id, a.id}, a.head.DeliverAt != 0 && !a.head.Chunk && !a.joined && !c.keyed, func() delivery {
		return delivery{[]place{{entry: a.id}}, fingerprint(a.body), a.unacked}
	})
	return dst, false, nil
}

// restore appends the frame of a copy's original, if its ID can be shown and held.
func (r *relay) restore(dst []byte, c *consumer, a *arrival) (_ []byte, restored bool, _ error) {
	var room [metadataRoom]byte
	metadata, original, ok := message.Restore(room[:0], a.body.Metadata)
	if !ok {
		return dst, false, nil
	}
	if may, err := r.mayShow(c, original, a.id); !may {
		return dst, false, err
	}
	body := wire.Body{BrokerEntry: a.body.BrokerEntry, Metadata: metadata, Payload: a.body.Payload}
	if !r.ids.hold(shownID{c.id, original}, delivery{[]place{{entry: a.id}}, fingerprint(body), a.unacked}) {
		return dst, false, nil
	}
	r.count.restored.Add(1)
	return appendMessage(dst, a, original, &body, true), true, nil
}

// mayShow reports whether a consumer may be shown a copy under its original's ID.
func (r *relay) mayShow(c *consumer, original, own wire.ID) (bool, error) {
	if original.Ledger < 0 || original.Entry < 0 {
		return false, nil
	}
	if original.MadeUp() {
		return r.mayShowMadeUp(c)
	}
	// An original comes before its copy. Any other ID is forged, and one past
	// the topic's end would void an acknowledgement that outlived the mapping.
	return !c.keyed && own.After(original), nil
}

// fingerprint is the same for an original and its restored copies, and tells
// them from a message that only claims the same ID.
func fingerprint(body wire.Body) uint64 {
	sum := maphash.Bytes(fingerprintSeed, body.Payload)
	for f := range wire.SoundFields(body.Metadata) {
		switch f.Number {
		case wire.FieldReplicateTo, wire.FieldTxnLeast, wire.FieldTxnMost, wire.FieldHighestSequence, wire.FieldDeliverAt, wire.FieldUncompressedSize:
			continue
		case wire.FieldCompression:
			if f.Int == 0 { // which a batch of copies leaves out
				continue
			}
		case wire.FieldProperty:
			if key, _ := wire.Property(f.Bytes); bytes.HasPrefix(key, []byte("tarry.")) {
				continue
			}
		}
		sum += maphash.Bytes(fingerprintSeed, f.Raw) // in any order
	}
	return sum
}
