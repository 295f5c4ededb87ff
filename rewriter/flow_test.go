package rewriter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/cluster"
)

func TestWhatIsLeftUntaken(t *testing.T) {
	type subscriptions = map[string]cluster.SubscriptionStats
	taking := func(sent int64, permits int) cluster.SubscriptionStats {
		return cluster.SubscriptionStats{Durable: true, Backlog: 1, Sent: sent, Consumers: []cluster.ConsumerStats{{Permits: permits}}}
	}
	caughtUp := taking(100, 1)
	caughtUp.Backlog = 0
	for name, c := range map[string]struct {
		now  subscriptions
		want int64
	}{
		"the quickest counts":            {subscriptions{"a": taking(400, 0), "b": taking(150, 1)}, 700},
		"the broker is behind":           {subscriptions{"a": taking(100, 1)}, 1000},
		"the tap is no consumer":         {subscriptions{"a": taking(100, 1), "tarry-tap": taking(900, 1)}, 1000},
		"a new one has taken nothing":    {subscriptions{"a": taking(100, 1), "c": taking(900, 1)}, 1000},
		"an unload has reset the counts": {subscriptions{"a": taking(0, 1)}, 1000},
		"the consumers are stuck":        {subscriptions{"a": taking(100, 0)}, 0},
		"there is no consumer":           {subscriptions{"a": {Durable: true, Backlog: 1000}}, 0},
		"one has had all":                {subscriptions{"a": taking(100, 1), "b": caughtUp}, 0},
	} {
		var f flow
		startedAt := time.Now()
		f.see(cluster.Stats{Subscriptions: subscriptions{"a": taking(100, 1), "b": taking(100, 1), "tarry-tap": taking(0, 1)}}, startedAt)
		f.untaken = 1000
		f.see(cluster.Stats{Subscriptions: c.now}, startedAt.Add(time.Second))
		require.Equal(t, c.want, f.untaken, name)
	}
}
