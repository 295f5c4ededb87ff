package message

import "encoding/binary"

// Change says when a message was cancelled, moved or replaced, and by whom. It is
// the note of a tombstone. Those of the first release have none.
type Change struct {
	At int64 // Unix milliseconds
	// By is a token's name, a producer's or, if Replaced, the ID of the later message.
	By       string
	Replaced bool
}

const (
	changeReplaced = 1
	// mostBy keeps a tombstone small, whatever a producer calls itself.
	mostBy = 100
)

// Encode returns the note, which is nil for the zero Change:
//
//	flags uvarint | at uvarint | by
func (c Change) Encode() []byte {
	if c == (Change{}) {
		return nil
	}
	note := make([]byte, 1, 8+len(c.By))
	if c.Replaced {
		note[0] = changeReplaced
	}
	return append(binary.AppendUvarint(note, uint64(c.At)), c.By[:min(len(c.By), mostBy)]...)
}

// DecodeChange is the inverse of Encode. A note that it cannot read says nothing.
func DecodeChange(note []byte) Change {
	flags, n := binary.Uvarint(note)
	if n <= 0 {
		return Change{}
	}
	at, m := binary.Uvarint(note[n:])
	if m <= 0 {
		return Change{}
	}
	return Change{At: int64(at), By: string(note[n+m:]), Replaced: flags&changeReplaced != 0}
}
