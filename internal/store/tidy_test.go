package store_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

func TestLargeMessagesThatHavePassedGiveBackTheirDisk(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(dir)
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	q, all := s.NewQueue(), topics.Range{Through: topics.LastKey(1)}
	put := func(partition string, ledger int64) []store.Item {
		var records []topics.Record
		for entry := range int64(100) {
			records = append(records, topics.Record{Topic: partition, Key: topics.Key{ID: wire.ID{Ledger: ledger, Entry: entry}}, Payload: make([]byte, 32<<10)})
		}
		_, err := q.Put("bucket", []topics.Block{{Records: records}})
		require.NoError(t, err)
		items, _, err := q.Peek(partition, all, map[string]uint32{"bucket": 1}, store.Limit{Items: 1000, Bytes: 1 << 30})
		require.NoError(t, err)
		return items
	}
	kept := put("kept", 0)
	for round := range 2 {
		for ledger := range int64(30) {
			require.NoError(t, q.Delete(put("passing", ledger+int64(round)*100)))
		}
		require.NoError(t, s.Tidy(t.Context()))
		files, err := filepath.Glob(filepath.Join(dir, "*", "*.vlog"))
		require.NoError(t, err)
		require.LessOrEqual(t, len(files), 3, "of 16 MiB each, and one is the look-ups'")
	}
	items, _, err := q.Peek("kept", all, map[string]uint32{"bucket": 1}, store.Limit{Items: 1000, Bytes: 1 << 30})
	require.NoError(t, err)
	require.Equal(t, shown(kept), shown(items))

	q.Release("kept")
	q.Release("passing")
	require.True(t, q.Used("kept"))
	require.False(t, q.Used("passing"))
}
