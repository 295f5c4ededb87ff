package topics

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrDamaged marks stored bytes that are not what tarry wrote. Trying again
// does not help.
var ErrDamaged = errors.New("damaged")

const (
	kindBlock   = 'B'
	kindJournal = 'J'

	envelopeSize = 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal fills in the first envelopeSize bytes of b:
//
//	't' 'y' | kind | format version | CRC32C u32 of all but itself | content
func seal(b []byte, kind byte) []byte {
	copy(b, []byte{'t', 'y', kind, formatVersion})
	binary.BigEndian.PutUint32(b[4:], checksum(b))
	return b
}

func checksum(b []byte) uint32 {
	return crc32.Update(crc32.Checksum(b[:4], castagnoli), castagnoli, b[envelopeSize:])
}

// unseal returns the content. The checksum comes first, so that a flipped bit
// is never taken for a newer format.
func unseal(b []byte, kind byte) ([]byte, error) {
	switch {
	case len(b) < envelopeSize || b[0] != 't' || b[1] != 'y' || b[2] != kind:
		return nil, fmt.Errorf("%w: not written by tarry", ErrDamaged)
	case binary.BigEndian.Uint32(b[4:]) != checksum(b):
		return nil, fmt.Errorf("%w: wrong checksum", ErrDamaged)
	case b[3] > formatVersion:
		return nil, errNewer("an entry of the index", int(b[3]))
	}
	return b[envelopeSize:], nil
}
