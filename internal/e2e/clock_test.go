package e2e

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/cluster"
	"tarry/internal/sidecar"
	"tarry/internal/wire"
)

func TestRow07AWrongClockIsReportedAndDoesNoHarm(t *testing.T) {
	t.Parallel()
	const off = 5 * time.Minute
	for name, skews := range map[string][2]time.Duration{"fast": {off, off}, "slow": {-off, -off}, "stepped back": {0, -off}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, 0)
			in := e.shared("billing")
			var skew atomic.Int64
			skew.Store(int64(skews[0]))
			tarry := e.startWrapped(func(c *cluster.Pulsar, _ func()) cluster.Cluster {
				c.UseLocalClock(func() time.Time { return time.Now().Add(time.Duration(skew.Load())) })
				return c
			})
			e.send(100, spread(100, far, far+6*time.Second))
			in.awaitAtLeast(1)
			skew.Store(int64(skews[1]))

			require.Equal(t, 100, in.wantAll())
			require.InDelta(t, skews[1].Seconds(), tarry.Status().ClockSkewSeconds, 5)
			for _, m := range in.all() {
				require.WithinDuration(t, m.at, m.PublishTime(), time.Minute, "a copy's publish time")
			}
		})
	}
}

// stopped is a cluster whose time is what a test sets.
type stopped struct {
	cluster.Cluster
	now *atomic.Int64
}

func (s stopped) Now() time.Time { return time.UnixMilli(s.now.Load()) }

func TestRow23LongDelaysFireOnTheirDates(t *testing.T) {
	e := newEnv(t, 0)
	in := e.shared("billing")
	var now atomic.Int64
	sentAt := time.Now().UnixMilli()
	now.Store(sentAt)
	tarry := e.startWrapped(func(c *cluster.Pulsar, _ func()) cluster.Cluster { return stopped{c, &now} }, "--levels", "1m,1h,24h,720h")
	const lead = 2000
	delays := []int64{1<<31 - 1, 1<<31 + 1, 1<<32 - 1, 1<<32 + 1, (400 * 24 * time.Hour).Milliseconds()}
	for _, delay := range delays {
		e.sendRaw(wire.Outgoing{Metadata: due(time.UnixMilli(sentAt + delay))})
	}
	e.awaitWaiting(tarry, len(delays))
	e.awaitClaimed()
	filedIn := func(dueAt int64, levels ...string) bool {
		return slices.ContainsFunc(tarry.Status().Buckets, func(b sidecar.BucketStatus) bool {
			return b.Waiting > 0 && slices.Contains(levels, b.Level) && b.StartAt.UnixMilli() <= dueAt && dueAt < b.EndAt.UnixMilli()
		})
	}
	for _, delay := range delays {
		require.True(t, filedIn(sentAt+delay, "24h", "720h"), "%d ms: %+v", delay, tarry.Status().Buckets)
	}

	for i, delay := range delays {
		dueAt := sentAt + delay
		now.Store(dueAt - lead - 1)
		e.eventually(func(c *assert.CollectT) {
			assert.True(c, filedIn(dueAt, "1m"), "%d ms: %+v", delay, tarry.Status().Buckets)
		})
		time.Sleep(2 * time.Second)
		e.wantFaithful(i)

		now.Store(dueAt - lead)
		e.awaitWaiting(tarry, len(delays)-i-1)
		_, copied := e.stored()
		require.Len(t, copied, i+1)
		require.Equal(t, dueAt, copied[i].DeliverAt)
	}
	require.Empty(t, in.all(), "by the broker's clock none is due")
}
