package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
	"tarry/internal/sidecar"
)

func owned(s reporter) (n int) {
	for _, shard := range s.Status().Shards {
		if shard.Owned {
			n++
		}
	}
	return n
}

// awaitOwned waits until an instance owns so many shards, with their taps attached.
func (e *env) awaitOwned(s reporter, n int) {
	e.Helper()
	e.eventually(func(c *assert.CollectT) {
		assert.Equal(c, n, owned(s), "shards owned")
		assert.Empty(c, s.Status().NotReady)
	})
}

func TestShardsSpreadAndAreTakenOverAfterKill9AndSIGTERM(t *testing.T) {
	e := newEnv(t, 6)
	e.args = append(e.args, "--shards", "3")
	in := e.shared("billing")
	first := e.spawnFresh()
	e.awaitOwned(first, 3)
	const n = 600
	e.send(n, spread(n, far+5*time.Second, far+25*time.Second))
	second, third := e.spawnFresh(), e.spawnFresh()
	for _, p := range []*process{third, second, first} {
		e.awaitOwned(p, 1)
		require.Len(t, p.Status().Topics, 2)
	}

	in.awaitAtLeast(1)
	first.kill()
	in.awaitAtLeast(n / 2)
	second.terminate()
	e.awaitOwned(third, 3)
	e.send(60, after(far))
	require.Equal(t, n+60, in.wantAll())
	e.awaitDrained()
}

func TestRow20AFrozenOwnerIsReplacedAndHarmless(t *testing.T) {
	e := newEnv(t, 0)
	owner := e.spawnFresh()
	e.replaces(owner, func() (wake func()) {
		owner.signal(syscall.SIGSTOP)
		return func() { owner.signal(syscall.SIGCONT) }
	})
}

func TestACutOffOwnerIsReplacedAndHarmless(t *testing.T) {
	brokertest.Slow(t)
	e := newEnv(t, 0)
	network := e.network(e.broker.AdminURL())
	e.replaces(e.spawnFresh(network.args...), network.cut)
}

// replaces silences an owner amid its copies until a standby has taken over.
func (e *env) replaces(owner *process, silence func() (wake func())) {
	in := e.shared("billing")
	standby := e.spawnFresh()
	e.awaitOwned(owner, 1)
	require.Zero(e, owned(standby))
	// A burst is at most what falls due in one bucket and the lead.
	const perSecond, seconds, burst = 10, 36, 10 * 4
	e.send(perSecond*seconds, spread(perSecond*seconds, far, far+seconds*time.Second))
	in.awaitAtLeast(perSecond)
	wake := silence()
	e.awaitOwned(standby, 1)
	e.awaitTopic(standby, func(c *assert.CollectT, s sidecar.TopicStatus) { assert.Positive(c, s.Rewritten) })
	wake()
	e.send(20, after(far+5*time.Second))

	copied, repeats := in.wantEach()
	require.LessOrEqual(e, repeats, burst)
	require.Equal(e, len(e.sent)+repeats, copied, "no original came")
	e.eventually(func(c *assert.CollectT) {
		assert.Equal(c, []int{0, 1}, slices.Sorted(slices.Values([]int{owned(owner), owned(standby)})))
	})
	e.awaitDrained()
}
