package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/sim"
)

// leads returns the least and the most by which the copies that came were written early.
func leads(w *sim.World) (least, most time.Duration) {
	least = time.Hour
	for _, a := range w.Arrivals() {
		require.True(w.T, a.IsCopy())
		lead := time.Duration(a.DeliverAt-a.PublishTime) * time.Millisecond
		least, most = min(least, lead), max(most, lead)
	}
	return least, most
}

func TestWhenACrowdsCopiesAreWritten(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		name, maxLead string
		messages      int
		least, most   time.Duration
	}{
		{"a few a lead early, whatever is allowed", "30s", 100, 9 * s, 10 * s},
		{"a crowd as it falls due", "0", 41_000, -2 * s, s},
		{"a crowd as early as is allowed", "30s", 41_000, 25 * s, 30 * s},
	} {
		t.Run(c.name, func(t *testing.T) {
			if testing.Short() && c.messages > 100 {
				t.Skip("a crowd takes seconds")
			}
			sim.Run(t, sim.Options{Args: []string{"--lead", "10s", "--max-lead", c.maxLead, "--levels", "8s,1024s"}}, func(w *sim.World) {
				w.Start()
				for range c.messages {
					w.Send(0, time.Minute)
				}
				w.Finish()
				least, most := leads(w)
				require.True(w.T, least >= c.least && most <= c.most, "%s to %s early", least, most)
			})
		})
	}
}
