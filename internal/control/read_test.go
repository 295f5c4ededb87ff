package control_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/control"
	"tarry/internal/sim"
)

func TestGetFollowsAMessage(t *testing.T) {
	sim.Run(t, sim.Options{}, func(w *sim.World) {
		w.Start()
		m := w.SendDraft(sim.Draft{Partition: sim.Topic, After: 70 * s, Key: "k", Properties: map[string]string{"é": ""}})
		var widths []string
		for get(w, m).State == control.StateWaiting {
			got := get(w, m)
			if got.State != control.StateWaiting {
				break
			}
			require.Equal(w.T, []any{m.DueAt.UTC(), "k", map[string]string{"é": ""}, m.Payload}, []any{got.DueAt, got.Key, got.Properties, got.Payload})
			if width := got.Bucket[len("bucket-0-20000101T000000Z-"):]; len(widths) == 0 || widths[len(widths)-1] != width {
				widths = append(widths, width)
			}
			time.Sleep(300 * time.Millisecond)
		}
		require.Equal(w.T, []string{"32s", "8s", "2s"}, widths)
		w.SleepUntil(m.DueAt.Add(s))
		got := get(w, m)
		require.Equal(w.T, []any{control.StateRewritten, sim.Topic, w.ArrivalsOf(m)[0].ID}, []any{got.State, got.CopyPartition, *got.CopyID})
		w.Finish()
	})
}

func TestRescheduleKeepsOneGenerationAcrossRestarts(t *testing.T) {
	sim.Run(t, sim.Options{Args: []string{"--history", "0"}}, func(w *sim.World) {
		in := w.Start()
		m, early, cancelled := w.Send(0, 30*s), w.Send(0, 100*s), w.Send(0, 30*s)
		require.Equal(w.T, control.Rescheduled, reschedule(w, early, 3*s))
		for i, after := range []time.Duration{100 * s, 20 * s, 50 * s} {
			require.Equal(w.T, control.Rescheduled, reschedule(w, m, after))
			restart(in, s/2)
			got := get(w, m)
			require.Equal(w.T, []any{i + 1, m.DueAt.UTC()}, []any{got.Rescheduled, got.DueAt})
		}
		require.Equal(w.T, control.Rescheduled, reschedule(w, cancelled, 40*s))
		require.Equal(w.T, control.Cancelled, cancel(w, cancelled))
		require.Equal(w.T, control.Cancelled, reschedule(w, cancelled, 10*s))

		// Its first generation is still in the index, and must not pass for waiting.
		time.Sleep(20 * s)
		restart(in, s/2)
		require.Equal(w.T, control.Unknown, cancel(w, early))
		require.EqualValues(w.T, 1, waiting(w))
		_, err := ctl(w).Reschedule(context.Background(), sim.Topic, ref(m), w.Now().AddDate(11, 0, 0))
		require.ErrorIs(w.T, err, control.ErrInvalid)
		w.Finish()
	})
}

func TestListPagesAndPurgeCancelsASpan(t *testing.T) {
	sim.Run(t, sim.Options{}, func(w *sim.World) {
		w.Start()
		ctx, byDue := context.Background(), make([]*sim.Message, 50)
		for _, i := range w.Rand.Perm(len(byDue)) {
			byDue[i] = w.Send(0, time.Duration(20+i)*s)
		}
		cancel(w, byDue[12])
		span := control.Span{From: byDue[10].DueAt, Before: byDue[40].DueAt}
		var want, listed []control.Place
		for _, m := range byDue[10:40] {
			if m.Want != sim.Never {
				want = append(want, control.Place{DueAt: m.DueAt.UTC(), ID: m.ID, Batch: -1})
			}
		}
		for after := (control.Place{}); ; after = listed[len(listed)-1] {
			page, err := ctl(w).List(ctx, sim.Topic, span, after, 4)
			require.NoError(w.T, err)
			for _, m := range page.Messages {
				listed = append(listed, m.Place)
			}
			if !page.More {
				break
			}
		}
		require.Equal(w.T, want, listed)

		for _, step := range []struct {
			dryRun       bool
			purged, left int64
		}{{true, 29, 49}, {false, 29, 20}, {false, 0, 20}} {
			purged, err := ctl(w).Purge(ctx, sim.Topic, span, step.dryRun)
			require.NoError(w.T, err)
			require.Equal(w.T, []int64{step.purged, step.left}, []int64{purged, waiting(w)})
		}
		for _, m := range byDue[10:40] {
			m.Want = sim.Never
		}
		w.Finish()
	})
}
