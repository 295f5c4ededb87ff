package store

import (
	"encoding/binary"

	"tarry/internal/wire"
	"tarry/topics"
)

const (
	idSize  = 20
	keySize = 8 + idSize + 4
)

// In a row's key numbers have a fixed size, so that they sort. In its value they are varints.

func appendID(b []byte, id wire.ID, item uint32) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(id.Ledger))
	b = binary.BigEndian.AppendUint64(b, uint64(id.Entry))
	return binary.BigEndian.AppendUint32(b, item)
}

func parseID(b []byte) (_ wire.ID, item uint32) {
	return wire.ID{Ledger: int64(binary.BigEndian.Uint64(b)), Entry: int64(binary.BigEndian.Uint64(b[8:]))}, binary.BigEndian.Uint32(b[16:])
}

func appendKey(b []byte, k topics.Key) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(k.DueAt))
	return binary.BigEndian.AppendUint32(appendID(b, k.ID, k.Item), k.Generation)
}

func parseKey(b []byte) (k topics.Key) {
	k.DueAt, k.Generation = int64(binary.BigEndian.Uint64(b)), binary.BigEndian.Uint32(b[8+idSize:])
	k.ID, k.Item = parseID(b[8:])
	return k
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// appendNear appends a key as its difference from the first of its row.
func appendNear(b []byte, k, first topics.Key) []byte {
	return appendNumbers(b, k.DueAt-first.DueAt, k.ID.Ledger-first.ID.Ledger, k.ID.Entry-first.ID.Entry, int64(k.Item), int64(k.Generation))
}

// parser reads a row's value. Past a fault it gives zeros.
type parser struct {
	rest []byte
	err  error
}

// parse returns a parser of a value, which is never empty unless Badger could not read it.
func parse(value []byte) parser {
	if len(value) == 0 {
		return parser{err: errDamagedRow}
	}
	return parser{rest: value}
}

func (p *parser) more() bool { return len(p.rest) > 0 }

func (p *parser) number() int64 {
	n, size := binary.Varint(p.rest)
	if size <= 0 {
		*p = parser{err: errDamagedRow}
		return 0
	}
	p.rest = p.rest[size:]
	return n
}

// text shares the value's memory.
func (p *parser) text() (text []byte) {
	size := p.number()
	if size < 0 || size > int64(len(p.rest)) {
		*p = parser{err: errDamagedRow}
		return nil
	}
	text, p.rest = p.rest[:size:size], p.rest[size:]
	return text
}

func (p *parser) near(first topics.Key) topics.Key {
	return topics.Key{
		DueAt: first.DueAt + p.number(), ID: wire.ID{Ledger: first.ID.Ledger + p.number(), Entry: first.ID.Entry + p.number()},
		Item: uint32(p.number()), Generation: uint32(p.number()),
	}
}

// arena hands out small slices from a few large ones.
type arena struct{ free []byte }

// keep returns a copy of b.
func (a *arena) keep(b []byte) []byte {
	const most = 32 << 10
	if len(b) > len(a.free) {
		a.free = make([]byte, max(len(b), min(most, 16*len(b))))
	}
	kept := a.free[:len(b):len(b)]
	a.free = a.free[copy(kept, b):]
	return kept
}
