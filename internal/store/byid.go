package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"tarry/internal/wire"
)

// A row by ID has entries of one group, which is 256 neighbouring IDs, or as many
// items of one batch. An entry's place is the last byte of its entry or item number.
//
//	prefix | group | last place u8 | first place u8 | serial u64      each: place | entry
const (
	groupKeySize = lookupPrefixSize + idSize
	// idRowBytes is where a row is full. A look reads every row that spans its place.
	idRowBytes = 3 << 10
)

type group struct {
	id    wire.ID
	items uint32 // 0 for whole entries
}

func groupOf(id wire.ID, item uint32) (_ group, place byte) {
	if item == 0 {
		return group{id: wire.ID{Ledger: id.Ledger, Entry: id.Entry >> 8}}, byte(id.Entry)
	}
	return group{id, 1 + item>>8}, byte(item)
}

// at is the inverse of groupOf.
func (g group) at(place byte) (_ wire.ID, item uint32) {
	if g.items == 0 {
		return wire.ID{Ledger: g.id.Ledger, Entry: g.id.Entry<<8 | int64(place)}, 0
	}
	return g.id, (g.items-1)<<8 | uint32(place)
}

// putByID adds entries to a batch, in as few rows as it can.
func putByID(b *batch, prefix []byte, entries []Entry) {
	sorted := make([]*Entry, len(entries))
	for i := range entries {
		sorted[i] = &entries[i]
	}
	slices.SortFunc(sorted, func(a, b *Entry) int {
		if a.ID == b.ID {
			return cmp.Compare(a.Item, b.Item)
		}
		return a.ID.Compare(b.ID)
	})
	var memory arena
	var key, value, encoded []byte
	for len(sorted) > 0 {
		g, first := groupOf(sorted[0].ID, sorted[0].Item)
		last := first
		for value = value[:0]; len(sorted) > 0; sorted = sorted[1:] {
			own, place := groupOf(sorted[0].ID, sorted[0].Item)
			if own != g {
				break
			}
			encoded = sorted[0].appendTo(encoded[:0])
			if len(value) > 0 && len(value)+len(encoded) > idRowBytes {
				break
			}
			value, last = appendText(appendNumbers(value, int64(int8(place))), encoded), place
		}
		serial := b.db.serial()
		key = append(appendID(append(key[:0], prefix...), g.id, g.items), last, first)
		key = binary.BigEndian.AppendUint64(key, serial)
		b.set(memory.keep(key), memory.keep(value), serial)
	}
}

// eachOfRow shows visit a row's entries from one place through another, in memory of their own.
func eachOfRow(row *badger.Item, from, through byte, visit func(Entry)) error {
	var g group
	g.id, g.items = parseID(row.Key()[lookupPrefixSize:])
	return row.Value(func(value []byte) error {
		p := parse(value)
		for p.more() {
			place, encoded := byte(p.number()), p.text()
			if place > through {
				break
			} else if place < from {
				continue
			}
			id, item := g.at(place)
			e, err := parseEntry(id, item, bytes.Clone(encoded))
			if err != nil {
				return err
			}
			visit(e)
		}
		return p.err
	})
}

// latest is the entry that counts, of those of one message that have been seen.
type latest struct {
	Entry
	serial uint64
}

// see takes an entry of a row into account. A tombstone from the index has no
// metadata, and gets that of its record.
func (l *latest) see(e Entry, serial uint64) {
	other := latest{e, serial}
	if l.Status == 0 || cmp.Or(cmp.Compare(e.version(), l.version()), cmp.Compare(serial, l.serial)) > 0 {
		*l, other = other, *l
	}
	if len(l.Metadata) == 0 && other.Generation == l.Generation {
		l.Metadata = other.Metadata
	}
}

// Get returns a message's entry, whose Status is 0 if there is none.
func (l *Lookups) Get(partition string, id wire.ID, item uint32) (Entry, error) {
	g, place := groupOf(id, item)
	prefix := appendID(l.prefix(partition, kindByID), g.id, g.items)
	var found latest
	l.tidying.RLock()
	defer l.tidying.RUnlock()
	err := l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		for it.Seek(append(prefix, place)); it.Valid(); it.Next() {
			row := it.Item()
			if row.Key()[groupKeySize+1] > place {
				continue
			}
			err := eachOfRow(row, place, place, func(e Entry) {
				if l.trust.counts(e, row.Version()) {
					found.see(e, row.Version())
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || found.forgotten(time.Now().Unix()) {
		return Entry{}, err
	}
	return found.Entry, nil
}
