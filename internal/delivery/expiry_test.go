package delivery_test

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/stretchr/testify/require"
)

// The consumers are straight at the broker, so only the rewriter can expire.
func TestWhatExpiresDuringAnOutageIsNotDelivered(t *testing.T) {
	r := newRig(t)
	r.create(0, "$wait")
	topics := []string{"$own", "$ruled", "$discarding", "$wait"}
	inboxes := []inbox{r.listen("$own", shared), r.listen("$ruled", shared), r.listen("$discarding", shared), r.listen("$jobs", shared)}
	r.start(`
topics:
  - {name: "$own", ttl: 1h, dead-letter: "$dead"}
  - {name: "$ruled", ttl: 1s, dead-letter: "$dead"}
  - "$discarding"
routes: [{from: "$wait", to: "$jobs", dead-letter: "$dead"}]`)

	dueAt, ids := time.Now().Add(far+5*time.Second), map[string]pulsar.MessageID{}
	for _, topic := range topics {
		if topic == "$ruled" {
			ids[topic] = r.send(topic, topic, dueAt, "expiration", "1h")
			continue
		}
		ids[topic] = r.send(topic, topic, dueAt, "expiration", "1000")
		r.send(topic, "malformed", dueAt, "expiration", "soon")
		r.send(topic, "live", dueAt, "expiration", "10m") // from the due time
	}
	for topic, filed := range map[string]int64{"$own": 3, "$ruled": 1, "$discarding": 3, "$wait": 3} {
		r.awaitFiled(topic, filed)
	}
	r.Stop()
	time.Sleep(time.Until(dueAt) + 1500*time.Millisecond)
	r.restart()

	for i, topic := range topics {
		r.eventually("one expired on "+topic, func() bool { return r.status(topic).Expired == 1 && r.status(topic).Waiting == 0 })
		r.send(topic, "last", undelayed)
		if got := inboxes[i].until("last"); topic == "$ruled" {
			require.Empty(t, got)
		} else {
			require.Equal(t, map[string]int{"malformed": 1, "live": 1}, got, topic)
			require.EqualValues(t, 1, r.status(topic).Malformed)
		}
	}
	// The topic and this subscription are tarry's making.
	letters := r.listen("$dead", pulsar.ConsumerOptions{SubscriptionName: "dead-letters"}).take(3)
	for _, topic := range []string{"$own", "$ruled", "$wait"} {
		require.Subset(t, letters[topic].Properties(), map[string]string{
			"tarry.reason": "expired", "tarry.origin": r.name(topic), "tarry.id": entryOf(ids[topic]).String() + ":-1",
		})
		require.NotContains(t, letters[topic].Properties(), "tarry.subscription")
	}
}

func TestACopyExpiresInTheBacklog(t *testing.T) {
	r := newRig(t)
	r.listen("$otp", shared).close()
	dead, witness := r.listen("$dead", shared), r.listen("$otp", pulsar.ConsumerOptions{SubscriptionName: "witness", Type: pulsar.Shared})
	r.start(`topics: [{name: "$otp", dead-letter: "$dead"}]`, "--gateway", "127.0.0.1:0")
	dueAt := time.Now().Add(far)
	expired, live := r.send("$otp", "expired", dueAt, "expiration", "15s"), r.send("$otp", "live", dueAt, "expiration", "10m")
	require.Contains(t, witness.take(2)["expired"].Properties(), "tarry.id")
	time.Sleep(time.Until(dueAt.Add(15 * time.Second)))

	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + r.GatewayAddr(), Logger: log.DefaultNopLogger()})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	r.client = client
	require.Equal(t, entryOf(live), entryOf(r.listen("$otp", shared).next().ID()))
	require.Subset(t, dead.next().Properties(), map[string]string{"tarry.id": entryOf(expired).String() + ":-1", "tarry.subscription": "s"})
}
