package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/trial"
	"tarry/internal/wire"
)

func TestExplainNamesOnlyBoundsThatFit(t *testing.T) {
	at := func(s int) time.Time { return time.Unix(1_800_000_000+int64(s), 0) }
	original := func(came int) trial.Delivery { return trial.Delivery{At: at(came)} }
	copyOf := func(entry int64, written, came int) trial.Delivery {
		return trial.Delivery{Entry: wire.ID{Entry: entry}, CopiedAt: at(written), At: at(came)}
	}
	during := func(kind string, from, to int) []fault {
		return []fault{{Kind: kind, StartAt: at(from), EndAt: at(to)}}
	}
	// Each is sent at 0 and due at 30.
	for name, c := range map[string]struct {
		first, again trial.Delivery
		faults       []fault
		want         *figure
		index        int
	}{
		"an acknowledgement lost in an unload":  {copyOf(1, 25, 30), copyOf(1, 25, 32), during(faultUnload, 30, 31), figRedelivered, 0},
		"an entry sent twice with no fault":     {original(30), original(30), nil, figRedelivered, -1},
		"a crash after the second claim":        {copyOf(1, 25, 30), original(50), during(faultBroker, 35, 49), figSecondClaim, 0},
		"a crash long after it":                 {copyOf(1, 25, 30), original(120), during(faultBroker, 100, 119), figUnexplained, -1},
		"a crash that the original outlived":    {original(35), copyOf(1, 38, 38), during(faultBroker, 10, 34), figFirstClaim, 0},
		"a crash, and a copy in time":           {original(30), copyOf(1, 25, 30), during(faultBroker, 5, 20), figUnexplained, -1},
		"an outage over the due time":           {original(30), copyOf(1, 33, 33), during(faultOutage, 0, 32), figOutlasted, 0},
		"a kill, and a copy in time":            {original(30), copyOf(1, 25, 30), during(faultKill, 0, 3), figUnexplained, -1},
		"a late copy with no outage":            {original(30), copyOf(1, 33, 33), during(faultUnload, 0, 1), figUnexplained, -1},
		"two copies round a freeze":             {copyOf(1, 28, 30), copyOf(2, 25, 34), during(faultFreeze, 25, 34), figFrozen, 0},
		"two copies round a kill":               {copyOf(1, 25, 30), copyOf(2, 28, 30), during(faultKill, 25, 27), figUnexplained, -1},
		"two copies long after a freeze's over": {copyOf(1, 25, 30), copyOf(2, 28, 30), during(faultFreeze, 5, 10), figUnexplained, -1},
	} {
		bound, index := explain(at(0), []trial.Delivery{c.first}, c.again, c.faults)
		require.Equal(t, []any{c.want.key, c.index}, []any{bound.key, index}, name)
	}
}

func TestFaultsFollowTheSeedAndCoverEveryKind(t *testing.T) {
	for _, n := range []int{len(faultKinds), 200} {
		plan := planFaults(3, n, time.Minute)
		require.Equal(t, plan, planFaults(3, n, time.Minute))
		require.NotEqual(t, plan, planFaults(4, n, time.Minute))
		kinds := map[string]int{}
		for _, f := range plan {
			kinds[f.kind]++
			require.Less(t, f.after, time.Minute)
		}
		require.Len(t, plan, n)
		require.Len(t, kinds, len(faultKinds))
	}
}

func TestANewIDNeedsASendThatAFaultBroke(t *testing.T) {
	at := func(s int) time.Time { return time.Unix(1_800_000_000+int64(s), 0) }
	copies := func(places ...int) (h trial.History) {
		for entry, place := range places {
			id := wire.MakeUp(wire.ID{Ledger: 7}, place)
			h.Deliveries = append(h.Deliveries, trial.Delivery{ID: id, Entry: wire.ID{Entry: int64(entry)}, CopiedAt: at(30), At: at(30)})
		}
		return h
	}
	once := []*failedSend{{via: loneGateway, partition: "load-0", sentAt: at(10), failedAt: at(11)}}
	struck := func(kind, target string, from int) fault {
		return fault{Kind: kind, Target: target, StartAt: at(from), EndAt: at(from + 2)}
	}
	for name, c := range map[string]struct {
		history trial.History
		failed  []*failedSend
		fault   fault
		want    *figure
	}{
		"its gateway was killed":              {copies(1, 2), once, struck(faultKill, loneGateway, 10), figResent},
		"the inbox was unloaded":              {copies(1, 2), once, struck(faultUnloadIndex, "the index", 10), figResent},
		"its partition was unloaded":          {copies(1, 2), once, struck(faultUnload, "load-0", 10), figResent},
		"the inbox could not be opened again": {copies(1, 2), once, struck(faultBroker, "the broker", 0), figResent},
		"the broker was long back":            {copies(1, 2), once, struck(faultBroker, "the broker", -3), figUnexplained},
		"it was sent only once":               {copies(1, 2), nil, struck(faultKill, loneGateway, 10), figUnexplained},
		"more IDs than sends":                 {copies(1, 2, 3), once, struck(faultKill, loneGateway, 10), figUnexplained},
		"another gateway was killed":          {copies(1, 2), once, struck(faultKill, "instance 1", 10), figUnexplained},
		"an outage spared it":                 {copies(1, 2), once, struck(faultOutage, everyInstance, 10), figUnexplained},
		"the kill came later":                 {copies(1, 2), once, struck(faultKill, loneGateway, 12), figUnexplained},
		"two copies of one send":              {copies(1, 1), once, struck(faultKill, loneGateway, 10), figUnexplained},
		"a frozen owner's two copies":         {copies(1, 2, 1), once, struck(faultFreeze, "instance 1", 29), figFrozen},
		"a frozen gateway writes none":        {copies(1, 1), once, struck(faultFreeze, loneGateway, 29), figUnexplained},
	} {
		bound, _ := explainNth(c.history, len(c.history.Deliveries)-1, c.failed, []fault{c.fault})
		require.Equal(t, c.want.key, bound.key, name)
	}
}
