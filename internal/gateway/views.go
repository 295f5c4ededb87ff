package gateway

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/bits-and-blooms/bitset"

	"tarry/internal/message"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// viewLedger is the ledger in the ID of every view. No cluster gets so far. It
// is high because a client that has sought drops the IDs below its position.
const viewLedger = 1 << 62

var (
	viewMark = wire.AppendInt(nil, fieldLedger, viewLedger)

	errTooManyViews = errors.New("too many partly expired batches are unacknowledged")
)

// A view is a smaller batch, of the messages in an entry that have not expired.
//
// Hiding the others with an ack set would keep the IDs, but the Go and C++
// clients then wait for ever for the application to acknowledge what it never
// saw. In a smaller batch the indexes shift, so it has an ID of its own: an
// acknowledgement that outlives the view can then touch no other message.
type view struct {
	*remains
	indexes []uint         // in the entry, of each message shown
	held    *bitset.BitSet // the same, less those acknowledged in any way
}

// showSurvivors appends the frame of a view of m's live messages.
func (r *relay) showSurvivors(dst []byte, c *consumer, a *arrival, m *remains, parts []message.Part) ([]byte, error) {
	cmd, err := a.frame.Command()
	if err != nil || cmd.GetMessage().GetMessageId() == nil {
		return dst, fmt.Errorf("%w MESSAGE command", wire.ErrMalformed)
	}
	like := a.body.Metadata
	if original, _, ok := message.Restore(nil, like); ok {
		like = original
	}
	_, partition := wire.SplitPartition(c.topic)
	sentAs, v := a.sentAs(), &view{remains: m, held: m.live.Clone()}
	var plain, labelled []message.Part
	for i, ok := m.live.NextSet(0); ok; i, ok = m.live.NextSet(i + 1) {
		v.indexes, plain = append(v.indexes, i), append(plain, parts[i])
		labelled = append(labelled, parts[i].With(message.PropertyID, fmt.Sprintf("%v:%d:%d", sentAs, partition, i)))
	}
	var body wire.Body
	body.Metadata, body.Payload = message.Join(like, labelled)
	if a.joined || len(body.Metadata)+len(body.Payload) > r.client.limit-wire.FramePadding { // copies have their IDs already
		body.Metadata, body.Payload = message.Join(like, plain)
	}

	var unknown []byte
	for f := range wire.SoundFields(cmd.Message.ProtoReflect().GetUnknown()) {
		if f.Number != fieldUnacked {
			unknown = append(unknown, f.Raw...)
		}
	}
	cmd.Message.ProtoReflect().SetUnknown(unknown)
	if !c.transient {
		if len(c.views) >= r.config.MaxMappedIDs {
			return dst, fmt.Errorf("%w: the limit is %d", errTooManyViews, r.config.MaxMappedIDs)
		}
		if c.views == nil {
			c.views = map[int64]*view{}
		}
		// The same messages get the same ID, from any gateway.
		sum := sha256.Sum256(fmt.Append(nil, a.id, v.indexes))
		number := int64(binary.BigEndian.Uint64(sum[:]) & math.MaxInt64)
		c.views[number] = v
		cmd.Message.MessageId.Ledger, cmd.Message.MessageId.Entry = new(uint64(viewLedger)), new(uint64(number))
	}
	return wire.AppendFrame(dst, cmd, &body), nil
}

// editAck edits an ACK or a REDELIVER, so that it names only the broker's IDs.
func (r *relay) editAck(dst []byte, f wire.Frame, kind pb.Command_Type) (_ []byte, replaced bool, _ error) {
	if kind == pb.Command_ACK && !bytes.Contains(f, viewMark) {
		return r.swapBack(dst, f, kind)
	}
	a, err := readAck(arguments(f, kind), kind)
	if err != nil {
		return dst, false, err
	}
	c := r.consumers[a.consumer]
	if c != nil && kind == pb.Command_REDELIVER && a.ids == 0 {
		c.views = nil
		r.dropWithheld(c)
	}
	cmd, err := f.Command()
	if err != nil {
		return dst, false, err
	}
	ids := append(cmd.GetAck().GetMessageId(), cmd.GetRedeliver().GetMessageIds()...)
	ids, finished, found := c.unview(ids, kind, a.transactional)
	switch {
	case !found:
		return r.swapBack(dst, f, kind)
	case len(ids) == 0 && a.request == nil: // a REDELIVER of none would mean all
		return dst, true, nil
	case cmd.Ack != nil:
		cmd.Ack.MessageId = ids
	default:
		cmd.Redeliver.MessageIds = ids
	}
	f = wire.AppendFrame(nil, cmd, nil)
	dst, replaced, err = r.swapBack(dst, f, kind)
	if err != nil {
		return dst, false, err
	}
	if !replaced {
		dst = append(dst, f...)
	}
	forget := func() {
		for number, v := range finished {
			if c.views[number] == v {
				delete(c.views, number)
			}
		}
	}
	if a.request == nil {
		forget()
		return dst, true, nil
	}
	// If the broker refuses, the consumer still has the messages.
	q := r.requests[*a.request]
	return dst, true, r.expect(*a.request, request{size: q.size + len(finished)*mappingSize, answered: func(ok bool) {
		if q.answered != nil {
			q.answered(ok)
		}
		if ok {
			forget()
		}
	}})
}

// unview replaces the IDs of views by those of their entries, and returns the
// views that the consumer is done with. c may be nil.
//
// The ID of an unknown view is left out: it is from an earlier connection, and
// a broker would void the whole command for it. Its entry is delivered again.
func (c *consumer) unview(ids []*pb.MessageId, kind pb.Command_Type, transactional bool) (out []*pb.MessageId, finished map[int64]*view, found bool) {
	finished = map[int64]*view{}
	for _, id := range ids {
		if id.GetLedger() != viewLedger {
			out = append(out, id)
			continue
		}
		found = true
		number := int64(id.GetEntry())
		if c == nil || c.views[number] == nil {
			continue
		}
		v := c.views[number]
		if kind == pb.Command_REDELIVER {
			out, finished[number] = append(out, v.entry.Proto()), v
			continue
		}
		out = append(out, v.acknowledge(id.GetAckSet(), transactional))
		if v.held.None() {
			finished[number] = v
		}
	}
	return out, finished, found
}

// acknowledge turns an ack set of the view into an acknowledgement of its entry.
func (v *view) acknowledge(ackSet []int64, transactional bool) *pb.MessageId {
	kept, acked := bitsOf(ackSet), bitset.New(v.size)
	for shown, i := range v.indexes {
		acked.SetTo(i, !kept.Test(uint(shown)))
	}
	v.held.InPlaceDifference(acked)
	if !transactional {
		v.live.InPlaceDifference(acked)
		return v.ack(v.kept())
	}
	// A transaction may yet abort, and a broker refuses one that names a message
	// which is acknowledged, as the whole entry would.
	return v.ack(acked.Complement())
}
