package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tarry/internal/inbox"
	"tarry/internal/loop"
	"tarry/internal/message"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// The reasons, beside those of package inbox, for which a send goes to the broker.
const (
	forwardTransaction = "transaction"
	forwardChunk       = "chunk"
	forwardExclusive   = "exclusive_producer"
	forwardReplicated  = "replicated_topic"
	forwardUnencrypted = "unencrypted"
	forwardDamaged     = "damaged"
)

const (
	// A connection is not read while its sends for the inbox, and its unwritten
	// answers, come to more than mostHeld. Nor while it has any, and all have mostHeldByAll.
	mostHeld      = 2 << 20
	mostHeldByAll = 32 << 20
	// heldOverhead is what a send takes in memory beside its bytes.
	heldOverhead = 192
	// Nor while it has mostUnanswered sends, far more than a broker takes from one connection.
	mostUnanswered = 1 << 16
)

var (
	errUnknownTerms  = errors.New("the gateway cannot read whether to take the topic's delayed sends")
	errBehindFailure = errors.New("the broker failed an earlier send, so the client will send this one again")
)

// A send is one that the client has had no answer to.
type send struct {
	sequence, highest uint64
	taken             *inbox.Send // nil if it has gone to the broker
	answered          bool
	id                wire.ID // the inbox's answer
	answer            []byte  // or the broker's
	failed            bool    // the broker's is an error on which a client sends all after it again
}

// sendCommand is what the gateway needs of a SEND.
type sendCommand struct {
	producer, sequence, highest uint64
	transactional, chunk        bool
}

func readSend(args []byte) (c sendCommand) {
	for f := range wire.SoundFields(args) {
		switch f.Number {
		case fieldProducer:
			c.producer = f.Int
		case fieldSequence:
			c.sequence = f.Int
		case fieldSendTxnLeast, fieldSendTxnMost:
			c.transactional = true
		case fieldSendHighest:
			c.highest = f.Int
		case fieldSendChunk:
			c.chunk = f.Int != 0
		}
	}
	return c
}

// sending edits a SEND: either it is taken, or it goes to the broker untouched.
func (r *relay) sending(dst []byte, f wire.Frame) (_ []byte, replaced bool, _ error) {
	c := readSend(arguments(f, pb.Command_SEND))
	p := r.producers[c.producer]
	switch {
	case p == nil || !p.open:
		return dst, false, nil
	case p.closing && len(p.queue) == 0 && time.Since(p.closingAt) > cmp.Or(r.config.HeedWithin, 30*time.Second):
		return dst, false, errors.New("the client still sends to a producer that was closed")
	case p.closing:
		return dst, true, nil
	}

	s := send{sequence: c.sequence, highest: c.highest}
	switch taken, reason := r.judgeSend(p, c, f); reason {
	case inbox.Undecided:
		return dst, false, pause(func(ctx context.Context) error { return r.config.Inbox.AwaitTerms(ctx, p.partition) })
	case inbox.Unknown:
		p.shut(len(p.queue), errUnknownTerms)
		return dst, true, nil
	case "":
		s.taken = taken
		p.taken++
		r.hold(taken.Size() + heldOverhead)
	default:
		r.count.forwarded.add(reason)
	}
	p.queue = append(p.queue, s)
	r.unanswered++
	if s.taken != nil {
		p.advance()
	}
	return dst, s.taken != nil, nil
}

// judgeSend returns a send to take, in new memory, or the reason not to.
func (r *relay) judgeSend(p *producer, c sendCommand, f wire.Frame) (_ *inbox.Send, reason string) {
	head, err := wire.Inspect(f.Metadata())
	switch {
	case err != nil:
		return nil, forwardDamaged
	case head.DeliverAt <= 0:
		return nil, inbox.NotDelayed
	case c.transactional:
		return nil, forwardTransaction
	case c.chunk || head.Chunk:
		return nil, forwardChunk
	case p.exclusive:
		return nil, forwardExclusive
	case head.Relayed:
		return nil, forwardReplicated
	case p.encrypts && !head.Encrypted: // only such a producer can be open where that is required
		return nil, forwardUnencrypted
	}

	body, err := f.Body()
	if err != nil || len(body.BrokerEntry) > 0 || !message.IsWhole(body.Metadata) {
		return nil, forwardDamaged
	}
	if reason := r.config.Inbox.Judge(p.partition, head, len(body.Metadata)+len(body.Payload)); reason != "" {
		return nil, reason
	}
	split := len(body.Metadata)
	both := bytes.Clone(f[len(f)-split-len(body.Payload):]) // they end the frame
	return &inbox.Send{Partition: p.partition, DueAt: head.DeliverAt, Metadata: both[:split:split], Payload: both[split:]}, ""
}

// advance gives the inbox what it may, and the client the answers that are next.
// Nothing goes to the inbox behind a send that the broker has not answered: were
// that never answered, the client would send both again. Nor behind one that has failed.
func (p *producer) advance() {
	r := p.relay
	for ; p.next < len(p.queue); p.next++ {
		s := &p.queue[p.next]
		if s.taken == nil && !s.answered {
			break
		}
		if s.taken == nil {
			p.failed = p.failed || s.failed
			continue
		}
		if p.failed {
			p.shut(p.next, errBehindFailure)
			return
		}
		if err := r.config.Inbox.Write(s.taken, p); err != nil {
			p.shut(p.next, err)
			return
		}
		if !s.taken.Near() {
			r.farOn = p.partition
		}
	}

	n := 0
	for ; n < p.next && p.queue[n].answered; n++ {
		if s := &p.queue[n]; s.taken != nil {
			r.told = appendReceipt(r.told, p.id, s)
		} else {
			r.told = append(r.told, s.answer...)
		}
	}
	if n > 0 {
		p.release(p.queue[:n])
		p.queue, p.next = p.queue[n:], p.next-n
		r.tell(nil)
	}

	if closed := p.closed; closed != nil && len(p.queue) == 0 {
		p.closed = nil
		closed()
	}
}

// cut drops the sends from a place in the queue on, with no answer.
func (p *producer) cut(keep int) {
	p.release(p.queue[keep:])
	p.queue, p.next = p.queue[:keep], min(p.next, keep)
}

func (p *producer) release(sends []send) {
	size := 0
	for i := range sends {
		if taken := sends[i].taken; taken != nil {
			size += taken.Size() + heldOverhead
			p.taken--
		}
	}
	clear(sends)
	p.relay.unanswered -= len(sends)
	if size > 0 {
		p.relay.hold(-size)
	}
	p.relay.eased.Notify()
}

func (r *relay) hold(bytes int) {
	r.held += bytes
	r.heldByAll.Add(int64(bytes))
}

// answering edits a SEND_RECEIPT or a SEND_ERROR. Clients demand answers in the
// order sent, so it waits behind those of earlier sends that were taken.
func (r *relay) answering(dst []byte, f wire.Frame, kind pb.Command_Type) (_ []byte, replaced bool) {
	c := readSend(arguments(f, kind)) // of which the first two fields are the same
	p := r.producers[c.producer]
	if p == nil {
		return r.inTurn(dst, f)
	}
	i := slices.IndexFunc(p.queue[p.next:], func(s send) bool { return s.taken == nil && !s.answered && s.sequence == c.sequence })
	switch {
	case i < 0 && p.closing:
		return dst, true
	case i < 0:
		return r.inTurn(dst, f)
	}

	i += p.next
	if kind == pb.Command_SEND_RECEIPT { // the broker has passed over any before it
		for j := p.next; j < i; j++ {
			p.queue[j].answered = p.queue[j].answered || p.queue[j].taken == nil
		}
	}
	p.queue[i].answered = true
	p.queue[i].failed = kind == pb.Command_SEND_ERROR && !refusesOnlyOne(arguments(f, kind))
	if p.taken > 0 || p.closing {
		p.queue[i].answer = bytes.Clone(f)
		p.advance()
		return dst, true
	}
	p.advance()
	return r.inTurn(dst, f)
}

// refusesOnlyOne reports whether a SEND_ERROR is the kind after which a client goes on.
func refusesOnlyOne(args []byte) bool {
	for f := range wire.SoundFields(args) {
		if f.Number == fieldSendError {
			return f.Int == uint64(pb.ServerError_NotAllowedError)
		}
	}
	return false
}

// appendReceipt appends the frame of a taken send's receipt.
func appendReceipt(dst []byte, producer uint64, s *send) []byte {
	var idRoom [24]byte
	id := wire.AppendInt(wire.AppendInt(idRoom[:0], fieldLedger, uint64(s.id.Ledger)), fieldEntry, uint64(s.id.Entry))
	var argsRoom [64]byte
	args := wire.AppendInt(wire.AppendInt(argsRoom[:0], fieldProducer, producer), fieldSequence, s.sequence)
	args = wire.AppendInt(wire.AppendText(args, fieldReceiptID, id), fieldReceiptHighest, s.highest)

	start := len(dst)
	dst = wire.AppendInt(wire.BeginFrame(dst), fieldType, uint64(pb.Command_SEND_RECEIPT))
	dst = wire.AppendText(dst, fieldReceipt, args)
	return wire.FinishFrame(dst, start, nil)
}

// pace holds the client back while it has sent too much that is not yet stored, or
// the owner is behind with far sends.
func (r *relay) pace(ctx context.Context) error {
	for {
		r.mu.Lock()
		held, farOn := r.held+len(r.told), r.farOn
		r.farOn = ""
		var eased <-chan struct{}
		if held > mostHeld || r.unanswered > mostUnanswered || r.held > 0 && r.heldByAll.Load() > mostHeldByAll {
			eased = r.eased.Next()
		}
		r.mu.Unlock()

		if farOn != "" {
			r.config.Inbox.Slow(ctx, farOn)
		}
		if eased == nil {
			return nil
		}
		if err := loop.Await(ctx, eased); err != nil {
			return err
		}
	}
}
