package delivery_test

import (
	"slices"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
	"tarry/internal/localbroker"
	"tarry/internal/sidecar"
)

// comesAsACopy shows that a topic is served.
func (r *rig) comesAsACopy(topic string) {
	in := r.listen(topic, shared)
	r.awaitState(topic, sidecar.StateServed)
	id := r.send(topic, "back", time.Now().Add(far))
	require.Equal(r.t, entryOf(id).String()+":-1", in.next().Properties()["tarry.id"])
}

func TestAnIdleTopicIsLetGoAndTakenUpAgain(t *testing.T) {
	r := newRig(t)
	r.listen("$used", shared)
	r.listen("$unused", shared).close()
	waiting := r.listen("$waiting", shared)
	r.start(`{topics: ["$used", "$unused", "$waiting"], idle-after: 2s}`)
	r.send("$waiting", "x", time.Now().Add(time.Hour))
	r.awaitFiled("$waiting", 1)
	waiting.close()

	r.awaitState("$unused", sidecar.StateIdle)
	subscriptions, err := r.admin.Subscriptions().List(r.parsed("$unused"))
	require.NoError(t, err)
	require.Equal(t, []string{"s"}, subscriptions)

	r.comesAsACopy("$unused") // which takes many times idle-after
	require.Equal(t, sidecar.StateServed, r.status("$used").State)
	require.Equal(t, sidecar.StateServed, r.status("$waiting").State)
}

func TestTheBrokerDeletesAnIdleTopic(t *testing.T) {
	brokertest.Slow(t)
	r := rigOn(t, brokertest.Own(t, localbroker.Options{Settings: map[string]string{
		"brokerDeleteInactiveTopicsEnabled": "true", "brokerDeleteInactiveTopicsFrequencySeconds": "2",
		"brokerDeleteInactiveTopicsMaxInactiveDurationSeconds": "5",
	}}))
	both := []inbox{r.listen("$idle", shared), r.listen("$waiting", shared)}
	r.start(`idle-after: 2s`, "--namespace", r.namespace)
	r.awaitState("$idle", sidecar.StateServed)
	r.send("$waiting", "x", time.Now().Add(time.Hour))
	r.awaitFiled("$waiting", 1)
	for i, topic := range []string{"$idle", "$waiting"} {
		both[i].close()
		require.NoError(t, r.admin.Subscriptions().ForceDelete(r.parsed(topic), "s"))
	}
	namespace, err := utils.GetNamespaceName(r.namespace)
	require.NoError(t, err)
	exists := func(topic string) bool {
		_, topics, err := r.admin.Topics().List(*namespace)
		return err != nil || slices.Contains(topics, r.name(topic))
	}
	r.eventually("the broker deletes the idle topic", func() bool { return !exists("$idle") })
	require.Never(t, func() bool { return exists("$idle") }, 8*time.Second, 500*time.Millisecond, "tarry brought it back")

	r.comesAsACopy("$idle")
	require.True(t, exists("$waiting"))
	require.EqualValues(t, 1, r.status("$waiting").Waiting)
}
