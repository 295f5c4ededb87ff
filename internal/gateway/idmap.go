package gateway

import (
	"slices"
	"time"

	"tarry/internal/wire"
)

const (
	// maxEntries is how many entries may be delivered under one ID at a time.
	maxEntries = 8
	// maxAckWords is the longest ack set that is followed bit by bit: 4,096
	// messages. A larger batch is held until it is acknowledged whole.
	maxAckWords = 64
	// A released ID is remembered for at least this many further releases or
	// this long, whichever ends first, and for at most twice that.
	releasedCount = 4096
	releasedTime  = time.Minute
)

// shownID is an ID as one consumer knows it.
type shownID struct {
	consumer uint64
	id       wire.ID
}

// A place is where the broker has a message.
type place struct {
	entry wire.ID
	batch *batch // nil unless the entry is a batch of copies that was taken apart
	index uint   // in that
}

// A mapping says what was delivered under a shown ID.
type mapping struct {
	// entries are where the broker has the message: its copies,
	// and the original if that came too. All have the same fingerprint.
	entries     []place
	fingerprint uint64
	// unacked has a bit for each message of a batch that is still to be
	// acknowledged. Empty means all of them.
	unacked []int64
	// shadows says that the entry which really has the shown ID may be with the
	// consumer too, though it is not among entries.
	shadows bool
}

// idMap maps the IDs that a connection's Shared consumers were shown back to
// the broker's. An ID that it does not know stands for itself.
//
// An ID is held from delivery until it is acknowledged or given back, and is
// never evicted meanwhile: its entries would stay unacknowledged for as long as
// the consumer stays connected. Once released it is remembered for a while, so
// that a late acknowledgement counts. Forgetting then costs at most a repeat.
type idMap struct {
	limit         int // on len(held)
	held          map[shownID]mapping
	recent, older map[shownID]mapping // released
	agedAt        time.Time
	// untracked is the latest delayed entry that was delivered under its own ID
	// while the map was full.
	untracked wire.ID
}

// delivery describes an entry on its way to a consumer.
type delivery struct {
	at          []place // one, in memory that the map may keep
	fingerprint uint64
	unacked     []int64
}

// hold records that d is delivered under the given ID, unless the map is full
// or the ID stands for a different message.
func (m *idMap) hold(shown shownID, d delivery) bool {
	p, held := m.held[shown]
	switch {
	case !held && len(m.held) >= m.limit, held && !p.admits(d):
		return false
	case !held:
		p.entries = slices.Clip(d.at)
	case !slices.Contains(p.entries, d.at[0]):
		p.entries = append(p.entries, d.at[0])
	}
	p.fingerprint, p.unacked = d.fingerprint, d.unacked
	if !held {
		p.shadows = d.at[0].entry != shown.id && !shown.id.After(m.untracked)
	}
	m.put(shown, p)
	return true
}

// admits reports whether d may be delivered under the same ID.
func (p mapping) admits(d delivery) bool {
	return p.fingerprint == d.fingerprint && (len(p.entries) < maxEntries || slices.Contains(p.entries, d.at[0]))
}

// unswapped records that an entry is delivered under its own ID. A delayed one
// is held as well: if its claim was lost a copy follows, and a client merges
// two acknowledgements of one ID. The fingerprint is computed only if needed.
func (m *idMap) unswapped(shown shownID, delayed bool, describe func() delivery) {
	delete(m.recent, shown)
	delete(m.older, shown)
	p, held := m.held[shown]
	switch {
	case !held && !delayed, m.hold(shown, describe()):
	case held:
		p.shadows = true
		m.put(shown, p)
	default:
		m.untracked = wire.Later(m.untracked, shown.id)
	}
}

// knows reports whether an ID is held or was lately released.
func (m *idMap) knows(shown shownID) bool {
	_, ok := m.find(shown)
	return ok
}

func (m *idMap) find(shown shownID) (p mapping, ok bool) {
	p, ok = m.held[shown]
	if !ok {
		p, ok = m.recent[shown]
		if !ok {
			p, ok = m.older[shown]
		}
	}
	return p, ok
}

func (m *idMap) empty() bool { return len(m.held)+len(m.recent)+len(m.older) == 0 }

// consume returns the mapping of a known ID that the consumer acknowledges or
// gives back, and releases the ID unless part of a batch remains. unacked is
// the acknowledgement's ack set.
func (m *idMap) consume(shown shownID, unacked []int64) mapping {
	p, held := m.held[shown]
	if !held {
		// Twice for one delivery: the second time may be meant for another.
		p, _ = m.find(shown)
		p.shadows = !slices.Contains(p.entries, place{entry: shown.id})
		return p
	}
	if len(unacked) > maxAckWords {
		return p
	}
	// Within a transaction each ack set clears one bit, and none clears all.
	if len(p.unacked) > 0 {
		unacked = slices.Clone(unacked[:min(len(unacked), len(p.unacked))])
		for i := range unacked {
			unacked[i] &= p.unacked[i]
		}
	}
	p.unacked = unacked
	if keepsAny(unacked) {
		m.put(shown, p)
	} else {
		m.release(shown, p)
	}
	return p
}

// restore holds an ID again because the broker refused its acknowledgement.
func (m *idMap) restore(shown shownID, p mapping) {
	if again, held := m.held[shown]; held {
		for _, entry := range p.entries {
			if !slices.Contains(again.entries, entry) && again.fingerprint == p.fingerprint && len(again.entries) < maxEntries {
				again.entries = append(again.entries, entry)
			}
		}
		p = again
	}
	p.unacked = nil
	m.put(shown, p)
}

// releaseAll releases the IDs of a consumer that has given everything back.
func (m *idMap) releaseAll(consumer uint64) {
	for shown, p := range m.held {
		if shown.consumer == consumer {
			m.release(shown, p)
		}
	}
}

func (m *idMap) put(shown shownID, p mapping) {
	if m.held == nil {
		m.held = map[shownID]mapping{}
	}
	m.held[shown] = p
}

func (m *idMap) release(shown shownID, p mapping) {
	delete(m.held, shown)
	if len(p.entries) == 1 && p.entries[0].entry == shown.id {
		return
	}
	if len(m.recent) >= releasedCount {
		clear(m.older)
		m.recent, m.older = m.older, m.recent
	}
	if m.recent == nil {
		m.recent = map[shownID]mapping{}
	}
	m.recent[shown] = p
}

// age forgets what was released long ago, and frees the maps that are empty.
func (m *idMap) age(now time.Time) {
	if len(m.held) == 0 {
		m.held = nil
	}
	if now.Sub(m.agedAt) >= releasedTime {
		m.recent, m.older, m.agedAt = nil, m.recent, now
	}
}
