package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/sim"
)

var twoByTwo = sim.Options{Partitions: 2, Subscriptions: []string{"a", "b"}}

// everyLevel sends, in two rounds, messages that start on each level and some
// that are left to the broker.
func everyLevel(w *sim.World) {
	w.Start()
	for _, round := range [][]int{{0, 3, 12, 13, 20, 20, 36}, {12, 17, 33}} {
		for _, after := range round {
			for partition := range w.Partitions {
				w.Send(partition, time.Duration(after)*time.Second)
			}
		}
		time.Sleep(3 * time.Second)
	}
}

func TestMessagesPassThroughEveryLevel(t *testing.T) {
	sim.Run(t, twoByTwo, func(w *sim.World) {
		everyLevel(w)
		for _, level := range w.Instances()[0].Sidecar().Status().Levels {
			require.Positive(w.T, level.Waiting, "level %s", level.Level)
		}
		report := w.Finish()
		require.Equal(w.T, 8*4, report.Copies)
		require.Equal(w.T, 2*4, report.Originals)
	})
}

func TestAFaultAtEachCall(t *testing.T) {
	sim.Sweep(t, sim.Plan{Options: twoByTwo, Workload: everyLevel, Runs: 200})
}
