package message_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/message"
	"tarry/internal/wire"
)

// dueAt returns the metadata of a delayed message, with more fields.
func dueAt(millis uint64, more string) []byte {
	return append(wire.AppendInt([]byte("\x0a\x03app\x10\x07\x18\x05"), wire.FieldDeliverAt, millis), more...)
}

func stampOf(entry int64) message.Stamp {
	return message.Stamp{Original: wire.ID{Ledger: 5, Entry: entry}, Partition: -1, Producer: message.CopyProducer(0), Sequence: 9, PublishTime: 100}
}

const (
	schemaOne = "\x82\x01\x01\x01"
	// A property, the key, the event time and the ordering key.
	ownFields = "\x22\x06\x0a\x01k\x12\x01v" + "\x32\x03key" + "\x60\x2a" + "\x92\x01\x01o"
)

func twoJoined(t *testing.T) wire.Outgoing {
	j := message.Joiner{Most: 10, MaxSize: 1000}
	require.True(t, j.Add(dueAt(90, schemaOne+ownFields), []byte("one"), stampOf(6)))
	require.True(t, j.Add(dueAt(80, schemaOne+"\xc8\x01\x01"), nil, stampOf(7))) // a null value
	return j.Close(stampOf(0))
}

func TestGoldenBatchOfCopies(t *testing.T) {
	const sent = "\x0a\x17\x0a\x12tarry.publish-time\x12\x015" + "\x0a\x15\x0a\x0etarry.producer\x12\x03app" + "\x0a\x13\x0a\x0etarry.sequence\x12\x017"
	entry := twoJoined(t)
	require.Equal(t, "\x00\x00\x00\x70"+"\x0a\x06\x0a\x01k\x12\x01v"+"\x12\x03key"+"\x28\x2a"+"\x3a\x01o"+
		"\x0a\x12\x0a\x08tarry.id\x12\x065:6:-1"+sent+"\xe0\x76\x5a"+"\x18\x03"+"one"+
		"\x00\x00\x00\x60"+"\x48\x01"+
		"\x0a\x12\x0a\x08tarry.id\x12\x065:7:-1"+sent+"\xe0\x76\x50"+"\x18\x00", string(entry.Payload))
	require.Equal(t, "\x0a\x0ctarry-copy-0\x10\x09\x18\x64"+schemaOne+"\x48\xdb\x01"+"\x58\x02"+"\x98\x01\x5a"+"\x3a\x09__local__", string(entry.Metadata))
	require.Equal(t, 2, entry.Messages)
}

func fieldsOf(metadata []byte) (all []string) {
	for f := range wire.SoundFields(metadata) {
		all = append(all, string(f.Raw))
	}
	return all
}

func TestAJoinedCopyIsRestoredToItsOriginal(t *testing.T) {
	entry := twoJoined(t)
	head, _ := wire.Inspect(entry.Metadata)
	require.True(t, message.IsJoined(head, entry.Metadata))
	parts, err := message.Parts(entry.Metadata, entry.Payload)
	require.NoError(t, err)
	copies, err := message.Split(entry.Metadata, entry.Payload)
	require.NoError(t, err)

	for i, want := range [][]byte{dueAt(90, schemaOne+ownFields+"\x48\x03"), dueAt(80, schemaOne+"\xc8\x01\x01\x48\x00")} {
		direct, id, ok := parts[i].Restore(message.AppendSchema(nil, entry.Metadata))
		require.True(t, ok)
		require.Equal(t, stampOf(int64(6+i)).Original, id)
		require.ElementsMatch(t, fieldsOf(want), fieldsOf(direct))
		split, _, _ := message.Restore(nil, copies[i].Metadata)
		require.ElementsMatch(t, fieldsOf(want), fieldsOf(split))
		require.Equal(t, time.UnixMilli(int64(90-10*i)), parts[i].ExpiryStart())
	}
}

func TestTheCopyOfAClientsBatchIsNotJoined(t *testing.T) {
	metadata, err := message.AppendCopy(nil, dueAt(90, "\x58\x02"), stampOf(6))
	require.NoError(t, err)
	head, _ := wire.Inspect(metadata)
	require.False(t, message.IsJoined(head, metadata))
}

func TestWhatMayShareAnEntry(t *testing.T) {
	for name, c := range map[string]struct {
		second       []byte
		mixed, byKey bool
	}{
		"its like":             {dueAt(100, "\x32\x01a"), true, true},
		"no compression":       {dueAt(90, "\x32\x01a\x40\x00"), true, true},
		"another key":          {dueAt(90, "\x32\x01b"), true, false},
		"no key":               {dueAt(90, ""), true, false},
		"an ordering key":      {dueAt(90, "\x32\x01a\x92\x01\x01o"), true, false},
		"one that is not due":  {second: dueAt(101, "\x32\x01a")},
		"another schema":       {second: dueAt(90, "\x32\x01a"+schemaOne)},
		"a compressed one":     {second: dueAt(90, "\x32\x01a\x40\x01")},
		"an encrypted one":     {second: dueAt(90, "\x32\x01a\x6a\x00")},
		"a batch":              {second: dueAt(90, "\x32\x01a\x58\x01")},
		"an unknown field":     {second: dueAt(90, "\x32\x01a\xf8\x07\x01")},
		"a malformed metadata": {second: dueAt(90, "\x32\x05a")},
	} {
		for byKey, want := range map[bool]bool{false: c.mixed, true: c.byKey} {
			j := message.Joiner{Most: 10, MaxSize: 1000, ByKey: byKey}
			require.True(t, j.Add(dueAt(90, "\x32\x01a"), []byte("one"), stampOf(6)))
			require.Equal(t, want, j.Add(c.second, []byte("two"), stampOf(7)), "%s, by key: %v", name, byKey)
			entry := j.Close(stampOf(0))
			copies, err := message.Split(entry.Metadata, entry.Payload)
			require.NoError(t, err)
			require.Equal(t, "one", string(copies[0].Payload))
			_, keyed := wire.Key(entry.Metadata)
			require.Equal(t, byKey, keyed)
		}
	}
}

func TestABatchOfCopiesKeepsToItsLimits(t *testing.T) {
	for maxSize := 300; maxSize < 1500; maxSize++ {
		j := message.Joiner{Most: 5, MaxSize: maxSize}
		for j.Add(dueAt(90, schemaOne), make([]byte, 50), stampOf(6)) {
			require.LessOrEqual(t, j.Len(), 5)
		}
		entry := j.Close(stampOf(0))
		require.LessOrEqual(t, len(entry.Metadata)+len(entry.Payload), maxSize)
		require.Positive(t, entry.Messages)
	}
}

func BenchmarkJoining(b *testing.B) {
	const burst = 5000
	metadata, payload := dueAt(90, "\x32\x03key"), make([]byte, 100)
	b.ReportAllocs()
	for b.Loop() {
		j, stamp := message.Joiner{Most: 100, MaxSize: 1 << 20}, stampOf(1<<48)
		j.Grow(burst * 260)
		for range burst {
			if j.Add(metadata, payload, stamp); j.Len() == j.Most {
				j.Close(stamp)
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*burst), "ns/msg")
}
