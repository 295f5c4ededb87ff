package store

import (
	"context"
	"math"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"tarry/topics"
)

// The sightings of a message stay until nothing due before it waits. Where many
// messages have left the index long before their due time, as those of a key that is
// often reset do, their sightings are sifted out sooner.
const (
	// siftFrom is how many of a partition's must have left so.
	siftFrom = 100
	// longBefore, in seconds, is more than any lead.
	longBefore = 2 * 60 * 60
)

// early is the sightings of one partition's messages that have left so.
type early struct {
	count         int
	from, through int64 // their due times
}

func (e *early) add(dueAt int64) {
	if e.count == 0 {
		e.from, e.through = dueAt, dueAt
	}
	e.count, e.from, e.through = e.count+1, min(e.from, dueAt), max(e.through, dueAt)
}

// sift drops the sightings in a span that are older than the call, but for those of
// messages that wait. One that says that a message waits goes before the one that denies it.
func (l *Lookups) sift(ctx context.Context, prefix []byte, span early) error {
	serial, byID := l.settle(), append(slices.Clone(prefix[:lookupPrefixSize-1]), kindByID)
	err := l.siftRows(ctx, prefix, span, serial, func(s sighting) (keep bool, _ error) {
		if s.stage != uint8(Waiting) {
			return true, nil
		}
		e, err := l.storedUnder(byID, s.ID, s.Item)
		return e.Status == Waiting && e.DeliverAt() == s.DueAt, err
	})
	if err != nil {
		return err
	}
	return l.siftRows(ctx, prefix, span, serial, func(s sighting) (bool, error) { return s.stage == uint8(Waiting), nil })
}

// sifted is a row, and what is left of its value: nil if nothing.
type sifted struct {
	*row
	value []byte
}

// siftRows keeps each row's key and serial, so that it is as old as it was.
func (l *Lookups) siftRows(ctx context.Context, prefix []byte, span early, serial uint64, keep func(sighting) (bool, error)) error {
	for from := prefix; from != nil && ctx.Err() == nil; {
		var changed []sifted
		err := l.db().scan(prefix, serial, func(it *badger.Iterator) error {
			it.Seek(from)
			for from = nil; it.Valid(); it.Next() {
				if len(changed) == foldRows/8 || ctx.Err() != nil {
					from = it.Item().KeyCopy(nil)
					break
				}
				value, same, err := siftRow(it.Item(), span, keep)
				if err != nil {
					return err
				} else if !same {
					changed = append(changed, sifted{rowOf(it.Item()), value})
				}
			}
			return nil
		})
		if err == nil {
			err = l.write(func(b *batch) { putSifted(b, changed) })
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func putSifted(b *batch, rows []sifted) {
	for _, r := range rows {
		if r.value == nil {
			b.delete(r.row, r.serial)
		} else {
			b.set(r.key, r.value, r.serial)
		}
	}
}

func siftRow(item *badger.Item, span early, keep func(sighting) (bool, error)) (value []byte, same bool, failed error) {
	same = true
	err := readDueRow(item, func(first, last topics.Key, p *parser) {
		if first.DueAt > span.through || last.DueAt < span.from {
			return
		}
		var kept []byte
		for p.more() && failed == nil {
			s, stays := sighting{p.near(first), uint8(p.number())}, true
			if s.DueAt >= span.from && s.DueAt <= span.through {
				stays, failed = keep(s)
			}
			if same = same && stays; stays {
				kept = appendNumbers(appendNear(kept, s.Key, first), int64(s.stage))
			}
		}
		if kept != nil {
			value = append(appendNear(nil, last, first), kept...)
		}
	})
	if err != nil {
		return nil, false, err
	}
	return value, same, failed
}

// readDue notes a row by due time as dead, or else its sightings of messages that have left early.
func (s *step) readDue(item *badger.Item, floored uint64) error {
	prefix := string(item.Key()[:lookupPrefixSize])
	floor, holds := s.floors[prefix[8:lookupPrefixSize-1]]
	if !holds {
		floor = math.MaxInt64
	}
	return readDueRow(item, func(first, last topics.Key, p *parser) {
		if item.Version() < s.since || item.Version() < floored && last.DueAt < floor {
			s.dead = append(s.dead, rowOf(item))
			return
		}
		for far := (s.now + longBefore) * 1000; last.DueAt > far && p.more(); {
			if k, stage := p.near(first), p.number(); stage == stageOver && k.DueAt > far {
				left := s.early[prefix]
				left.add(k.DueAt)
				s.early[prefix] = left
			}
		}
	})
}
