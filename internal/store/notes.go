package store

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"tarry/internal/wire"
	"tarry/topics"
)

// Note is a cancel that has been published, and cannot be applied before the
// look-ups are whole.
type Note struct {
	Topic string // whole, or with a Key perhaps one partition
	ID    wire.ID
	Batch int // -1 for none
	// Key, if set, stands for the messages with that key published by a time.
	Key         string
	PublishTime int64
}

// Notes lets the rewriter honour such cancels without waiting for the look-ups.
//
//	number u32 | topic's hash u64 | ID, or key's hash      the latest publish time
type Notes struct {
	db     *database
	number uint32
	adding sync.Mutex
	any    atomic.Bool
}

// NewNotes returns empty notes.
func (s *Store) NewNotes() *Notes { return &Notes{db: s.loaded, number: s.prefixes.Add(1)} }

func (n *Notes) key(note Note) []byte {
	b := appendHash(binary.BigEndian.AppendUint32(make([]byte, 0, 32), n.number), note.Topic, 8)
	if note.Key != "" {
		return appendHash(b, note.Key, keyHashSize)
	}
	return appendID(b, note.ID, uint32(note.Batch+1))
}

// covers reports whether there is a note like this one, and of its publish time or later.
func (n *Notes) covers(note Note) (bool, error) {
	value, err := n.db.get(n.key(note))
	if value == nil || err != nil {
		return false, err
	}
	p := parse(value)
	return p.number() >= note.PublishTime, n.db.store.fatal(p.err)
}

// Add records notes.
func (n *Notes) Add(notes []Note) error {
	n.adding.Lock()
	defer n.adding.Unlock()
	fresh := map[string]int64{}
	for _, note := range notes {
		if covered, err := n.covers(note); err != nil {
			return err
		} else if key := string(n.key(note)); !covered {
			fresh[key] = max(fresh[key], note.PublishTime)
		}
	}
	if len(notes) == 0 {
		return nil
	}
	n.any.Store(true)
	return n.db.write(func(b *batch) {
		serial := n.db.serial()
		for key, publishTime := range fresh {
			b.set([]byte(key), appendNumbers(nil, publishTime), serial)
		}
	})
}

// Applied says that every note has become a tombstone.
func (n *Notes) Applied() { n.any.Store(false) }

// Cancels reports whether a note cancels r.
func (n *Notes) Cancels(r topics.Record) (bool, error) {
	if !n.any.Load() {
		return false, nil
	}
	head, _ := wire.Inspect(r.Metadata)
	if head.Messages > 1 { // one message of a batch cannot speak for the rest
		return false, nil
	}
	whole, _ := wire.SplitPartition(r.Topic)
	names := []Note{{Topic: whole, ID: r.ID, Batch: int(r.Item) - 1}}
	if r.Item == 0 {
		names = append(names, Note{Topic: whole, ID: r.ID}) // as the Go client prints it
	}
	if key, _ := wire.Key(r.Metadata); key != "" {
		names = append(names, Note{Topic: whole, Key: key, PublishTime: head.PublishTime}, Note{Topic: r.Topic, Key: key, PublishTime: head.PublishTime})
	}
	for _, name := range names {
		if yes, err := n.covers(name); yes || err != nil {
			return yes, err
		}
	}
	return false, nil
}

// Drop frees the disk space of notes that are no longer used.
func (n *Notes) Drop() error { return n.db.drop(binary.BigEndian.AppendUint32(nil, n.number)) }
