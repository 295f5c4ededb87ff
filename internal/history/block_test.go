package history

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/envelope"
	"tarry/internal/message"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

const golden = "747948027cd8125ee807000466726f6d07018407070001020000000100000332016b0284070701010200000001000332016b03840707020102000000" +
	"01000332016b0484070703010200000001080105373a393a2d310332016b058407070401020801030202746f000332016b0684070705010200000001" +
	"000332016b0784070706010200000001000332016b"

func TestGoldenBlock(t *testing.T) {
	metadata := wire.AppendText(nil, wire.FieldKey, "k")
	var entries []store.Entry
	for n, status := range []store.Status{store.Left, store.Cancelled, store.Superseded, store.Replaced, store.Rewritten, store.Expired, store.Skipped} {
		key := topics.Key{DueAt: 900, ID: wire.ID{Ledger: 7, Entry: int64(n)}, Item: 1, Generation: 2}
		entries = append(entries, store.Entry{Key: key, Status: status, Over: status != store.Left, OverAt: 1000, Metadata: metadata})
	}
	entries[3].Change = message.Change{At: 5, By: "7:9:-1", Replaced: true}
	entries[4].CopyTopic, entries[4].CopyID, entries[4].CopyItem = "to", wire.ID{Ledger: 8, Entry: 1}, 3
	stored, rest := encodeBlock(1000, "from", entries)
	assert.Empty(t, rest)
	assert.Equal(t, golden, hex.EncodeToString(stored))
	stored, err := hex.DecodeString(golden)
	require.NoError(t, err)
	got, err := decodeBlock(stored)
	require.NoError(t, err)
	assert.Equal(t, block{1000, "from", entries}, got)

	stored[len(stored)-1]++
	_, err = decodeBlock(stored)
	require.ErrorIs(t, err, envelope.ErrDamaged)
	_, err = decodeBlock(envelope.Seal(stored, envelope.History, envelope.Newest+1))
	require.ErrorContains(t, err, "upgrade tarry")
}
