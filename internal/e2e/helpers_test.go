package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/config"
	"tarry/internal/brokertest"
	"tarry/internal/cluster"
	"tarry/internal/copies"
	"tarry/internal/daemon"
	"tarry/internal/localbroker"
	"tarry/internal/names"
	"tarry/internal/sidecar"
	"tarry/internal/sidecartest"
)

func TestMain(m *testing.M) {
	// These tests mostly sleep, so more of them can run at once than there are cores.
	_ = flag.Set("test.parallel", "8")
	brokertest.Main(m)
}

const (
	// far is a delay that a test sidecar files even on a busy machine.
	far = sidecartest.Near + 7*time.Second
	// tick is how early the broker itself may deliver.
	tick     = time.Second + 100*time.Millisecond
	patience = 90 * time.Second
)

// env is a namespace with one topic on a real broker.
type env struct {
	*testing.T
	broker    *localbroker.Broker
	client    pulsar.Client
	admin     pulsaradmin.Client
	cluster   *cluster.Pulsar
	namespace string
	topic     string
	args      []string // of tarry run

	mu   sync.Mutex
	sent map[string]sent // by payload
}

type sent struct {
	id    pulsar.MessageID
	dueAt time.Time
}

// newEnv runs the test in parallel on the shared broker. With 0 partitions the
// topic is not partitioned; with -1 it is not created.
func newEnv(t *testing.T, partitions int) *env {
	t.Parallel()
	return newEnvOn(t, brokertest.Shared(t), partitions)
}

func newEnvOn(t *testing.T, b *localbroker.Broker, partitions int) *env {
	e := &env{T: t, broker: b, client: brokertest.Client(t, b), admin: brokertest.Admin(t, b), namespace: brokertest.Namespace(t, b), sent: map[string]sent{}}
	e.topic = names.In(e.namespace, "orders")
	e.args = sidecartest.Args(t, b, "--topic", e.topic)
	var err error
	e.cluster, err = daemon.Connect(e.config())
	require.NoError(t, err)
	t.Cleanup(e.cluster.Close)
	if partitions >= 0 {
		require.NoError(t, e.admin.Topics().Create(e.name(e.topic), partitions))
	}
	return e
}

func (e *env) config(more ...string) config.Config {
	cfg, err := config.Parse(sidecartest.WithLevels(slices.Concat(e.args, more))...)
	require.NoError(e, err)
	return cfg
}

func (e *env) name(topic string) utils.TopicName {
	name, err := utils.GetTopicName(topic)
	require.NoError(e, err)
	return *name
}

func (e *env) namespaceName() utils.NameSpaceName {
	name, err := utils.GetNamespaceName(e.namespace)
	require.NoError(e, err)
	return *name
}

func (e *env) start(more ...string) *sidecartest.Instance {
	return sidecartest.Run(e.T, slices.Concat(e.args, more)...)
}

func (e *env) producer(o pulsar.ProducerOptions) pulsar.Producer {
	if o.Topic == "" {
		o.Topic = e.topic
	}
	p, err := e.client.CreateProducer(o)
	require.NoError(e, err)
	e.Cleanup(p.Close)
	return p
}

// send sends n messages, each due after delay(i); 0 is no delay.
func (e *env) send(p pulsar.Producer, n int, delay func(i int) time.Duration) {
	var all sync.WaitGroup
	first := len(e.sent)
	for i := range n {
		m, dueAt := &pulsar.ProducerMessage{Payload: []byte("m" + strconv.Itoa(first+i))}, time.Now()
		if d := delay(i); d > 0 {
			dueAt = dueAt.Add(d).Truncate(time.Millisecond)
			m.DeliverAt = dueAt
		}
		all.Add(1)
		p.SendAsync(e.Context(), m, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			defer all.Done()
			e.mu.Lock()
			defer e.mu.Unlock()
			assert.NoError(e, err)
			e.sent[string(m.Payload)] = sent{id, dueAt}
		})
	}
	all.Wait()
}

func after(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

// spread gives message i of n a delay between two bounds, in no order.
func spread(n int, from, to time.Duration) func(int) time.Duration {
	return func(i int) time.Duration { return from + (to-from)*time.Duration(i*7919%n)/time.Duration(n) }
}

// inbox is a consumer that acknowledges and keeps all that it gets.
type inbox struct {
	pulsar.Consumer
	e   *env
	mu  sync.Mutex
	got []arrival
}

type arrival struct {
	pulsar.Message
	at time.Time
}

func (e *env) shared(subscription string) *inbox {
	return e.consume(pulsar.ConsumerOptions{SubscriptionName: subscription, Type: pulsar.Shared})
}

func (e *env) consume(o pulsar.ConsumerOptions) *inbox {
	if o.Topic == "" {
		o.Topic = e.topic
	}
	consumer, err := e.client.Subscribe(o)
	require.NoError(e, err)
	in := &inbox{Consumer: consumer, e: e}
	ctx, cancel := context.WithCancel(context.Background())
	var receiving sync.WaitGroup
	receiving.Go(func() {
		for {
			m, err := consumer.Receive(ctx)
			if err != nil {
				return
			}
			in.mu.Lock()
			in.got = append(in.got, arrival{m, time.Now()})
			in.mu.Unlock()
			_ = consumer.Ack(m) // a lost acknowledgement shows as a repeat
		}
	})
	e.Cleanup(func() { cancel(); receiving.Wait(); consumer.Close() })
	return in
}

func (in *inbox) all() []arrival {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.got)
}

func (in *inbox) counts() map[string]int {
	counts := map[string]int{}
	for _, m := range in.all() {
		counts[string(m.Payload())]++
	}
	return counts
}

// await returns what has come once it is n messages, and a little later for repeats.
func (in *inbox) await(n int) []arrival {
	in.e.Helper()
	in.e.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(in.all()), n, "messages received") })
	time.Sleep(2 * tick)
	got := in.all()
	require.Len(in.e, got, n)
	return got
}

// wantAll checks that each message sent arrives once and not early, and that a
// copy is on its original's partition and names it. It returns how many were copies.
func (in *inbox) wantAll() (copied int) {
	e := in.e
	e.Helper()
	e.eventually(func(c *assert.CollectT) { assert.Equal(c, len(e.sent), len(in.counts()), "distinct messages received") })
	for _, m := range in.await(len(e.sent)) {
		s := e.sent[string(m.Payload())]
		require.False(e, m.at.Before(s.dueAt.Add(-tick)), "%s came %v early", m.Payload(), s.dueAt.Sub(m.at))
		if id, isCopy := m.Properties()[copies.PropertyID]; isCopy {
			copied++
			_, partition := names.Split(m.Topic())
			require.Equal(e, fmt.Sprintf("%d:%d:%d", s.id.LedgerID(), s.id.EntryID(), partition), id)
			require.Equal(e, s.id.PartitionIdx(), m.ID().PartitionIdx())
		}
	}
	return copied
}

func (e *env) eventually(check func(*assert.CollectT)) {
	e.Helper()
	require.EventuallyWithT(e, check, patience, 100*time.Millisecond)
}

type statuser interface{ Status() sidecar.Status }

func (e *env) awaitWaiting(s statuser, n int) {
	e.Helper()
	e.eventually(func(c *assert.CollectT) { assert.EqualValues(c, n, s.Status().Waiting, "%+v", s.Status().Topics) })
}

// awaitTopic waits until check passes on the status of the env's first partition.
func (e *env) awaitTopic(s statuser, check func(*assert.CollectT, sidecar.TopicStatus)) {
	e.Helper()
	e.eventually(func(c *assert.CollectT) {
		all := s.Status().Topics
		i := slices.IndexFunc(all, func(t sidecar.TopicStatus) bool { whole, _ := names.Split(t.Topic); return whole == e.topic })
		if assert.GreaterOrEqual(c, i, 0) {
			check(c, all[i])
		}
	})
}

func (e *env) awaitDeclined(s statuser, reason string) {
	e.Helper()
	e.awaitTopic(s, func(c *assert.CollectT, t sidecar.TopicStatus) {
		assert.Equal(c, []string{sidecar.StateDeclined, reason}, []string{t.State, t.Reason}, t.Detail)
	})
}

func (e *env) partitions() []string {
	all, err := e.cluster.Partitions(e.Context(), e.topic)
	require.NoError(e, err)
	return all
}

// awaitClaimed waits until no subscription has a backlog or a hole.
func (e *env) awaitClaimed() {
	e.Helper()
	partitions := e.partitions()
	e.eventually(func(c *assert.CollectT) {
		for _, p := range partitions {
			stats, err := e.cluster.Stats(e.Context(), p)
			assert.NoError(c, err)
			for name, s := range stats.Subscriptions {
				assert.Zero(c, s.Backlog+s.Holes, "subscription %s of %s: %+v", name, p, s)
			}
		}
	})
}

func (e *env) subscriptions() []string {
	stats, err := e.cluster.Stats(e.Context(), e.partitions()[0])
	require.NoError(e, err)
	return slices.Sorted(maps.Keys(stats.Subscriptions))
}

func (e *env) unload() {
	for _, p := range e.partitions() {
		require.NoError(e, e.cluster.Unload(e.Context(), p))
	}
}

// indexTopics returns the local names of the index's topics.
func (e *env) indexTopics() (locals []string) {
	all, err := e.cluster.Topics(e.Context(), e.config().IndexNamespace)
	require.NoError(e, err)
	for _, topic := range all {
		if !names.System(topic) {
			locals = append(locals, names.Local(topic))
		}
	}
	return locals
}
