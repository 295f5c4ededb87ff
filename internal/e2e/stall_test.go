package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
	"tarry/internal/cluster"
	"tarry/internal/sidecar"
)

func inDueOrder(i int) time.Duration { return 7*24*time.Hour + time.Duration(i)*time.Microsecond }

// fillDelayIndex holds up tarry's claims until the broker has indexed the originals.
func (e *env) fillDelayIndex(n, indexed int) wrapped {
	held := make(chan struct{})
	tarry := e.startWrapped(func(c *cluster.Pulsar, _ func()) cluster.Cluster {
		return traced{Cluster: c, step: func(name string) {
			if name == "before claim" {
				select {
				case <-held:
				case <-e.Context().Done():
				}
			}
		}}
	})
	e.awaitState(tarry, sidecar.StateServed)
	e.sendNoise(n, 1, inDueOrder)
	e.eventually(func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, e.stats().Subscriptions["billing"].Delayed, int64(indexed))
	})
	close(held)
	e.awaitWaiting(tarry, n)
	e.awaitClaimed()
	return tarry
}

func TestTheStallOnDefaultSettingsIsEndedByAnUnload(t *testing.T) {
	e := newEnvOn(t, brokertest.Shared(t), 0)
	in := e.shared("billing")
	tarry := e.fillDelayIndex(52_000, 50_000)
	t.Parallel()
	e.send(1, after(far))

	require.Equal(t, 1, in.wantAll())
	e.awaitTopic(tarry, func(c *assert.CollectT, s sidecar.TopicStatus) { assert.EqualValues(c, 1, s.Unloads) })
	require.Zero(t, e.stats().Subscriptions["billing"].Delayed)
}

// The broker pauses here by itself, and would again after any number of unloads.
func TestAPauseThatAnUnloadDoesNotEndIsNotUnloadedAgain(t *testing.T) {
	brokertest.Slow(t)
	e := newEnvOn(t, brokertest.Shared(t), 0)
	e.shared("billing")
	e.sendNoise(52_000, 1, inDueOrder)
	e.eventually(func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, e.stats().Subscriptions["billing"].Delayed, int64(50_000))
	})
	t.Parallel()
	p := e.spawn()
	e.send(30, spread(30, far, far+time.Minute))
	p.awaitLog("an unload did not help")
	unloads := p.Status().Topics[0].Unloads
	time.Sleep(15 * time.Second)
	require.Equal(t, unloads, p.Status().Topics[0].Unloads)
}

func TestStaleEntriesAreUnloadedOnlyAboveTheLimit(t *testing.T) {
	e := newEnv(t, 0)
	in := e.shared("billing")
	tarry := e.fillDelayIndex(2000, 2000)
	e.send(1, after(far))
	require.Equal(t, 1, in.wantAll())
	require.Zero(t, tarry.Status().Topics[0].Unloads, "the partition was not stuck")
	tarry.stop()

	e.start("--unload-above", "1500")
	e.eventually(func(c *assert.CollectT) { assert.Zero(c, e.stats().Subscriptions["billing"].Delayed) })
}

func TestRow18AHerdDueInOneSecondBesideProbes(t *testing.T) {
	brokertest.Slow(t)
	e := newEnv(t, 0)
	probes := e.beside("probes", 0)
	in, probed := e.shared("billing"), probes.shared("billing")
	tarry := e.start("--topic", probes.topic)
	const herd = 20_000
	dueAt := time.Now().Add(far + 30*time.Second)
	probes.send(50, func(i int) time.Duration { return time.Until(dueAt) + time.Duration(i-10)*100*time.Millisecond })
	e.send(herd, func(i int) time.Duration { return time.Until(dueAt) + time.Duration(i%1000)*time.Millisecond })

	require.Equal(t, 50, probed.wantAll())
	require.Equal(t, herd, in.forgiving().wantAll())
	require.EqualValues(t, herd+50, e.metric(tarry.URL(), "tarry_lateness_seconds_count"))
}

func TestRow24ScrapesDoNotTouchTheIndex(t *testing.T) {
	e := newEnv(t, 0)
	in := e.shared("billing")
	admin := e.countAdmin()
	tarry := e.start("--admin-url", admin.URL)
	e.sendNoise(3000, 1, inDueOrder)
	e.awaitWaiting(tarry, 3000)
	e.awaitClaimed()
	index := "/" + e.config().IndexNamespace + "(/|$)"
	touches := func() string {
		var reads []string
		for _, bucket := range e.buckets() {
			reads = append(reads, bucket, bytesOut.FindString(string(e.call("GET", bucket+"/stats", nil))))
		}
		return fmt.Sprint(reads, admin.count(index))
	}
	// Look-ups may still be reading what was just filed.
	before := ""
	e.eventually(func(c *assert.CollectT) {
		last := before
		time.Sleep(3 * time.Second)
		before = touches()
		assert.Equal(c, last, before)
	})
	for range 100 {
		require.EqualValues(t, 3000, e.metric(tarry.URL(), "tarry_waiting_messages"))
	}
	require.Equal(t, before, touches())

	e.send(10, after(far))
	e.eventually(func(c *assert.CollectT) {
		e.metric(tarry.URL(), "tarry_lateness_seconds_count")
		assert.Len(c, in.all(), 10)
	})
	require.Equal(t, 10, in.wantAll())
}

var bytesOut = regexp.MustCompile(`"bytesOutCounter":\d+`)
