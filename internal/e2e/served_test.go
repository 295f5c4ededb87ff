package e2e

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/admit"
	"tarry/internal/sidecar"
)

// wantDeclined sends a far-off message, and wants it left to the broker for a reason.
func (e *env) wantDeclined(tarry reporter, reason admit.Reason) {
	e.Helper()
	e.send(1, after(time.Hour))
	e.awaitLeft(tarry, "declined", 1)
	e.awaitDeclined(tarry, string(reason))
}

func TestRow12AnotherTypeBesideSharedIsDeclinedByName(t *testing.T) {
	e := newEnv(t, -1)
	e.serveNamespace()
	tarry := e.start()
	var inboxes []*inbox
	for name, kind := range map[string]pulsar.SubscriptionType{"Exclusive": pulsar.Exclusive, "Failover": pulsar.Failover, "Key_Shared": pulsar.KeyShared} {
		topic := e.beside(name, 0)
		other := topic.consume(pulsar.ConsumerOptions{SubscriptionName: "ledger", Type: kind})
		inboxes = append(inboxes, topic.shared("billing"))
		topic.awaitDeclined(tarry, string(admit.NotShared))
		topic.send(10, after(far))
		topic.awaitLeft(tarry, "declined", 10)
		topic.awaitTopic(tarry, func(c *assert.CollectT, s sidecar.TopicStatus) { assert.Contains(c, s.Detail, `"ledger" is `+name) })
		defer other.await(10)
	}
	for _, in := range inboxes {
		require.Zero(t, in.wantAll(), "copies")
	}
}

func TestRow12AnotherTypeAppearsLaterAndIsNeverRefused(t *testing.T) {
	e := newEnv(t, 0)
	in := e.shared("billing").forgiving()
	tarry := e.start()
	e.send(50, spread(50, far, far+6*time.Second))
	e.awaitWaiting(tarry, 50)
	ledger := pulsar.ConsumerOptions{Topic: e.topic, SubscriptionName: "ledger", Type: pulsar.Exclusive}
	first := e.consume(ledger)
	e.awaitDeclined(tarry, string(admit.NotShared))
	first.stop()
	e.unload() // the broker forgets the type
	e.send(10, after(far))
	e.awaitLeft(tarry, "declined", 10)

	// A claim on the idle subscription would shut this consumer out.
	e.eventually(func(c *assert.CollectT) {
		consumer, err := e.client.Subscribe(ledger)
		if assert.NoError(t, err) {
			consumer.Close()
		}
		assert.Len(c, in.all(), 60)
	})
	require.Equal(t, 50, in.wantAll(), "what was held is still delivered")

	require.NoError(t, e.cluster.DeleteSubscription(t.Context(), e.topic, "ledger"))
	e.awaitState(tarry, sidecar.StateServed)
}

func TestAnUnknownTypeIsRememberedOrDeclaredButNeverGuessed(t *testing.T) {
	e := newEnv(t, 0)
	e.call("PUT", e.topic+"/subscription/billing", nil)
	tarry := e.start()
	e.wantDeclined(tarry, admit.UnknownType)
	require.Equal(t, "None", e.stats().Subscriptions["billing"].Type)

	in := e.shared("billing")
	e.send(1, after(time.Hour))
	e.awaitWaiting(tarry, 1)
	in.stop()
	tarry.Stop()
	e.unload()
	e.call("PUT", e.topic+"/subscription/audit", nil)
	tarry = e.start("--shared-subscription", "audit")
	e.send(1, after(time.Hour))
	e.awaitWaiting(tarry, 2)
	e.eventually(func(c *assert.CollectT) {
		s := e.stats().Subscriptions
		assert.Equal(c, []int64{1, 0}, []int64{s["billing"].Backlog, s["audit"].Backlog})
	})
}

func TestWithNoSubscriptionNothingIsFiledAndCopiesAreHeld(t *testing.T) {
	e := newEnv(t, 0)
	tarry := e.start()
	e.wantDeclined(tarry, admit.NoSubscription)
	e.sent = map[string]sent{}
	in := e.shared("billing")
	e.send(20, after(far))
	e.awaitWaiting(tarry, 20)
	e.awaitClaimed()
	in.stop()
	require.NoError(t, e.cluster.DeleteSubscription(t.Context(), e.topic, "billing"))

	e.awaitTopic(tarry, func(c *assert.CollectT, s sidecar.TopicStatus) {
		assert.Contains(c, s.Blocked, "no subscription")
		assert.EqualValues(c, 20, s.WaitingByLevel["held"])
	})
	require.Equal(t, []string{admit.TapName}, e.subscriptions())
	require.Equal(t, 20, e.shared("later").wantAll())
	e.awaitDrained()
}

func TestPoliciesAndAnExclusiveProducerDecline(t *testing.T) {
	e := newEnv(t, -1)
	e.serveNamespace()
	tarry := e.start()
	e.declinesByPolicy(tarry, func(topic *env, name string, value any) {
		topic.call("POST", topic.topic+"/"+name, value)
		topic.eventually(func(c *assert.CollectT) { assert.NotEmpty(c, topic.call("GET", topic.topic+"/"+name, nil)) })
	})

	topic := e.beside("exclusive", 0)
	topic.shared("billing")
	topic.awaitState(tarry, sidecar.StateServed)
	topic.sender = topic.producer(pulsar.ProducerOptions{ProducerAccessMode: pulsar.ProducerAccessModeExclusive})
	topic.wantDeclined(tarry, admit.ExclusiveProducer)
	topic.sender.Close()
	topic.awaitState(tarry, sidecar.StateServed)
	require.Zero(t, tarry.Status().Waiting)
}

// declinesByPolicy tries each policy that rules a topic out, on a new topic.
func (e *env) declinesByPolicy(tarry reporter, set func(topic *env, name string, value any)) {
	topic := e.beside("idle", 0)
	topic.shared("billing")
	set(topic, "inactiveTopicPolicies", object{
		"inactiveTopicDeleteMode": "delete_when_subscriptions_caught_up", "maxInactiveDurationSeconds": 3600, "deleteWhileInactive": true,
	})
	topic.awaitState(tarry, sidecar.StateServed)
	topic.wantDeclined(tarry, admit.DeletedWhenIdle)

	topic = e.beside("undelayed", 0)
	topic.shared("billing")
	set(topic, "delayedDelivery", object{"active": false, "tickTime": 1000})
	topic.awaitState(tarry, sidecar.StateServed)
	topic.wantDeclined(tarry, admit.DelaysDisabled)
}

func TestRow21DeletedSubscriptionAndTap(t *testing.T) {
	e := newEnv(t, 0)
	in, audit := e.shared("billing"), e.shared("audit")
	tarry := e.start()
	e.send(20, after(far))
	e.awaitWaiting(tarry, 20)
	e.awaitClaimed()
	audit.stop()
	require.NoError(t, e.cluster.DeleteSubscription(t.Context(), e.topic, "audit"))
	tarry.Stop()
	require.NoError(t, e.cluster.DeleteSubscription(t.Context(), e.topic, admit.TapName))
	e.send(20, after(far+5*time.Second)) // while there is no tap
	e.start()

	require.Equal(t, 40, in.wantAll())
	require.Equal(t, []string{"billing", admit.TapName}, e.subscriptions())
}

func TestRow21DeletedTopicIsNotRecreated(t *testing.T) {
	e := newEnv(t, 0)
	other := e.beside("other", 0)
	in, otherIn := e.shared("billing"), other.shared("billing")
	tarry := e.start("--topic", other.topic)
	e.send(20, after(far))
	other.send(20, after(far+4*time.Second))
	e.awaitWaiting(tarry, 40)
	e.awaitClaimed()
	in.stop()
	e.sender.Close()
	require.NoError(t, e.cluster.DeleteTopic(t.Context(), e.topic))

	require.Equal(t, 20, otherIn.wantAll())
	e.awaitTopic(tarry, func(c *assert.CollectT, s sidecar.TopicStatus) {
		assert.Equal(c, sidecar.StateMissing, s.State)
		assert.EqualValues(c, 20, s.Waiting)
	})
	require.Equal(t, []string{other.topic}, e.topicsIn(e.namespace))

	in = e.shared("billing") // which creates the topic again
	e.awaitState(tarry, sidecar.StateServed)
	e.sender = nil
	e.send(20, after(far))
	require.Equal(t, 40, in.wantAll())
}
