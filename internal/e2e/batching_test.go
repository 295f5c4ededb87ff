package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACrashAmidBatchedCopiesLosesAndRepeatsNothing(t *testing.T) {
	const n = 1000
	e := newEnv(t, 0)
	e.args = append(e.args, "--intake", "gateway", "--batch-copies", "50")
	direct := e.shared("direct")
	clock, trap := e.holdClock(), new(trap)
	doomed := e.startWrapped(trap.wrap)
	e.awaitAllServed(doomed)
	e.client, e.sender = e.through(e.startGateway()), nil
	relayed := e.shared("relayed")

	dueAt, messages := fromNow(time.Second), make([]pulsar.ProducerMessage, n)
	for i := range messages {
		messages[i] = pulsar.ProducerMessage{Payload: fmt.Append(nil, i), Key: fmt.Sprint("k", i), DeliverAt: dueAt}
	}
	all := e.sendAll(e.ownProducer(), messages...)
	e.awaitWaiting(doomed, n)
	trap.arm("amid copies")
	clock.release()
	e.eventually(func(c *assert.CollectT) { assert.True(c, trap.sprung.Load(), "the crash") })
	doomed.stop()
	e.awaitWaiting(e.start(), 0)

	direct.wantAll()
	relayed.wantAll()
	batched, apart, entries := direct.byPayload(), relayed.byPayload(), map[string]bool{}
	for i, m := range all {
		one, other := batched[string(m.Payload)], apart[string(m.Payload)]
		entries[entryOf(one.ID()).String()] = true
		require.Equal(t, m.ref(), one.Properties()["tarry.id"])
		require.Equal(t, m.ID, entryOf(other.ID()))
		require.Equal(t, []string{messages[i].Key, messages[i].Key}, []string{one.Key(), other.Key()})
	}
	require.Len(t, entries, n/50)
}
