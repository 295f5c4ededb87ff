package gateway

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// Field numbers in the commands that come too often to be decoded whole.
const (
	fieldConsumer    protowire.Number = 1 // in MESSAGE, ACK, REDELIVER and FLOW
	fieldMessageID   protowire.Number = 2 // in MESSAGE
	fieldUnacked     protowire.Number = 4 // in MESSAGE
	fieldPermits     protowire.Number = 2 // in FLOW
	fieldAckType     protowire.Number = 2
	fieldAckIDs      protowire.Number = 3
	fieldAckTxn      protowire.Number = 6
	fieldAckRequest  protowire.Number = 8
	fieldRedelivered protowire.Number = 2
	fieldType        protowire.Number = 1 // in any command
	fieldReceipt                      = protowire.Number(pb.Command_SEND_RECEIPT)

	fieldProducer       protowire.Number = 1 // in SEND and its answers
	fieldSequence       protowire.Number = 2
	fieldSendTxnLeast   protowire.Number = 4
	fieldSendTxnMost    protowire.Number = 5
	fieldSendHighest    protowire.Number = 6
	fieldSendChunk      protowire.Number = 7
	fieldSendError      protowire.Number = 3
	fieldReceiptID      protowire.Number = 3
	fieldReceiptHighest protowire.Number = 4

	fieldLedger protowire.Number = 1 // in an ID
	fieldEntry  protowire.Number = 2
	fieldAckSet protowire.Number = 5

	fieldBrokerIndex protowire.Number = 2 // in a broker's own metadata
)

func command(f wire.Frame) []byte { return f[8 : 8+binary.BigEndian.Uint32(f[4:])] }

// arguments returns the encoded part of a command that is particular to its
// type. Its field number is the type's.
func arguments(f wire.Frame, kind pb.Command_Type) []byte {
	for field := range wire.SoundFields(command(f)) {
		if field.Number == protowire.Number(kind) {
			return field.Bytes
		}
	}
	return nil
}

// appendID appends field n: the encoded ID like, moved to another entry.
func appendID(dst []byte, n protowire.Number, like []byte, entry wire.ID) []byte {
	id := wire.AppendInt(make([]byte, 0, 64), fieldLedger, uint64(entry.Ledger))
	id = wire.AppendInt(id, fieldEntry, uint64(entry.Entry))
	for f := range wire.SoundFields(like) {
		if f.Number != fieldLedger && f.Number != fieldEntry {
			id = append(id, f.Raw...)
		}
	}
	return wire.AppendText(dst, n, id)
}

// readAckSet reads the ack set of an encoded ID, packed or not. It stops one
// word past maxAckWords.
func readAckSet(id []byte) (set []int64) {
	for f := range wire.SoundFields(id) {
		if f.Number != fieldAckSet {
			continue
		}
		if f.Type == protowire.VarintType && len(set) <= maxAckWords {
			set = append(set, int64(f.Int))
		}
		for b := f.Bytes; len(set) <= maxAckWords; {
			word, n := protowire.ConsumeVarint(b)
			if n < 0 {
				break
			}
			set, b = append(set, int64(word)), b[n:]
		}
	}
	return set
}

// appendWithArguments appends f, a frame without a body, with other arguments.
func appendWithArguments(dst []byte, f wire.Frame, kind pb.Command_Type, arguments []byte) []byte {
	start := len(dst)
	return wire.FinishFrame(appendCommand(dst, f, kind, arguments), start, nil)
}

// appendCommand begins a frame with the command of f, but with other arguments.
func appendCommand(dst []byte, f wire.Frame, kind pb.Command_Type, arguments []byte) []byte {
	dst = wire.BeginFrame(dst)
	for field := range wire.SoundFields(command(f)) {
		if field.Number != protowire.Number(kind) {
			dst = append(dst, field.Raw...)
		}
	}
	return wire.AppendText(dst, protowire.Number(kind), arguments)
}

// appendMessage appends a MESSAGE like that of a, under another ID and with another body.
// The ack set is of a's messages, so it is kept only if the body has them all.
func appendMessage(dst []byte, a *arrival, id wire.ID, body *wire.Body, whole bool) []byte {
	args := make([]byte, 0, 128)
	for f := range wire.SoundFields(a.args) {
		if f.Number == fieldMessageID {
			args = appendID(args, fieldMessageID, f.Bytes, id)
		} else if whole || f.Number != fieldUnacked {
			args = append(args, f.Raw...)
		}
	}
	start := len(dst)
	return wire.FinishFrame(appendCommand(dst, a.frame, pb.Command_MESSAGE, args), start, body)
}
