package control_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/control"
	"tarry/internal/fakecluster"
	"tarry/internal/sim"
)

const hour = time.Hour

var wideLevels = sim.Options{Args: []string{"--levels", "8s,128s,1024s"}}

// listed returns the messages that a listing has.
func listed(w *sim.World) (refs []control.Ref) {
	page := persist(w, func() (control.Page, bool, error) {
		page, err := ctl(w).List(context.Background(), sim.Topic, control.Span{}, control.Place{}, 1000)
		return page, true, err
	})
	for _, m := range page.Messages {
		refs = append(refs, control.Ref{ID: m.ID, Batch: m.Batch})
	}
	return refs
}

// countBucketReads counts the readers that attach to buckets from now on.
func countBucketReads(w *sim.World) *atomic.Int64 {
	reads := new(atomic.Int64)
	w.Intercept(func(_ *sim.Instance, c fakecluster.Call) (none fakecluster.Fault) {
		if c.Op == "Subscribe" && strings.Contains(c.Topic, "/bucket-") {
			reads.Add(1)
		}
		return none
	})
	return reads
}

func TestARestartReadsNoBucketThatItHasSeen(t *testing.T) {
	sim.Run(t, wideLevels, func(w *sim.World) {
		dir := w.T.TempDir()
		in := w.Start("--data-dir", dir)
		first, second := w.Send(0, hour), w.Send(0, 2*hour)
		time.Sleep(5 * s)
		halfMade := filepath.Join(dir, "tarry-lookups", "999999.sst")
		require.NoError(w.T, os.WriteFile(halfMade, make([]byte, 100), 0o600))
		reads := countBucketReads(w)
		restart(in, s)
		require.Equal(w.T, []control.Ref{ref(first), ref(second)}, listed(w))
		require.Equal(w.T, control.Cancelled, cancel(w, first))
		require.Zero(w.T, reads.Load())
	})
}

func TestAWarmStandbyReadsNoBucketAsItTakesOver(t *testing.T) {
	sim.Run(t, wideLevels, func(w *sim.World) {
		owner, standby := w.Start(), w.Start()
		first, second := w.Send(0, hour), w.Send(0, 2*hour)
		time.Sleep(10 * s)
		require.True(w.T, standby.Sidecar().Status().Shards[0].Warm)
		require.False(w.T, owner.Sidecar().Status().Shards[0].Warm)
		reads := countBucketReads(w)
		owner.Kill()
		require.Equal(w.T, []control.Ref{ref(first), ref(second)}, listed(w))
		require.Zero(w.T, reads.Load())
	})
}

// While the directory lies unused, another owner delivers, cancels, moves and files.
func TestAStaleDirectoryGivesNoWrongAnswer(t *testing.T) {
	for _, history := range []string{"0", "1h"} {
		staleDirectory(t, history)
	}
}

func staleDirectory(t *testing.T, history string) {
	sim.Run(t, sim.Options{Args: []string{"--history", history}}, func(w *sim.World) {
		dir := w.T.TempDir()
		first := w.Start("--data-dir", dir)
		delivered, cancelledLongAgo, broughtForward := sendKeyed(w, "k", 20*s), w.Send(0, 25*s), w.Send(0, 200*s)
		cascaded, cancelled, putOff := w.Send(0, 85*s), w.Send(0, 210*s), w.Send(0, 30*s)
		time.Sleep(5 * s)
		first.Stop()

		second := w.Start()
		cancel(w, cancelledLongAgo)
		cancel(w, cancelled)
		reschedule(w, broughtForward, 10*s)
		reschedule(w, putOff, 150*s)
		later := w.Send(0, 300*s)
		time.Sleep(70 * s)
		second.Stop()

		w.Start("--data-dir", dir)
		require.Equal(w.T, []control.Ref{ref(cascaded), ref(putOff), ref(later)}, listed(w))
		require.Equal(w.T, control.StateCancelled, get(w, cancelled).State)
		for m, state := range map[*sim.Message]control.State{
			delivered: control.StateRewritten, cancelledLongAgo: control.StateCancelled, broughtForward: control.StateRewritten,
		} {
			if history == "0" {
				state = control.StateUnknown
			}
			require.Equal(w.T, state, get(w, m).State)
		}
		require.Equal(w.T, map[string]control.Outcome{"0": control.Unknown, "1h": control.TooLate}[history], cancelKey(w, "k").Outcome)
		w.Finish()
	})
}

// The second cluster gives the same IDs to other messages.
func TestADirectoryOfAnotherIndexIsNotBelieved(t *testing.T) {
	dir := t.TempDir()
	for _, messages := range []int{3, 1} {
		sim.Run(t, wideLevels, func(w *sim.World) {
			in := w.Start("--data-dir", dir)
			var want []control.Ref
			for range messages {
				want = append(want, ref(w.Send(0, time.Duration(messages)*hour)))
			}
			time.Sleep(5 * s)
			require.Equal(w.T, want, listed(w))
			in.Stop()
		})
	}
}

func TestADirectoryThatIsAheadOfARestoredIndexIsNotBelieved(t *testing.T) {
	dir := t.TempDir()
	var backup fakecluster.Dump
	var kept control.Ref
	sim.Run(t, wideLevels, func(w *sim.World) {
		in := w.Start("--data-dir", dir)
		before := w.Send(0, hour)
		time.Sleep(5 * s)
		backup, kept = w.Cluster.Dump(), ref(before)
		w.Send(0, 2*hour)
		cancel(w, before)
		time.Sleep(5 * s)
		in.Stop()
	})
	sim.Run(t, wideLevels, func(w *sim.World) {
		w.Cluster.Load(backup)
		w.Start("--data-dir", dir)
		require.Equal(w.T, []control.Ref{kept}, listed(w))
	})
}

func TestADamagedDirectoryIsRebuilt(t *testing.T) {
	flip := func(share int) func([]byte) []byte {
		return func(b []byte) []byte { b[(len(b)-1)*share/100] ^= 0xff; return b }
	}
	harms := []func([]byte) []byte{
		flip(0), flip(30), flip(90), flip(100),
		func(b []byte) []byte { return b[:len(b)/2] },
		func([]byte) []byte { return []byte{} },
		func([]byte) []byte { return nil }, // which deletes the file
	}
	sim.Run(t, wideLevels, func(w *sim.World) {
		dir := w.T.TempDir()
		in := w.Start("--data-dir", dir)
		var want []control.Ref
		for _, pattern := range []string{"*.sst", "MANIFEST"} {
			for _, harm := range harms {
				want = append(want, ref(w.Send(0, hour)))
				cancel(w, w.Send(0, hour))
				time.Sleep(3 * s)
				in.Stop()
				files, err := filepath.Glob(filepath.Join(dir, "tarry-lookups", pattern))
				require.NoError(w.T, err)
				file := files[len(files)-1]
				whole, err := os.ReadFile(file)
				require.NoError(w.T, err)
				require.NoError(w.T, os.Remove(file))
				if left := harm(whole); left != nil {
					require.NoError(w.T, os.WriteFile(file, left, 0o600))
				}
				in = w.Start("--data-dir", dir)
				require.Equal(w.T, want, listed(w))
			}
		}
	})
}
