// Package envelope wraps all that tarry stores in its own formats.
//
// It guarantees that damage is noticed, and is never taken for a newer format.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"tarry/internal/loop"
)

// ErrDamaged marks stored bytes that are not what tarry wrote. Trying again
// does not help.
var ErrDamaged = errors.New("damaged")

// The formats. A build learns to read one before any writes it, and writes it only
// for a feature that is in use, so that an upgrade can roll and be undone.
const (
	FirstFormat = 1
	// InboxFormat has records with no original, which a build of the first would
	// claim, and copy early.
	InboxFormat = 2
	// Newest is the last that this build reads.
	Newest = InboxFormat
)

// Newer returns the fatal error for something stored in a format after Newest.
func Newer(what string, format int) error {
	return loop.Fatal(fmt.Errorf("%s has format %d, and this tarry reads up to %d: upgrade tarry", what, format, Newest))
}

// Kind is what an envelope holds.
type Kind byte

// The kinds.
const (
	Block   Kind = 'B'
	Journal Kind = 'J'
	Inbox   Kind = 'I'
	Notice  Kind = 'N'
	Seek    Kind = 'S'
	History Kind = 'H'
	Ban     Kind = 'X'
)

// Size is how many bytes come before the content.
const Size = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal fills in the first Size bytes of b:
//
//	't' 'y' | kind | format | CRC32C u32 of all but itself | content
func Seal(b []byte, kind Kind, format int) []byte {
	copy(b, []byte{'t', 'y', byte(kind), byte(format)})
	binary.BigEndian.PutUint32(b[4:], checksum(b))
	return b
}

func checksum(b []byte) uint32 {
	return crc32.Update(crc32.Checksum(b[:4], castagnoli), castagnoli, b[Size:])
}

// Open returns the content. The checksum comes first, so that a flipped bit is
// never taken for a newer format.
func Open(b []byte, kind Kind) ([]byte, error) {
	switch {
	case len(b) < Size || b[0] != 't' || b[1] != 'y' || b[2] != byte(kind):
		return nil, fmt.Errorf("%w: not written by tarry", ErrDamaged)
	case binary.BigEndian.Uint32(b[4:]) != checksum(b):
		return nil, fmt.Errorf("%w: wrong checksum", ErrDamaged)
	case b[3] > Newest:
		return nil, Newer("an entry of the index", int(b[3]))
	}
	return b[Size:], nil
}
