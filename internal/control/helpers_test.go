package control_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/control"
	"tarry/internal/sidecar"
	"tarry/internal/sim"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

const s = time.Second

var twoPartitions = sim.Options{Partitions: 2, Subscriptions: []string{"a", "b"}}

// sidecarOf returns the last that was started.
func sidecarOf(w *sim.World) *sidecar.Sidecar {
	all := slices.DeleteFunc(w.Instances(), func(in *sim.Instance) bool { return in.Config.Gateway.Only })
	return all[len(all)-1].Sidecar()
}

func ctl(w *sim.World) control.Partitions { return sidecarOf(w).Control() }

func ref(m *sim.Message) control.Ref { return control.Ref{ID: m.ID, Batch: -1} }

// persist asks until it gets an answer, as a client would through faults.
func persist[T any](w *sim.World, ask func() (T, bool, error)) T {
	w.T.Helper()
	var answer T
	var final bool
	var err error
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		answer, final, err = ask()
		if err == nil && final {
			return answer
		}
	}
	require.FailNow(w.T, "no answer", "%+v, %v", answer, err)
	return answer
}

func cancelRef(w *sim.World, partition string, r control.Ref) control.Result {
	w.T.Helper()
	return persist(w, func() (control.Result, bool, error) {
		results, err := ctl(w).Cancel(context.Background(), partition, []control.Ref{r})
		if err != nil {
			return control.Result{}, false, err
		}
		return results[0], results[0].Outcome != control.Rebuilding, nil
	})
}

// cancel holds tarry to its answer.
func cancel(w *sim.World, m *sim.Message) control.Outcome {
	w.T.Helper()
	outcome := cancelRef(w, m.Partition, ref(m)).Outcome
	if outcome == control.Cancelled {
		m.Want = sim.Never
	}
	return outcome
}

func reschedule(w *sim.World, m *sim.Message, after time.Duration) control.Outcome {
	w.T.Helper()
	at := w.Now().Add(after).Truncate(time.Millisecond)
	outcome := persist(w, func() (control.Outcome, bool, error) {
		r, err := ctl(w).Reschedule(context.Background(), m.Partition, ref(m), at)
		return r.Outcome, r.Outcome != control.Rebuilding, err
	})
	if outcome == control.Rescheduled {
		m.DueAt = at
	}
	return outcome
}

func get(w *sim.World, m *sim.Message) control.Message {
	w.T.Helper()
	return persist(w, func() (control.Message, bool, error) {
		got, err := ctl(w).Get(context.Background(), m.Partition, ref(m), true)
		return got, got.State != control.StateRebuilding, err
	})
}

func drain(w *sim.World, partition string) {
	w.T.Helper()
	persist(w, func() (control.Progress, bool, error) {
		p, err := ctl(w).Drain(context.Background(), partition, false)
		return p, p.Done, err
	})
}

func adopt(w *sim.World, partition string, o control.AdoptOptions) control.Progress {
	w.T.Helper()
	return persist(w, func() (control.Progress, bool, error) {
		p, err := ctl(w).Adopt(context.Background(), partition, o)
		return p, p.Done, err
	})
}

func sendKeyed(w *sim.World, key string, after time.Duration) *sim.Message {
	return w.SendDraft(sim.Draft{Partition: w.Partitions[0], Key: key, After: after})
}

func cancelKey(w *sim.World, key string) control.Result {
	w.T.Helper()
	return cancelRef(w, w.Partitions[0], control.Ref{Key: key})
}

// subscribe attaches a consumer that reads nothing, until the test ends.
func subscribe(w *sim.World, name string, kind pb.Subscribe_Type) {
	consumer, err := w.App.Subscribe(w.T.Context(), wire.Subscription{Topic: w.Partitions[0], Name: name, Type: kind})
	require.NoError(w.T, err)
	w.T.Cleanup(consumer.Close)
}

func waiting(w *sim.World) int64 { return sidecarOf(w).Status().Waiting }

func restart(in *sim.Instance, downFor time.Duration) {
	in.Crash(downFor)
	time.Sleep(downFor + 10*time.Millisecond)
	in.AwaitReady()
}

func publish(w *sim.World, format string, args ...any) {
	w.Cluster.Publish(wire.TopicIn(sim.Index, "cancels"), wire.PlainMetadata("shop", 0, w.Now()), fmt.Appendf(nil, format, args...))
}

func publishCancel(w *sim.World, m *sim.Message) {
	_, index := wire.SplitPartition(m.Partition)
	publish(w, `{"topic": "orders", "id": "%v:%d"}`, m.ID, index)
	m.Want = sim.Never
}
