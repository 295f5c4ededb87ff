package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/cluster"
	"tarry/internal/fakecluster"
	"tarry/internal/sim"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

func batching(intake string) sim.Options {
	return sim.Options{Args: []string{"--intake", intake, "--batch-copies", "20"}}
}

// crowd is so many messages with one delay, and three keys in turn.
func crowd(w *sim.World, n int, after time.Duration) []sim.Draft {
	all := slices.Repeat(drafts(w, after), n)
	for i := range all {
		all[i].Key = fmt.Sprint(i % 3)
	}
	return all
}

func joined(w *sim.World) int {
	return len(slices.DeleteFunc(w.Arrivals(), func(a sim.Arrival) bool { return a.Item == 0 }))
}

func TestAFaultAtEachCallOfABatchedBurst(t *testing.T) {
	at := func(call fakecluster.Call) bool {
		return call.Op == "Send" && strings.HasPrefix(wire.LocalName(call.Topic), "journal") || call.Topic == sim.Topic && call.Op != "Partitions" && call.Op != "Cursors"
	}
	for _, intake := range []string{"gateway", "both"} {
		t.Run(intake, func(t *testing.T) {
			sim.Sweep(t, sim.Plan{Options: batching(intake), At: at, Runs: 40, Workload: func(w *sim.World) {
				w.Start()
				gateway := w.StartGateway()
				w.SendThrough(gateway, drafts(w, time.Second)...)
				sent := w.SendThrough(gateway, crowd(w, 110, 4*time.Second)...)
				w.SleepUntil(sent[0].DueAt.Add(6 * time.Second))
				requireNeverEarly(w, sent)
				unseen := w.Logs.FilterMessageSnippet("copies are written singly").Len() > 0
				require.True(w.T, unseen || joined(w) >= 50, "only a failed look at the topic may prevent batches")
			}})
		})
	}
}

func TestACrashAmidBatchesLosesAndRepeatsNothing(t *testing.T) {
	sim.Run(t, batching("gateway"), func(w *sim.World) {
		in := w.Start()
		w.SendThrough(w.StartGateway(), crowd(w, 400, 20*time.Second)...)
		w.Intercept(func(_ *sim.Instance, call fakecluster.Call) fakecluster.Fault {
			if call.Op != "Send" || call.Topic != sim.Topic {
				return fakecluster.Fault{}
			}
			w.Intercept(nil)
			return fakecluster.Fault{Effect: fakecluster.Half, Err: sim.ErrInjected, Then: func() { in.Crash(time.Second) }}
		})
		w.Allow.Late = 5 * time.Second
		w.Finish()
		require.Equal(w.T, 400, joined(w))
		resumed := w.Logs.FilterMessage("resuming a burst").All()
		require.Len(w.T, resumed, 1)
		require.EqualValues(w.T, 200, resumed[0].ContextMap()["already written"])
	})
}

func TestOnlyACrowdIsBatchedAndItKeepsItsOrder(t *testing.T) {
	sim.Run(t, batching("gateway"), func(w *sim.World) {
		w.Cluster.SetPolicies(sim.Topic, cluster.Policies{MaxMessageSize: 2000})
		w.Start()
		gateway := w.StartGateway()
		few := w.SendThrough(gateway, crowd(w, 50, 10*time.Second)...)
		w.SleepUntil(few[0].DueAt.Add(time.Second))
		require.Len(w.T, w.Arrivals(), 50)
		require.Zero(w.T, joined(w))

		many := w.SendThrough(gateway, crowd(w, 300, 10*time.Second)...)
		w.Finish() // so none was refused as too large
		require.Greater(w.T, joined(w), 290)
		slices.SortFunc(many, func(a, b *sim.Message) int { return a.ID.Compare(b.ID) })
		for i, a := range w.Arrivals()[50:] {
			require.Equal(w.T, many[i].Payload, a.Payload)
		}
	})
}

func TestKeysAreNotMixedWhereASubscriptionMayBeKeyShared(t *testing.T) {
	for name, subscribe := range map[string]func(*sim.World){
		"Key_Shared": func(w *sim.World) { w.Consume(sim.Topic, "keyed", pb.Subscribe_Key_Shared) },
		"unknown":    func(w *sim.World) { require.NoError(w.T, w.App.CreateTopic(w.T.Context(), sim.Topic, "idle", nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, batching("gateway"), func(w *sim.World) {
				subscribe(w)
				w.Start()
				gateway := w.StartGateway()
				w.SendThrough(gateway, drafts(w, time.Second)...)
				dueAt := w.Now().Add(10 * time.Second)
				for key := range 8 {
					w.SendThrough(gateway, slices.Repeat([]sim.Draft{{Partition: sim.Topic, After: dueAt.Sub(w.Now()), Key: fmt.Sprint(key)}}, 15)...)
				}
				w.SleepUntil(dueAt.Add(time.Second))
				w.Check()
				require.GreaterOrEqual(w.T, joined(w), 120)
				for _, a := range w.Arrivals()[len(w.Arrivals())-120:] {
					key, _ := wire.Key(a.Metadata)
					require.NotEmpty(w.T, key)
					require.LessOrEqual(w.T, a.Item, 15, "an entry has the messages of one key")
				}
			})
		})
	}
}
