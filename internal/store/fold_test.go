package store

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/require"

	"tarry/internal/wire"
	"tarry/topics"
)

// twin is the messages of one partition, as look-ups should have them.
type twin struct {
	*testing.T
	l        *Lookups
	random   *rand.Rand
	latest   map[topics.Key]Entry // by ID and item
	inIndex  map[topics.Key]Entry // each generation, until its due time
	sent     int64
	released int64
}

func nameOf(k topics.Key) topics.Key { return topics.Key{ID: k.ID, Item: k.Item} }

func (w *twin) put(entries []Entry) {
	w.random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	require.NoError(w, w.l.Put("t", len(entries), func(i int) Entry { return entries[i] }))
	for _, e := range entries {
		if last, known := w.latest[nameOf(e.Key)]; !known || e.version() >= last.version() {
			w.latest[nameOf(e.Key)] = e.put(time.Now(), Remember)
		}
		w.inIndex[e.Key] = e
		if e.Over {
			delete(w.inIndex, e.Key)
		}
	}
}

func (w *twin) dueAt() int64 {
	return time.Now().UnixMilli() + 1 + w.random.Int64N(1<<(6+w.random.IntN(16)))
}

func (w *twin) send() {
	var entries []Entry
	for range 1 + w.random.IntN(150) {
		w.sent++
		k := topics.Key{DueAt: w.dueAt(), ID: wire.ID{Ledger: 1, Entry: w.sent}}
		if w.sent%7 == 0 {
			k.ID, k.Item = wire.ID{Ledger: 2}, uint32(w.sent)
		}
		entries = append(entries, Entry{Key: k, Status: Waiting, Metadata: wire.AppendText(nil, wire.FieldKey, fmt.Sprint(w.sent%5))})
	}
	w.put(entries)
}

func (w *twin) waiting() (all []Entry) {
	for _, k := range slices.SortedFunc(maps.Keys(w.inIndex), topics.Key.Compare) {
		if w.inIndex[k].Status == Waiting {
			all = append(all, w.inIndex[k])
		}
	}
	return all
}

// change cancels some messages, and moves others.
func (w *twin) change() {
	var entries []Entry
	for _, e := range w.waiting() {
		switch w.random.IntN(20) {
		case 0:
			e.Status = Cancelled
			entries = append(entries, e)
		case 1:
			entries = append(entries, Entry{Key: e.Key, Status: Superseded})
			e.DueAt, e.Generation = w.dueAt(), e.Generation+1
			entries = append(entries, e)
		}
	}
	w.put(entries)
}

func (w *twin) deliver(after time.Duration) {
	time.Sleep(after)
	var entries []Entry
	for _, k := range slices.SortedFunc(maps.Keys(w.inIndex), topics.Key.Compare) {
		if e := w.inIndex[k]; k.DueAt <= time.Now().UnixMilli() {
			e.Over, w.released = true, k.DueAt
			if e.Status == Waiting {
				e.Status = Rewritten
			}
			entries = append(entries, e)
		}
	}
	w.put(entries)
}

func (w *twin) fold() {
	require.NoError(w, w.l.fold(w.Context(), func() (map[string]int64, int64, error) {
		floors := map[string]int64{}
		if len(w.inIndex) > 0 {
			floors["t"] = slices.MinFunc(slices.Collect(maps.Keys(w.inIndex)), topics.Key.Compare).DueAt
		}
		return floors, w.released, nil
	}))
}

func (w *twin) check() {
	var keyed, withKey []topics.Key
	for _, name := range slices.SortedFunc(maps.Keys(w.latest), topics.Key.Compare) {
		want := w.latest[name]
		got, err := w.l.Get("t", name.ID, name.Item)
		require.NoError(w, err)
		if want.forgotten(time.Now().Unix()) {
			require.Contains(w, []Status{0, Superseded}, got.Status)
			continue
		}
		require.True(w, want.Key == got.Key && want.Status == got.Status, "%+v is %+v", want, got)
		if key, _ := wire.Key(want.Metadata); key == "3" {
			keyed = append(keyed, want.Key)
		}
	}
	require.NoError(w, w.l.WithKey("t", "3", func(e Entry) error {
		if e.Status != Superseded {
			withKey = append(withKey, e.Key)
		}
		return nil
	}))
	require.Equal(w, keyed, withKey)

	var want, got []topics.Key
	for _, e := range w.waiting() {
		want = append(want, e.Key)
	}
	var after topics.Key
	if skip := w.random.IntN(len(want) + 1); skip > 0 && skip < len(want) {
		after, want = want[skip-1], want[skip:]
	}
	require.NoError(w, w.l.EachWaiting("t", after, topics.LastKey(math.MaxInt64), func(_, k topics.Key) bool {
		got = append(got, k)
		return true
	}))
	require.Equal(w, want, got)
}

func rowsOf(t *testing.T, s *Store) (n int) {
	require.NoError(t, s.lookups.scan(nil, newest, func(it *badger.Iterator) error {
		for it.Rewind(); it.Valid(); it.Next() {
			n++
		}
		return nil
	}))
	return n
}

func TestLookupsAgreeWithAMapAndEndEmpty(t *testing.T) {
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			s, err := Open("")
			require.NoError(t, err)
			defer s.Close()
			w := &twin{T: t, l: s.Lookups(1), random: rand.New(rand.NewPCG(seed, 0)), latest: map[topics.Key]Entry{}, inIndex: map[topics.Key]Entry{}}
			w.l.whole.Store(true)
			deliver := func() { w.deliver(time.Duration(w.random.Int64N(int64(20 * time.Minute)))) }
			steps := []func(){w.send, w.send, w.change, deliver, w.fold}
			for step := range 36 {
				steps[w.random.IntN(len(steps))]()
				if step%6 == 5 {
					w.check()
				}
			}
			w.deliver(40 * time.Minute)
			time.Sleep(Remember + time.Second)
			w.fold()
			require.Zero(t, rowsOf(t, s))
		})
	}
}

func TestLookupsThatNoOneUsesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := Open("")
		require.NoError(t, err)
		defer s.Close()
		for _, l := range []*Lookups{s.Lookups(1), s.Lookups(2)} {
			require.NoError(t, l.Put("t", 3*foldRows, func(i int) Entry {
				return Entry{Key: topics.Key{ID: wire.ID{Ledger: int64(i)}}, Status: Waiting}
			}))
		}
		both := rowsOf(t, s)
		s.shards[2].Release()
		require.NoError(t, s.Tidy(t.Context()))
		require.Equal(t, both, rowsOf(t, s))

		time.Sleep(keepUnused)
		require.NoError(t, s.Tidy(t.Context()))
		require.Equal(t, both/2, rowsOf(t, s))
		e, err := s.shards[1].Get("t", wire.ID{Ledger: 7}, 0)
		require.NoError(t, err)
		require.Equal(t, Waiting, e.Status)
	})
}
