package store

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"tarry/internal/message"
	"tarry/internal/wire"
)

// A row by key names one message that has it. That of a replaced message moves to
// a kind of its own, since a key that is often reset has very many.
//
//	prefix | key's hash | ledger u64 | entry u64 | item u32      nothing, or 1 if it is known to wait no more

// keyHashSize is so large that no one can find two keys with the same hash.
const keyHashSize = 16

// labels are the texts by which a message is found.
type labels struct {
	key, idempotency, schedule []byte
	keyed                      bool
}

// labelsOf takes the properties only from messages that tarry has made.
func labelsOf(metadata []byte) (l labels) {
	var own bool
	for f := range wire.SoundFields(metadata) {
		switch {
		case f.Number == wire.FieldProducerName:
			own = message.IsDrafted(f.Bytes)
		case f.Number == wire.FieldKey:
			l.key, l.keyed = f.Bytes, true
		case f.Number == wire.FieldProperty && own:
			switch name, value := wire.Property(f.Bytes); string(name) {
			case message.PropertyIdempotency:
				l.idempotency = value
			case message.PropertySchedule:
				l.schedule = value
			}
		}
	}
	return l
}

// labelPrefix returns that of a partition's rows of a kind that have a text. of is any of its prefixes.
func labelPrefix(of []byte, kind byte, text string) []byte {
	row := append(make([]byte, 0, lookupPrefixSize+keyHashSize+idSize), of[:lookupPrefixSize-1]...)
	return appendHash(append(row, kind), text, keyHashSize)
}

func labelRow(of []byte, kind byte, text []byte, e *Entry) []byte {
	return appendID(labelPrefix(of, kind, string(text)), e.ID, e.Item)
}

// labelRows returns every row that may lead to an entry.
func labelRows(of []byte, e *Entry) (rows [][]byte) {
	l := labelsOf(e.Metadata)
	if l.keyed {
		rows = append(rows, labelRow(of, kindByKey, l.key, e), labelRow(of, kindReplaced, l.key, e))
	}
	if l.idempotency != nil {
		rows = append(rows, labelRow(of, kindIdempotent, l.idempotency, e))
	}
	if l.schedule != nil {
		rows = append(rows, nameRow(of, l.schedule, e))
	}
	return rows
}

// putByLabel adds the rows of a partition's entries to a batch. If known is set, each
// message has had its rows since it was filed.
func putByLabel(b *batch, of []byte, partition string, entries []Entry, known bool) {
	serial := b.db.serial()
	for i := range entries {
		e := &entries[i]
		isNew := !known || e.Status == Waiting || e.Status == Left
		if !isNew && e.Status != Replaced && e.Rule == nil {
			continue
		}
		l := labelsOf(e.Metadata)
		if l.keyed && e.Status == Replaced {
			moveReplaced(b, labelRow(of, kindByKey, l.key, e), serial)
		} else if l.keyed && isNew {
			b.set(labelRow(of, kindByKey, l.key, e), nil, serial)
		}
		if l.idempotency != nil && isNew {
			b.set(labelRow(of, kindIdempotent, l.idempotency, e), nil, serial)
		}
		if l.schedule != nil {
			putByName(b, nameRow(of, l.schedule, e), partition, e)
		}
	}
}

func moveReplaced(b *batch, byKey []byte, serial uint64) {
	moved := bytes.Clone(byKey)
	moved[lookupPrefixSize-1] = kindReplaced
	b.set(moved, nil, serial)
	b.delete(&row{key: byKey}, serial)
}

// WithKey shows visit the entries of the messages that have a key and are not
// replaced, in the order sent, until it fails.
func (l *Lookups) WithKey(partition, key string, visit func(Entry) error) error {
	return l.withKey(partition, key, false, visit)
}

// WaitingWithKey is WithKey for those that wait. It takes time by those, and little by the rest.
func (l *Lookups) WaitingWithKey(partition, key string, visit func(Entry) error) error {
	return l.withKey(partition, key, true, visit)
}

func (l *Lookups) withKey(partition, key string, onlyWaiting bool, visit func(Entry) error) (failed error) {
	const mendAtOnce = 1000
	prefix := labelPrefix(l.prefix(partition, 0), kindByKey, key)
	var replaced, ended []*row
	mend := func() error {
		defer func() { replaced, ended = nil, nil }()
		return l.mendKeyRows(replaced, ended)
	}
	err := l.db().scan(prefix, newest, func(it *badger.Iterator) error {
		for it.Rewind(); it.Valid() && failed == nil; it.Next() {
			if onlyWaiting && it.Item().ValueSize() > 0 {
				continue
			}
			id, item := parseID(it.Item().Key()[len(prefix):])
			var e Entry
			e, failed = l.Get(partition, id, item)
			switch {
			case e.Status == Replaced:
				replaced = append(replaced, rowOf(it.Item()))
			case e.Status == Waiting || e.Status != 0 && !onlyWaiting:
				failed = visit(e)
			case e.Status > Waiting && e.Status != Superseded:
				ended = append(ended, rowOf(it.Item()))
			}
			if len(replaced)+len(ended) == mendAtOnce {
				failed = cmp.Or(failed, mend())
			}
		}
		return nil
	})
	return errors.Join(err, failed, mend())
}

// mendKeyRows spares the next search some looks. Each row keeps its serial, so
// that a later one wins.
func (l *Lookups) mendKeyRows(replaced, ended []*row) error {
	if len(replaced)+len(ended) == 0 {
		return nil
	}
	return l.write(func(b *batch) {
		for _, r := range replaced {
			moveReplaced(b, r.key, r.serial)
		}
		for _, r := range ended {
			b.set(r.key, []byte{1}, r.serial)
		}
	})
}

// LatestWithKey returns the entries of the last messages that were sent with a key,
// replaced or not, in no order: at least most of them, if there are so many.
func (l *Lookups) LatestWithKey(partition, key string, most int) (all []Entry, _ error) {
	for _, kind := range []byte{kindByKey, kindReplaced} {
		some, err := l.latestWith(partition, kind, key, most)
		if err != nil {
			return nil, err
		}
		some = slices.DeleteFunc(some, func(e Entry) bool {
			return slices.ContainsFunc(all, func(o Entry) bool { return o.ID == e.ID && o.Item == e.Item })
		})
		all = append(all, some...)
	}
	return all, nil
}

// Idempotent returns the entry of the message that was sent with an idempotency key.
// Its Status is 0 if there is none.
func (l *Lookups) Idempotent(partition, key string) (Entry, error) {
	found, err := l.latestWith(partition, kindIdempotent, key, 1)
	if len(found) == 0 {
		return Entry{}, err
	}
	return found[0], err
}

func (l *Lookups) latestWith(partition string, kind byte, text string, most int) (found []Entry, failed error) {
	prefix := labelPrefix(l.prefix(partition, 0), kind, text)
	l.db().scanBack(prefix, func(key []byte) (more bool) {
		id, item := parseID(key[len(prefix):])
		var e Entry
		e, failed = l.Get(partition, id, item)
		if e.Status != 0 && e.Status != Superseded {
			found = append(found, e)
		}
		return failed == nil && len(found) < most
	})
	return found, failed
}
