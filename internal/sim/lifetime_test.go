package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/sidecar"
	"tarry/internal/sim"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

func TestPartitionsThatComeAndGoLeaveNothingBehind(t *testing.T) {
	sim.Run(t, sim.Options{}, func(w *sim.World) {
		in := w.Start("--namespace", "public/default")
		w.Send(0, 10*time.Second) // which opens the producer of the history
		time.Sleep(time.Minute)
		goroutines, handles := len(w.Goroutines()), in.Client().Handles()

		var passing []string
		for i := range 10 {
			topic := fmt.Sprint(sim.Topic, "-", i)
			passing = append(passing, w.Cluster.Create(topic, 0)...)
			consumer, err := w.App.Subscribe(w.T.Context(), wire.Subscription{Topic: topic, Name: "a", Type: pb.Subscribe_Shared})
			require.NoError(w.T, err)
			defer consumer.Close()
			w.SendDraft(sim.Draft{Partition: topic, After: 2 * time.Minute})
		}
		w.Await(time.Minute, "all are filed", func() bool { return in.Sidecar().Status().Waiting == 10 })
		w.Await(3*time.Minute, "all are rewritten", func() bool { return len(w.Buckets()) == 0 })
		for _, topic := range passing {
			require.NoError(w.T, w.App.DeleteTopic(w.T.Context(), topic))
		}

		w.Await(2*time.Minute, "they are dropped", func() bool {
			return len(in.Sidecar().Status().Topics) == 1 && len(w.Goroutines()) <= goroutines && in.Client().Handles() == handles
		})
	})
}

func TestCountsOutlastALostShard(t *testing.T) {
	sim.Run(t, sim.Options{}, func(w *sim.World) {
		in := w.Start()
		status := func() sidecar.TopicStatus { return in.Sidecar().Status().Topics[0] }
		w.SleepUntil(w.Send(0, 10*time.Second).DueAt)
		w.Send(0, time.Minute)
		time.Sleep(time.Second)

		w.Cluster.UnloadAll() // which ends the journal's producer
		w.Await(time.Minute, "the shard is taken again", func() bool {
			return w.Logs.FilterMessage("took the shard").Len() == 2 && in.Sidecar().Ready() == nil
		})
		require.Equal(w.T, []int64{2, 1, 1}, []int64{status().Filed, status().Rewritten, status().Waiting})
		w.Finish()
	})
}
