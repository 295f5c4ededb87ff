package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRoundTripThroughEveryLevel(t *testing.T) {
	e := newEnv(t, 4)
	billing, audit := e.shared("billing"), e.shared("audit")
	tarry := e.start()
	const n = 1000
	// A 32 s bucket that starts over 13 s from now is still open.
	e.send(n, spread(n, far, 55*time.Second))

	used := map[string]bool{}
	e.eventually(func(c *assert.CollectT) {
		for _, level := range tarry.Status().Levels {
			used[level.Level] = used[level.Level] || level.Waiting > 0
		}
		assert.Equal(c, map[string]bool{"2s": true, "8s": true, "32s": true}, used)
	})

	require.Equal(t, n, billing.wantAll())
	require.Equal(t, n, audit.wantAll())
	e.awaitClaimed()
	e.awaitDrained()
}
