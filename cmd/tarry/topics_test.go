package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/api"
	"tarry/internal/brokertest"
	"tarry/internal/sidecar"
)

func TestAdoptTakesOverABacklog(t *testing.T) {
	s := newShop(t, 2)
	due := map[string]time.Time{"at once": time.Now()}
	s.send("at once", "", time.Time{})
	var ids []string
	for i := range 20 {
		ids = append(ids, javaID(s.send(fmt.Sprint("old ", i), "", fromNow(time.Hour))))
	}
	s.start()
	assert.Equal(t, 2, s.tarry(0, "", "cancel", s.topic, ids[0]).code, "the broker has it")

	r := s.tarry(0, "", "adopt", s.topic, "--dry-run")
	require.NoError(t, r.err)
	assert.Contains(t, r.out, "Would adopt 20 messages")
	assert.Zero(t, ask[api.Status](t, s, 0, "status").Waiting)
	p := ask[api.Progress](t, s, 1, "adopt", s.topic)
	assert.Equal(t, []any{true, int64(20)}, []any{p.Done, p.Filed})
	assert.EqualValues(t, 20, ask[api.Status](t, s, 0, "status").Waiting)

	ask[api.Cancels](t, s, 0, "cancel", s.topic, ids[0])
	for i := 1; i < 5; i++ {
		due[fmt.Sprint("old ", i)] = ask[api.Result](t, s, i, "reschedule", s.topic, ids[i], "--after", "5s").DueAt
	}
	s.wantOnly(due, time.Now())
	assert.ErrorContains(t, s.tarry(0, "", "adopt", s.topic+"-other").err, "does not serve")
}

func TestDrainHandsEverythingBack(t *testing.T) {
	s := newShop(t, 2)
	s.start()
	due, dueAt := map[string]time.Time{}, fromNow(soon)
	for i := range 20 {
		due[fmt.Sprint("order ", i)] = dueAt
		s.send(fmt.Sprint("order ", i), "", dueAt)
	}
	ask[api.Cancels](t, s, 0, "cancel", s.topic, javaID(s.send("cancelled", "", dueAt)))
	for n := range 2 {
		r := s.tarry(n, "", "drain", s.topic)
		require.NoError(t, r.err, r.notes)
		assert.Contains(t, r.out, "Drained")
	}
	status := ask[api.Status](t, s, 0, "status")
	require.Len(t, status.Topics, 2)
	for _, topic := range status.Topics {
		assert.Equal(t, []any{sidecar.StateDrained, int64(0)}, []any{topic.State, topic.Waiting})
	}
	due["after the drain"] = dueAt
	r := s.tarry(1, "", "cancel", s.topic, javaID(s.send("after the drain", "", dueAt)))
	assert.Contains(t, r.out, "not served")

	s.stop()
	s.wantOnly(due, dueAt)

	s.start()
	ask[api.Progress](t, s, 0, "adopt", s.topic)
	ask[api.Cancels](t, s, 1, "cancel", s.topic, javaID(s.send("served again", "", fromNow(time.Hour))))
}

func TestUninstallLeavesStockPulsar(t *testing.T) {
	brokertest.Slow(t)
	s := newShop(t, 2)
	s.start()
	due, dueAt := map[string]time.Time{}, fromNow(2*soon)
	for i := range 10 {
		due[fmt.Sprint("order ", i)] = dueAt
		s.send(fmt.Sprint("order ", i), "", dueAt)
	}
	ask[api.Cancels](t, s, 0, "cancel", s.topic, javaID(s.send("cancelled", "", dueAt)))
	s.awaitClaimed(10)
	uninstall := func(stdin string, more ...string) ran {
		return command(t.Context(), stdin, append([]string{
			"uninstall", "--service-url", s.broker.ServiceURL(), "--admin-url", s.broker.AdminURL(), "--index-namespace", s.index(), "--lead", "2s",
		}, more...)...)
	}
	assert.Error(t, uninstall("", "--yes").err, "an instance runs")
	s.stop()
	r := uninstall("n\n")
	assert.Equal(t, 2, r.code, r.err)
	assert.Contains(t, r.notes, "Hand back 10 messages")
	r = uninstall("y\n")
	require.NoError(t, r.err, r.notes)
	assert.Contains(t, uninstall("", "--dry-run").out, "There is no index")

	name, err := utils.GetTopicName(s.topic)
	require.NoError(t, err)
	subscriptions, err := brokertest.Admin(t, s.broker).Subscriptions().List(*name)
	require.NoError(t, err)
	assert.Equal(t, []string{"billing"}, subscriptions)
	s.wantOnly(due, dueAt)
}
