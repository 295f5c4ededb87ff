package e2e

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoundTripThroughEveryLevel(t *testing.T) {
	e := newEnv(t, 4)
	billing, audit := e.shared("billing"), e.shared("audit")
	tarry := e.start()
	const n = 1000
	// A 32 s bucket that starts over 13 s from now is still open.
	e.send(e.producer(pulsar.ProducerOptions{DisableBatching: true}), n, spread(n, far, 55*time.Second))

	e.awaitWaiting(tarry.Sidecar, n)
	e.awaitClaimed()
	used := map[string]bool{}
	e.eventually(func(c *assert.CollectT) {
		status := tarry.Sidecar.Status()
		for _, level := range status.Levels {
			used[level.Level] = used[level.Level] || level.Waiting > 0
		}
		assert.Zero(c, status.Waiting)
	})
	require.Equal(t, map[string]bool{"2s": true, "8s": true, "32s": true}, used)

	require.Equal(t, n, billing.wantAll())
	require.Equal(t, n, audit.wantAll())
	e.awaitClaimed()
	e.eventually(func(c *assert.CollectT) { assert.Equal(c, []string{"journal-0", "members"}, e.indexTopics()) })
}
