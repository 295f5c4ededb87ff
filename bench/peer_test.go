package bench

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
)

func TestTinyRunsOfPeers(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds and starts servers")
	}
	t.Parallel()
	for _, name := range []string{asynq, nats} {
		run := func(t *testing.T, scenario string) map[string]float64 {
			t.Parallel()
			if err := checkPeer(name); err != nil && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			f := tiny(t, Options{Scenarios: []string{scenario}, Subjects: []string{name}, Adjust: func(l *Load) { l.Count = 1000 }})[scenario+"-"+name]
			require.Contains(t, f, "wrong")
			require.Zero(t, f["wrong"])
			require.Equal(t, f["sent"], f["received"]+f["waiting"])
			if hasProc() {
				require.Positive(t, f["system_memory_mib"])
				require.Contains(t, f, "system_cpu_s")
			}
			return f
		}
		t.Run("backlog-"+name, func(t *testing.T) {
			brokertest.Slow(t)
			require.InDelta(t, 800, run(t, "backlog")["waiting"], 50)
		})
		t.Run("midnight-"+name, func(t *testing.T) {
			f := run(t, midnight)
			require.Greater(t, f["received"], 1001.0, "with the probes")
			require.Positive(t, f["delivery_rate"])
			require.Contains(t, f, "other_probe_p99_ms")
		})
		t.Run("scale-"+name, func(t *testing.T) {
			brokertest.Slow(t)
			f := run(t, "scale")
			require.Equal(t, 1000.0, f["waiting"])
			require.Positive(t, f["kept_resume_all_s"])
		})
	}
}

func TestPeersRunOnlyWhenNamedAndSayWhatTheyLack(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	jobs, err := Options{}.plan()
	require.NoError(t, err)
	for _, j := range jobs {
		require.False(t, isPeer(j.subject.name), j.name())
	}

	_, err = Options{Scenarios: []string{"scale", "burst"}, Subjects: []string{asynq}, Adjust: func(l *Load) { l.Subscriptions = 2 }}.plan()
	for _, want := range []string{"needs redis-server on the PATH", "need Go on the PATH", "run with one of each", "burst has no such subject"} {
		require.ErrorContains(t, err, want)
	}
}

func TestAPeerIsNoTracker(t *testing.T) {
	batched, memory := seeded(midnight, tarryBatched, figDeliveryRate, 50), seeded(midnight, "memory", figDeliveryRate, 10)
	peer := seeded(midnight, nats, figDeliveryRate, 60)
	batched[0].Pulsar, memory[0].Pulsar, peer[0].Load.MinDelay = "4.2.4", "4.2.4", time.Minute
	require.Equal(t, met, outcomeOf("At least 5 times", batched, memory, peer))
	require.Equal(t, missed, outcomeOf("Ahead of NATS", batched, memory, peer))
	require.Equal(t, unjudged, outcomeOf("Ahead of asynq", batched, memory, peer))
}
