package store_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

const fieldPartitionKey = 6

func newLookups(t *testing.T) (*store.Store, *store.Lookups) {
	s, err := store.Open("")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	require.NoError(t, s.Discarded(t.Context()))
	return s, s.Lookups(1)
}

func keyed(key string, publishedAt int64) []byte {
	return wire.AppendText(wire.PlainMetadata("app", 0, time.UnixMilli(publishedAt)), fieldPartitionKey, key)
}

func put(t *testing.T, l *store.Lookups, topic string, entries ...store.Entry) {
	require.NoError(t, l.Put(topic, len(entries), func(i int) store.Entry { return entries[i] }))
}

func TestTheLatestEntryWinsInWhateverOrderTheyArePut(t *testing.T) {
	_, l := newLookups(t)
	life := []store.Entry{
		{Status: store.Left}, {Status: store.Waiting}, {Status: store.Superseded}, {Status: store.Superseded, Over: true},
		{Key: topics.Key{Generation: 1}, Status: store.Waiting}, {Key: topics.Key{Generation: 1}, Status: store.Cancelled},
		{Key: topics.Key{Generation: 1}, Status: store.Cancelled, Over: true},
	}
	random := rand.New(rand.NewPCG(0, 0))
	for number := range int64(200) {
		id, latest := wire.ID{Ledger: 1, Entry: number}, 0
		for _, i := range random.Perm(len(life)) {
			entry := life[i]
			entry.ID, latest = id, max(latest, i)
			put(t, l, "t", entry)
			got, err := l.Get("t", id, 0)
			require.NoError(t, err)
			require.Equal(t, []any{life[latest].Status, life[latest].Generation}, []any{got.Status, got.Generation})
		}
	}
}

func TestLookupsKeepKeysTopicsAndShardsApart(t *testing.T) {
	s, l := newLookups(t)
	entry := func(number int64, key string) store.Entry {
		return store.Entry{Key: topics.Key{ID: wire.ID{Ledger: 1, Entry: number}}, Status: store.Waiting, Metadata: keyed(key, 1)}
	}
	numbers := func(entries []store.Entry, err error) (numbers []int64) {
		require.NoError(t, err)
		for _, entry := range entries {
			numbers = append(numbers, entry.ID.Entry)
		}
		return numbers
	}
	withKey := func(l *store.Lookups) (entries []store.Entry, _ error) {
		err := l.WithKey("t", "k", func(e store.Entry) error { entries = append(entries, e); return nil })
		return entries, err
	}
	other := s.Lookups(2)
	put(t, l, "t", entry(300, "k"), entry(2, "kk"), entry(1, "k"))
	put(t, l, "u", entry(4, "k"))
	put(t, other, "t", entry(5, "k"))
	require.Equal(t, []int64{1, 300}, numbers(withKey(l)))
	require.Equal(t, []int64{5}, numbers(withKey(other)))
}

func TestOnlyWhatNoLongerWaitsIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, l := newLookups(t)
		copyID := wire.ID{Ledger: 8, Entry: 9}
		put(t, l, "t", store.Entry{Status: store.Waiting},
			store.Entry{Key: topics.Key{Item: 1}, Status: store.Rewritten, Over: true, CopyTopic: "to", CopyID: copyID})
		get := func(item uint32) store.Entry {
			entry, err := l.Get("t", wire.ID{}, item)
			require.NoError(t, err)
			return entry
		}
		time.Sleep(store.Remember - time.Minute)
		require.Equal(t, []any{store.Rewritten, "to", copyID}, []any{get(1).Status, get(1).CopyTopic, get(1).CopyID})
		time.Sleep(2 * time.Minute)
		require.Zero(t, get(1).Status)
		require.Equal(t, store.Waiting, get(0).Status)
	})
}

func TestWhatANoteCancels(t *testing.T) {
	s, _ := newLookups(t)
	notes, id := s.NewNotes(), wire.ID{Ledger: 1, Entry: 2}
	require.NoError(t, notes.Add([]store.Note{
		{Topic: "t", ID: id, Batch: -1}, {Topic: "t", Key: "k", PublishTime: 100}, {Topic: "t-partition-1", Key: "one", PublishTime: 100},
	}))
	require.NoError(t, notes.Add([]store.Note{{Topic: "t", Key: "k", PublishTime: 50}}))
	cancels := func(r topics.Record) bool {
		_, yes, err := notes.Cancels(&r)
		require.NoError(t, err)
		return yes
	}
	named := []topics.Record{
		{Topic: "t-partition-0", Key: topics.Key{ID: id}},
		{Topic: "t-partition-0", Metadata: keyed("k", 100)},
		{Topic: "t-partition-1", Metadata: keyed("one", 1)},
	}
	for _, r := range named {
		require.True(t, cancels(r), "%+v", r)
	}
	for _, r := range []topics.Record{
		{Topic: "u", Key: topics.Key{ID: id}},
		{Topic: "t", Key: topics.Key{ID: id}, Metadata: wire.AppendInt(nil, wire.FieldBatchSize, 2)},
		{Topic: "t-partition-0", Metadata: keyed("k", 101)},
		{Topic: "t-partition-0", Metadata: keyed("one", 1)},
	} {
		require.False(t, cancels(r), "%+v", r)
	}
	notes.Applied()
	require.False(t, slices.ContainsFunc(named, cancels))
}
