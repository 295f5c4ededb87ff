package store

import (
	"errors"

	"github.com/dgraph-io/badger/v4"

	"tarry/internal/wire"
)

// A row by key names one message that has it.
//
//	prefix | key's hash | ledger u64 | entry u64 | item u32      nothing

// keyHashSize is so large that no one can find two keys with the same hash.
const keyHashSize = 16

// keyRow returns that of an entry, or nil if it has no key.
func keyRow(prefix []byte, e Entry) []byte {
	key, keyed := wire.Key(e.Metadata)
	if !keyed {
		return nil
	}
	row := append(make([]byte, 0, lookupPrefixSize+keyHashSize+idSize), prefix...)
	return appendID(appendHash(row, key, keyHashSize), e.ID, e.Item)
}

// putByKey adds the rows of entries to a batch. In look-ups that are whole, a
// message has had its row since it was filed.
func putByKey(b *batch, prefix []byte, entries []Entry, whole bool) {
	serial := b.db.serial()
	for _, e := range entries {
		if whole && e.Status != Waiting && e.Status != Left {
			continue
		}
		if row := keyRow(prefix, e); row != nil {
			b.set(row, nil, serial)
		}
	}
}

// WithKey shows visit the entries of the messages that have a key, in the order
// sent, until it fails.
func (l *Lookups) WithKey(partition, key string, visit func(Entry) error) (failed error) {
	prefix := appendHash(l.prefix(partition, kindByKey), key, keyHashSize)
	err := l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		for it.Rewind(); it.Valid() && failed == nil; it.Next() {
			id, item := parseID(it.Item().Key()[len(prefix):])
			var e Entry
			e, failed = l.Get(partition, id, item)
			if e.Status != 0 {
				failed = visit(e)
			}
		}
		return nil
	})
	return errors.Join(err, failed)
}
