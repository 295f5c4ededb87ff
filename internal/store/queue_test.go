package store_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/loop"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

// shown is what a caller can see of items.
func shown(items []store.Item) (all []string) {
	for _, it := range items {
		all = append(all, fmt.Sprint(it.Record, it.Bucket, it.Block, it.CancelledIn))
	}
	return all
}

func TestTheQueueAgreesWithASortedSlice(t *testing.T) {
	s, err := store.Open("")
	require.NoError(t, err)
	defer s.Close()
	for seed := range uint64(5) {
		random, q := rand.New(rand.NewPCG(seed, 0)), s.NewQueue()
		twin, blocks := map[string][]store.Item{}, map[string]uint32{}
		for step := range 400 {
			topic, bucket := fmt.Sprint("topic", random.IntN(2)), fmt.Sprint("bucket", random.IntN(3))
			put := func(records ...topics.Record) {
				woken, err := q.Put(bucket, []topics.Block{{Number: blocks[bucket], Records: records}})
				require.NoError(t, err)
				require.Equal(t, []string{topic}, woken)
				blocks[bucket]++
			}
			switch all := twin[topic]; random.IntN(5) {
			default:
				var records []topics.Record
				for entry := range 1 + random.Int64N(4)*random.Int64N(4)*random.Int64N(12) {
					key := topics.Key{DueAt: random.Int64N(900), ID: wire.ID{Ledger: int64(step), Entry: entry}, Generation: random.Uint32N(2)}
					records = append(records, topics.Record{Topic: topic, Key: key, Metadata: fmt.Append(nil, step), Payload: make([]byte, 1+random.IntN(50))})
					all = append(all, store.Item{Record: records[entry], Bucket: bucket, Block: blocks[bucket]})
				}
				slices.SortFunc(all, func(a, b store.Item) int { return a.Compare(b.Key) })
				twin[topic] = all
				put(records...)
			case 0:
				if i := random.IntN(len(all) + 1); i < len(all) && all[i].CancelledIn == "" {
					all[i].CancelledIn, all[i].Superseded = bucket, step%2 == 0
					put(topics.Record{Topic: topic, Key: all[i].Key, Tombstone: true, Superseded: all[i].Superseded})
				}
			case 1:
				r := topics.Range{From: topics.FirstKey(random.Int64N(12) * 50), Through: topics.LastKey(random.Int64N(1000))}
				known, limit := map[string]uint32{"bucket0": blocks["bucket0"], "bucket1": blocks["bucket1"] / 2, "bucket2": blocks["bucket2"]}, 1+random.IntN(150)
				var want []store.Item
				for _, l := range all {
					if r.Has(l.Key) && l.Block < known[l.Bucket] {
						want = append(want, l)
					}
				}
				first, found := q.First(topic, r.From)
				i := slices.IndexFunc(all, func(l store.Item) bool { return l.Compare(r.From) >= 0 })
				require.True(t, found == (i >= 0) && (!found || first == all[i].Key), "seed %d, step %d", seed, step)

				got, more, err := q.Peek(topic, r, known, store.Limit{Items: limit, Bytes: 1 << 20})
				require.NoError(t, err)
				require.Equal(t, shown(want[:min(limit, len(want))]), shown(got), "seed %d, step %d", seed, step)
				require.Equal(t, len(got) < len(want), more)
				due := slices.DeleteFunc(slices.Clone(all), func(l store.Item) bool { return l.DueAt > r.Through.DueAt })
				require.Equal(t, min(len(due), 500), q.Count(topic, r.Through.DueAt, 500))
				require.NoError(t, q.Delete(got))
				twin[topic] = slices.DeleteFunc(all, func(l store.Item) bool {
					return slices.ContainsFunc(got, func(item store.Item) bool { return item.Key == l.Key })
				})
			}
		}
		require.NoError(t, q.Drop())
		_, left := q.First("topic0", topics.Key{})
		require.False(t, left)
	}
}

func TestADataDirectoryThatCannotBeUsedIsNamed(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(dir)
	require.NoError(t, err)
	defer s.Close()
	_, err = store.Open(dir)
	require.ErrorContains(t, err, "another tarry is using it")

	underAFile := filepath.Join(dir, "tarry.lock", "data")
	_, err = store.Open(underAFile)
	require.ErrorContains(t, err, "data directory "+underAFile)
}

func TestCloseReturnsWhenTheDirectoryHasGone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	s, err := store.Open(dir)
	require.NoError(t, err)
	q, blocks := s.NewQueue(), []topics.Block{{Records: []topics.Record{{Topic: "t"}}}}
	_, err = q.Put("b", blocks)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(dir))
	_, err = q.Put("b", blocks)
	require.True(t, loop.IsFatal(err))

	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	select {
	case err := <-closed:
		t.Log("Close returned", err)
	case <-time.After(20 * time.Second):
		t.Fatal("Close hangs")
	}
}

func TestACrowdIsManyThatAreDueTogether(t *testing.T) {
	s, err := store.Open("")
	require.NoError(t, err)
	defer s.Close()
	q := s.NewQueue()
	var records []topics.Record
	for n := range int64(2000) {
		dueAt := n * 100
		if n >= 1000 {
			dueAt = 200_000 + n
		}
		records = append(records, topics.Record{Topic: "t", Key: topics.Key{DueAt: dueAt, ID: wire.ID{Entry: n}}})
	}
	_, err = q.Put("b", []topics.Block{{Records: records}})
	require.NoError(t, err)
	require.False(t, q.Crowded("t", 200_000, 5000, 100))
	require.True(t, q.Crowded("t", 203_000, 5000, 999))
	require.False(t, q.Crowded("t", 203_000, 5000, 1000))
}
