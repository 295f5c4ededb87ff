package gateway_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
	"tarry/internal/e2e"
	"tarry/internal/localbroker"
	"tarry/internal/message"
	"tarry/internal/partition"
	"tarry/internal/wire"
)

// eachTopic is how many messages a program sends to each of its two topics.
const eachTopic = 300

// keyOf returns the key that a program gives its nth message.
func keyOf(n int) string {
	if n >= eachTopic {
		n = (n - eachTopic) / 25
	}
	return fmt.Sprint("k", n)
}

// goBatched does what Batched.java does.
func goBatched(t *testing.T) program {
	name := func(id pulsar.MessageID) string { return fmt.Sprintf("%v:-1", idOf(id)) }
	return func(args ...string) func() string {
		client, topic := goClient(t, pulsar.ClientOptions{URL: args[0]}), args[1]
		delay, err := time.ParseDuration(args[2] + "ms")
		require.NoError(t, err)
		lines := make(chan string, 6*eachTopic+eachTopic/10)

		for _, o := range []pulsar.ConsumerOptions{
			{Topic: topic, SubscriptionName: "shared", Type: pulsar.Shared},
			{Topic: topic, SubscriptionName: "nack", Type: pulsar.Shared},
			{Topic: topic, SubscriptionName: "failover", Type: pulsar.Failover},
			{Topic: topic + "-keyed", SubscriptionName: "keyed", Type: pulsar.KeyShared},
			{Topic: topic + "-keyed", SubscriptionName: "keyed", Type: pulsar.KeyShared},
		} {
			o.ReceiverQueueSize, o.NackRedeliveryDelay = 20, 100*time.Millisecond
			consumer, err := client.Subscribe(o)
			require.NoError(t, err)
			defer consumer.Close()
			go func() {
				refused := map[int]bool{}
				for m, err := consumer.Receive(t.Context()); err == nil; m, err = consumer.Receive(t.Context()) {
					n, _ := strconv.Atoi(string(m.Payload()))
					carried := fmt.Sprintf("%s/%s/%d", m.Key(), m.Properties()["n"], m.EventTime().UnixMilli())
					original := cmp.Or(m.Properties()[message.PropertyID], "-")
					line := fmt.Sprintln("got", o.SubscriptionName, n, name(m.ID()), time.Now().UnixMilli(), original, carried, consumer.Name())
					if o.SubscriptionName == "nack" && n%10 == 0 && !refused[n] {
						refused[n] = true
						consumer.Nack(m)
					} else {
						assert.NoError(t, consumer.Ack(m))
					}
					lines <- line
				}
			}()
		}

		dueAt := time.Now().Add(delay)
		for i, to := range []string{topic, topic + "-keyed"} {
			producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: to, SendTimeout: patience})
			require.NoError(t, err)
			for n := i * eachTopic; n < (i+1)*eachTopic; n++ {
				producer.SendAsync(t.Context(), &pulsar.ProducerMessage{
					Payload: fmt.Append(nil, n), Key: keyOf(n), Properties: map[string]string{"n": fmt.Sprint(n)},
					EventTime: time.UnixMilli(int64(1000 + n)), DeliverAt: dueAt,
				}, func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
					if assert.NoError(t, err) {
						lines <- fmt.Sprintln("sent", n, name(id), dueAt.UnixMilli())
					}
				})
			}
		}

		var printed strings.Builder
		for range cap(lines) {
			select {
			case line := <-lines:
				printed.WriteString(line)
			case <-time.After(patience):
				require.FailNow(t, "nothing happened", printed.String())
			}
		}
		return printed.String
	}
}

// judgeBatched checks what a program printed. Every send must have been taken.
func judgeBatched(t *testing.T, printed string) {
	type arrival struct {
		sighting
		carried, consumer string
	}
	sent, got := map[int]sighting{}, map[string][]arrival{}
	for line := range strings.Lines(printed) {
		var a arrival
		var subscription string
		var n int
		if _, err := fmt.Sscanf(line, "sent %d %s %d", &n, &a.id, &a.at); err == nil {
			sent[n] = a.sighting
		} else if _, err := fmt.Sscanf(line, "got %s %d %s %d %s %s %s", &subscription, &n, &a.id, &a.at, &a.original, &a.carried, &a.consumer); err == nil {
			what := fmt.Sprint(n, " on ", subscription)
			got[what] = append(got[what], a)
		}
	}
	require.Len(t, sent, 2*eachTopic, printed)

	consumerOf := map[string]string{} // by key
	for n, receipt := range sent {
		for _, subscription := range [][]string{{"shared", "nack", "failover"}, {"keyed"}}[n/eachTopic] {
			what, times := fmt.Sprint(n, " on ", subscription), 1
			if subscription == "nack" && n%10 == 0 {
				times = 2
			}
			require.Len(t, got[what], times, what)
			for _, a := range got[what] {
				require.GreaterOrEqual(t, a.at, receipt.at, "%s is early", what)
				require.Equal(t, fmt.Sprintf("%s/%d/%d", keyOf(n), n, 1000+n), a.carried, what)
				if subscription == "failover" {
					require.Equal(t, receipt.id, a.original, what)
				} else {
					require.Equal(t, []string{receipt.id, "-"}, []string{a.id, a.original}, what)
				}
				if subscription == "keyed" {
					consumerOf[keyOf(n)] = cmp.Or(consumerOf[keyOf(n)], a.consumer)
					require.Equal(t, consumerOf[keyOf(n)], a.consumer, what)
				}
			}
		}
	}
}

// runBatched reports whether the program ran with every send taken, which a slow machine can prevent.
func runBatched(t *testing.T, b *localbroker.Broker, run program, delay time.Duration) bool {
	admin, name := brokertest.Admin(t, b), wire.TopicIn(brokertest.Namespace(t, b), "t")
	subscriptions := map[string][]string{name: {"shared", "nack", "failover"}, name + "-keyed": {"keyed"}}
	for topic, names := range subscriptions {
		require.NoError(t, admin.Topics().Create(topicName(t, topic), 0))
		for _, s := range names {
			require.NoError(t, admin.Subscriptions().Create(topicName(t, topic), s, utils.Earliest))
		}
	}
	tarry := e2e.Run(t, e2e.Args(t, b, "--topic", name, "--topic", name+"-keyed", "--intake", "gateway", "--batch-copies", "100",
		"--gateway", "127.0.0.1:0", "--gateway-handshake-timeout", patience.String())...)
	eventually(t, "both topics are served", func() bool {
		all := tarry.Sidecar.Status().Topics
		return len(all) == 2 && all[0].State == partition.Served && all[1].State == partition.Served
	})

	printed := run("pulsar://"+tarry.GatewayAddr(), name, fmt.Sprint(delay.Milliseconds()))()
	entries := map[string]int64{}
	for topic := range subscriptions {
		stats, err := admin.Topics().GetInternalStats(topicName(t, topic))
		require.NoError(t, err)
		entries[topic] = stats.EntriesAddedCounter
	}
	if entries[name] != eachTopic/100 || entries[name+"-keyed"] != eachTopic/25 {
		t.Logf("with a delay of %v the entries are %v", delay, entries)
		return false
	}
	judgeBatched(t, printed)
	for name, names := range subscriptions {
		for _, s := range names {
			(&topic{t: t, admin: admin, name: name}).expectBacklogOf(s, 0)
		}
	}
	return true
}

func TestOfficialClientsGetBatchedCopiesOneByOne(t *testing.T) {
	t.Parallel()
	each := func(t *testing.T, b *localbroker.Broker) {
		for name, open := range map[string]func(*testing.T) program{
			"Go":     goBatched,
			"Java":   func(t *testing.T) program { return java(t, "Batched.java") },
			"Python": func(t *testing.T) program { return python(t, "batched.py") },
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run := open(t)
				require.True(t, runBatched(t, b, run, 5*time.Second) || runBatched(t, b, run, ample) || runBatched(t, b, run, 3*ample),
					"the copies are never in full batches")
			})
		}
	}
	t.Run("with batch-index acknowledgement", func(t *testing.T) { each(t, brokertest.Shared(t)) })
	t.Run("without", func(t *testing.T) {
		brokertest.Slow(t)
		each(t, brokertest.Own(t, localbroker.Options{Settings: map[string]string{"acknowledgmentAtBatchIndexLevelEnabled": "false"}}))
	})
}
