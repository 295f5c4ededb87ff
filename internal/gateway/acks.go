package gateway

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// mappingSize is roughly the memory of one remembered mapping.
const mappingSize = 128

// swapBack edits an ACK or a REDELIVER: each swapped ID becomes the IDs of the
// entries that were delivered under it.
//
// A made-up ID that is not known is left out. Any other goes on as it is. If an earlier connection swapped it, it names
// an original that is already claimed, and does nothing. The broker redelivers
// the copy, as it does all that a lost connection had, and that is mapped anew.
func (r *relay) swapBack(dst []byte, f wire.Frame, kind pb.Command_Type) (_ []byte, replaced bool, _ error) {
	args := arguments(f, kind)
	a, err := readAck(args, kind)
	if err != nil {
		return dst, false, err
	}
	if kind == pb.Command_REDELIVER && a.ids == 0 {
		r.ids.releaseAll(a.consumer)
		return dst, false, nil
	}
	if !r.noteSettled(a, kind, args) {
		return dst, false, nil
	}

	var (
		edited   = make([]byte, 0, len(args)+len(args)/4)
		consumed = map[shownID]mapping{} // kept only if the broker will answer
		shadowed []*pb.MessageId
		named    settling
		left     = a.ids // how many IDs the command has
	)
	for field := range wire.SoundFields(args) {
		shown := shownID{consumer: a.consumer}
		if field.Number == a.idField {
			shown.id = wire.ReadID(field.Bytes)
		}
		known := field.Number == a.idField && !a.cumulative && r.ids.knows(shown) // brokers ignore a Shared consumer's cumulative one
		if !known && shown.id.MadeUp() {
			replaced = true
			left--
			continue
		}
		if !known {
			edited = append(edited, field.Raw...)
			continue
		}
		var unacked []int64
		if kind == pb.Command_ACK {
			unacked = readAckSet(field.Bytes)
		}
		p := r.ids.consume(shown, unacked)
		left--
		for _, at := range p.entries {
			replaced = replaced || at.entry != shown.id
			if at.batch == nil {
				edited = appendID(edited, a.idField, field.Bytes, at.entry)
				left++
			} else if !keepsAny(unacked) {
				named.add(at)
			}
		}
		if p.shadows && !shown.id.MadeUp() {
			shadowed = append(shadowed, shown.id.Proto())
		}
		if a.request != nil {
			consumed[shown] = p
		}
	}
	if !replaced {
		return dst, false, nil
	}

	for _, id := range named.ids(kind, a.transactional) {
		encoded, _ := proto.Marshal(id) // which has no required field
		edited = wire.AppendText(edited, a.idField, encoded)
		left++
	}
	if left == 0 && a.request == nil { // a REDELIVER of none would mean all
		return dst, true, nil
	}
	dst = appendWithArguments(dst, f, kind, edited)
	// Where an ID may also stand for an entry that was not compared, there is no
	// telling which was meant. That entry is neither acknowledged, which could
	// lose it, nor left with the consumer for ever: it is delivered again. The
	// broker ignores this unless the consumer does have it.
	if len(shadowed) > 0 {
		dst = wire.AppendFrame(dst, &pb.Command{
			Type:      pb.Command_REDELIVER.Enum(),
			Redeliver: &pb.Redeliver{ConsumerId: new(a.consumer), MessageIds: shadowed},
		}, nil)
	}
	if a.request != nil {
		err = r.holdIfRefused(*a.request, consumed)
	}
	return dst, true, err
}

// noteSettled takes the IDs of an ACK or a REDELIVER out of their consumer's hand,
// and queues the strays. It reports whether any ID needs an edit.
func (r *relay) noteSettled(a ack, kind pb.Command_Type, args []byte) (edit bool) {
	c := r.consumers[a.consumer]
	swaps := c != nil && r.shared[a.consumer] && !a.cumulative
	// One in a transaction may be undone, and so cannot be passed on.
	counts := swaps && kind == pb.Command_ACK && !a.transactional && !c.transient && !c.leaving
	for field := range wire.SoundFields(args) {
		if field.Number != a.idField {
			continue
		}
		id := wire.ReadID(field.Bytes)
		known := !r.ids.empty() && r.ids.knows(shownID{a.consumer, id})
		edit = edit || known || id.MadeUp()
		if !swaps || keepsAny(readAckSet(field.Bytes)) { // part of a batch
			continue
		}
		if !c.hand.remove(id) && !known && counts {
			r.strays.add(c.of(), id)
		}
	}
	return edit
}

// keepsAny reports whether an ack set leaves a message unacknowledged.
func keepsAny(ackSet []int64) bool {
	return slices.ContainsFunc(ackSet, func(word int64) bool { return word != 0 })
}

// holdIfRefused undoes an acknowledgement that fails, as one in a transaction
// can: the consumer still has the messages, and will come back to them.
func (r *relay) holdIfRefused(requestID uint64, consumed map[shownID]mapping) error {
	return r.expect(requestID, request{size: len(consumed) * mappingSize, answered: func(ok bool) {
		for shown, p := range consumed {
			if ok || !r.shared[shown.consumer] {
				continue
			}
			r.ids.restore(shown, p)
			for _, at := range p.entries {
				at.unsettle()
			}
		}
	}})
}

// ack is an ACK or a REDELIVER, but for its IDs.
type ack struct {
	consumer      uint64
	cumulative    bool
	transactional bool
	request       *uint64 // if the broker is to answer
	ids           int
	idField       protowire.Number
}

func readAck(args []byte, kind pb.Command_Type) (ack, error) {
	a := ack{idField: fieldRedelivered}
	if kind == pb.Command_ACK {
		a.idField = fieldAckIDs
	}
	for f, err := range wire.Fields(args) {
		switch {
		case err != nil:
			return a, err
		case f.Number == fieldConsumer:
			a.consumer = f.Int
		case f.Number == a.idField:
			a.ids++
		case kind == pb.Command_ACK && f.Number == fieldAckType:
			a.cumulative = f.Int == uint64(pb.Ack_Cumulative)
		case kind == pb.Command_ACK && f.Number == fieldAckTxn:
			a.transactional = true
		case kind == pb.Command_ACK && f.Number == fieldAckRequest:
			a.request = new(f.Int)
		}
	}
	return a, nil
}
