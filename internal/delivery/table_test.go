package delivery_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/config"
	"tarry/internal/brokertest"
	"tarry/internal/control"
	"tarry/internal/localbroker"
)

// times is how often a message may come.
type times struct{ least, most int }

var (
	never       = times{0, 0}
	once        = times{1, 1}
	twice       = times{2, 2}
	onceOrTwice = times{1, 2}
	atMostOnce  = times{0, 1}
	atMostTwice = times{0, 2}
)

// A row is one of the delivery table's.
type row struct {
	name, from, to string
	mode           pulsar.SubscriptionMode

	// The cells: the consumer is away at the due time; the broker restarts before
	// the due time; the broker is down at the due time; tarry is.
	away, brokerRestarted, brokerDown, tarryDown times
}

var table = []row{
	{"served, durable", "$served", "$served", pulsar.Durable, once, once, once, once},
	{"served, non-durable", "$served", "$served", pulsar.NonDurable, never, onceOrTwice, atMostTwice, twice},
	{"routed, durable", "$wait", "$jobs", pulsar.Durable, once, once, once, once},
	{"routed, non-durable", "$wait", "$jobs", pulsar.NonDurable, never, once, atMostOnce, once},
	{"routed to non-persistent, durable", "$brief", "non-$live", pulsar.Durable, never, once, atMostOnce, once},
	{"routed to non-persistent, non-durable", "$brief", "non-$live", pulsar.NonDurable, never, once, atMostOnce, once},
}

var sources = []string{"$served", "$wait", "$brief"}

func (w row) subscription() string { return fmt.Sprint("s", w.mode) }

// A column is a sidecar with a consumer for each row.
type column struct {
	*rig
	inboxes []inbox
}

func newColumn(r *rig) *column {
	c := &column{rig: r}
	c.create(0, "$wait", "$brief")
	c.attach()
	c.start(`{topics: ["$served"], routes: [{from: "$wait", to: "$jobs"}, {from: "$brief", to: "non-$live"}]}`)
	return c
}

func (c *column) attach() {
	c.inboxes = nil
	for _, w := range table {
		c.inboxes = append(c.inboxes, c.listen(w.to, pulsar.ConsumerOptions{SubscriptionName: w.subscription(), Type: pulsar.Shared, SubscriptionMode: w.mode}))
	}
}

// sendEach sends a message to each source, and waits until tarry has them.
func (c *column) sendEach(payload string, dueAt time.Time) map[string]pulsar.MessageID {
	ids, filed := map[string]pulsar.MessageID{}, map[string]int64{}
	for _, from := range sources {
		filed[from], ids[from] = c.status(from).Filed, c.send(from, payload, dueAt)
	}
	for _, from := range sources {
		c.awaitFiled(from, filed[from]+1)
	}
	return ids
}

func (c *column) awaitWaiting(n int64) {
	c.t.Helper()
	c.eventually(fmt.Sprint(n, " messages wait"), func() bool { return c.Sidecar.Ready() == nil && c.Sidecar.Status().Waiting == n })
}

// check compares what has come, once nothing is left to come, with some cells.
func (c *column) check(cells map[string]func(row) times) {
	c.awaitWaiting(0)
	// This is due after any copy that the broker still holds back.
	for _, from := range sources {
		c.send(from, "last", time.Now().Add(5*time.Second))
	}
	for i, w := range table {
		got := c.inboxes[i].until("last")
		for payload, cell := range cells {
			want := cell(w)
			assert.True(c.t, want.least <= got[payload] && got[payload] <= want.most, "%s: %q came %d times, not %v", w.name, payload, got[payload], want)
		}
	}
}

func TestANonPersistentTopicCannotBeServedOrRoutedFrom(t *testing.T) {
	for _, args := range [][]string{{"--topic", "non-persistent://a/b/c"}, {"--route", "from=non-persistent://a/b/c,to=d"}} {
		_, err := config.Parse(args...)
		require.ErrorContains(t, err, "not a persistent topic")
	}
}

func TestTheConsumerIsAwayAtTheDueTime(t *testing.T) {
	c := newColumn(newRig(t))
	dueAt := time.Now().Add(far)
	c.sendEach("x", dueAt)
	for _, in := range c.inboxes {
		in.close()
	}
	c.awaitWaiting(0)
	time.Sleep(time.Until(dueAt) + time.Second)
	c.attach()
	c.check(map[string]func(row) times{"x": func(w row) times { return w.away }})
}

func TestTarryIsDownAtTheDueTime(t *testing.T) {
	c := newColumn(newRig(t))
	dueAt := time.Now().Add(far + 5*time.Second)
	c.sendEach("x", dueAt)
	c.Stop()
	time.Sleep(time.Until(dueAt) + time.Second)
	c.restart()
	c.check(map[string]func(row) times{"x": func(w row) times { return w.tarryDown }})
}

func TestTheBrokerRestarts(t *testing.T) {
	brokertest.Slow(t)
	b := brokertest.Own(t, localbroker.Options{})
	c := newColumn(rigOn(t, b))
	later := c.sendEach("after", time.Now().Add(time.Hour))
	dueAt := time.Now().Add(far)
	c.sendEach("during", dueAt)
	// The broker takes longer than this to come back.
	time.Sleep(time.Until(dueAt) - 3*time.Second)
	require.NoError(t, b.Restart(t.Context()))

	for _, w := range table {
		c.eventually("the consumer is back: "+w.name, func() bool {
			stats, err := c.admin.Topics().GetStats(c.parsed(w.to))
			return err == nil && len(stats.Subscriptions[w.subscription()].Consumers) == 1
		})
	}
	// However long that took, these fall due only now.
	for from, id := range later {
		c.eventually("the message on "+from+" is brought forward", func() bool {
			result, err := c.Sidecar.Control().Reschedule(t.Context(), c.name(from), control.Ref{ID: entryOf(id), Batch: -1}, time.Now().Add(3*time.Second))
			return err == nil && result.Outcome == control.Rescheduled
		})
	}
	c.check(map[string]func(row) times{
		"after":  func(w row) times { return w.brokerRestarted },
		"during": func(w row) times { return w.brokerDown },
	})
}
