package store

import (
	"bytes"
	"errors"

	"github.com/dgraph-io/badger/v4"
)

// A row by name leads to the waiting firing of a schedule, on any of the shard's partitions.
//
//	lineage u64 | 0 u64 | kind | name | 0 | partition's hash u64 | ledger u64 | entry u64 | item u32      the partition
const nameSuffixSize = 1 + 8 + idSize

// Firing is the entry of a schedule's next firing.
type Firing struct {
	Partition string
	Entry
}

func namesPrefix(root []byte) []byte {
	return append(append(append(make([]byte, 0, 96), root[:8]...), make([]byte, 8)...), kindByName)
}

// nameRow returns that of an entry. of is any of its partition's prefixes.
func nameRow(of, name []byte, e *Entry) []byte {
	row := append(append(namesPrefix(of), name...), 0)
	return appendID(append(row, of[8:lookupPrefixSize-1]...), e.ID, e.Item)
}

func putByName(b *batch, key []byte, partition string, e *Entry) {
	if e.Status != Waiting {
		b.delete(&row{key: key}, b.db.serial())
	} else if e.Rule != nil {
		b.set(key, []byte(partition), b.db.serial())
	}
}

// Firings returns those that wait under a schedule's name. There are several while
// one gives way to the next, or the schedule moves to another partition.
func (l *Lookups) Firings(name string) ([]Firing, error) {
	found, passed, err := l.firings(name)
	if passed && err == nil { // its successor may have come since the rows were read
		found, _, err = l.firings(name)
	}
	return found, err
}

func (l *Lookups) firings(name string) (found []Firing, passed bool, failed error) {
	prefix := append(append(namesPrefix(l.root()), name...), 0)
	err := l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		for it.Rewind(); it.Valid() && failed == nil; it.Next() {
			partition, err := it.Item().ValueCopy(nil)
			if err != nil {
				return err
			}
			f := Firing{Partition: string(partition)}
			id, item := parseID(it.Item().Key()[len(prefix)+8:])
			f.Entry, failed = l.Get(f.Partition, id, item)
			if f.Status == Waiting {
				found = append(found, f)
			}
			passed = passed || f.Status != Waiting
		}
		return nil
	})
	return found, passed, errors.Join(err, failed)
}

// EachName shows visit, in order, the names after one that may have a firing on a
// wanted partition, until it returns false.
func (l *Lookups) EachName(after string, wanted func(partition string) bool, visit func(name string) bool) error {
	prefix := namesPrefix(l.root())
	return l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		last := []byte(after)
		for it.Seek(append(append(bytes.Clone(prefix), after...), 1)); it.Valid(); it.Next() {
			key := it.Item().Key()
			name := key[len(prefix) : len(key)-nameSuffixSize]
			partition, err := it.Item().ValueCopy(nil)
			if err != nil {
				return err
			}
			if bytes.Equal(name, last) || !wanted(string(partition)) {
				continue
			}
			last = append(last[:0], name...)
			if !visit(string(name)) {
				break
			}
		}
		return nil
	})
}
