package delivery_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"tarry/config"
	"tarry/internal/control"
)

func TestEveryKindOfConsumerGetsRealDelays(t *testing.T) {
	r := newRig(t)
	r.create(0, "$wait")
	inboxes := []inbox{}
	for _, kind := range []pulsar.SubscriptionType{pulsar.Exclusive, pulsar.Failover, pulsar.KeyShared, pulsar.Shared} {
		inboxes = append(inboxes, r.listen("$jobs", pulsar.ConsumerOptions{SubscriptionName: fmt.Sprint("s", kind), Type: kind}))
	}
	reader, err := r.client.CreateReader(pulsar.ReaderOptions{Topic: r.name("$jobs"), StartMessageID: pulsar.EarliestMessageID()})
	require.NoError(t, err)
	inboxes = append(inboxes, r.collect(reader.Next, reader.Close))
	r.start(`routes: [{from: "$wait", to: "$jobs", delay: 12s}]`)

	// The first would come an hour late, and the others early, if the wrong rule won.
	now := time.Now()
	r.send("$wait", "x-delay", now.Add(time.Hour), "x-delay", "4000")
	r.send("$wait", "native", now.Add(16*time.Second))
	r.send("$wait", "route", undelayed)
	for _, in := range inboxes {
		got := in.take(3)
		for payload, delay := range map[string]int{"x-delay": 4, "native": 16, "route": 12} {
			got[payload].notBefore(t, now.Add(time.Duration(delay)*time.Second))
		}
	}
	r.send("$wait", "last", undelayed, "x-delay", "0")
	for _, in := range inboxes {
		require.Empty(t, in.until("last"))
	}
}

func TestABatchIsRoutedMessageByMessage(t *testing.T) {
	r := newRig(t)
	r.create(0, "$wait")
	r.create(4, "$jobs")
	in := r.listen("$jobs", pulsar.ConsumerOptions{Type: pulsar.Failover})
	r.start(`routes: [{from: "$wait", to: "$jobs"}]`)

	const each = 6
	sentAt, eventAt := time.Now(), time.UnixMilli(1_600_000_000_000)
	codecs := []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY}
	var ids []pulsar.MessageID
	for c, codec := range codecs {
		var batch []*pulsar.ProducerMessage
		for i := range each {
			n := fmt.Sprint(c*each + i)
			batch = append(batch, &pulsar.ProducerMessage{
				Payload: []byte(n), Key: fmt.Sprint("key", i), OrderingKey: "order" + n, EventTime: eventAt,
				Properties: map[string]string{"n": n, "é": "", "x-delay": fmt.Sprint(i * 1000)},
			})
		}
		ids = append(ids, r.sendAll("$wait", pulsar.ProducerOptions{CompressionType: codec}, batch...)...)
	}
	got := in.take(len(ids))

	// A key goes where a stock producer would send it.
	partitionOf := map[string]int32{}
	direct := r.producer("$jobs", pulsar.ProducerOptions{DisableBatching: true})
	for i := range each {
		id, err := direct.Send(t.Context(), &pulsar.ProducerMessage{Key: fmt.Sprint("key", i)})
		require.NoError(t, err)
		partitionOf[fmt.Sprint("key", i)] = id.PartitionIdx()
	}
	for payload, m := range got {
		n, _ := strconv.Atoi(payload)
		m.notBefore(t, sentAt.Add(time.Duration(n%each)*time.Second))
		require.Equal(t, fmt.Sprint("key", n%each), m.Key())
		require.Equal(t, partitionOf[m.Key()], m.ID().PartitionIdx())
		require.Equal(t, "order"+payload, m.OrderingKey())
		require.True(t, eventAt.Equal(m.EventTime()))
		require.Subset(t, m.Properties(), map[string]string{
			"n": payload, "é": "", "tarry.origin": r.name("$wait"), "tarry.id": fmt.Sprintf("%v:-1:%d", entryOf(ids[n]), n%each),
		})
		require.NotContains(t, m.Properties(), "x-delay")
	}
}

func TestASchemaGoesWithItsMessage(t *testing.T) {
	r := newRig(t)
	schema := func(fields string) pulsar.Schema {
		return pulsar.NewAvroSchema(`{"type":"record","name":"Job","fields":[{"name":"id","type":"int"}`+fields+`]}`, nil)
	}
	older, newer := schema(""), schema(`,{"name":"note","type":"string","default":""}`)
	type job struct {
		ID   int    `avro:"id"`
		Note string `avro:"note"`
	}
	// The newer schema is version 0 at the source, and version 1 at the destination.
	producer := r.producer("$wait", pulsar.ProducerOptions{Schema: newer})
	in := r.listen("$jobs", pulsar.ConsumerOptions{Schema: older})
	r.start(`routes: [{from: "$wait", to: "$jobs", delay: 1s}]`)
	_, err := producer.Send(t.Context(), &pulsar.ProducerMessage{Value: job{7, "kept"}})
	require.NoError(t, err)

	m := in.next()
	require.Equal(t, []byte{0, 0, 0, 0, 0, 0, 0, 1}, m.SchemaVersion())
	var got job
	require.NoError(t, m.GetSchemaValue(&got))
	require.Equal(t, job{7, "kept"}, got)
}

func TestARefusedSchemaHoldsUpOnlyItsMessages(t *testing.T) {
	r := newRig(t)
	typed := r.producer("$wait", pulsar.ProducerOptions{Schema: pulsar.NewStringSchema(nil)})
	r.producer("$jobs", pulsar.ProducerOptions{Schema: pulsar.NewInt64Schema(nil)}).Close()
	in := r.listen("$jobs", shared)
	r.start(`routes: [{from: "$wait", to: "$jobs"}]`)
	_, err := typed.Send(t.Context(), &pulsar.ProducerMessage{Value: "text"})
	require.NoError(t, err)
	r.send("$wait", "plain", undelayed)
	require.Empty(t, in.until("plain"))
	r.eventually("the typed message is held", func() bool { return r.status("$wait").WaitingByLevel["held"] == 1 })
}

func TestRoutedMessagesCanBeListedCancelledAndRescheduled(t *testing.T) {
	r := newRig(t)
	r.create(0, "$wait")
	in := r.listen("$jobs", pulsar.ConsumerOptions{})
	r.start(`routes: [{from: "$wait", to: "$jobs", delay: 20s}]`)
	ids := r.sendAll("$wait", pulsar.ProducerOptions{},
		&pulsar.ProducerMessage{Payload: []byte("cancelled")},
		&pulsar.ProducerMessage{Payload: []byte("moved"), Properties: map[string]string{"x-delay": "1h"}},
		&pulsar.ProducerMessage{Payload: []byte("kept")},
	)
	ref := func(i int) control.Ref { return control.Ref{ID: entryOf(ids[i]), Batch: i} }
	from, operate := r.name("$wait"), r.Sidecar.Control()
	var listed []control.Message
	r.eventually("all three are listed", func() bool {
		listed, _ = operate.List(t.Context(), from, control.Span{}, control.Place{}, 10)
		return len(listed) == 3
	})
	require.Equal(t, []int{0, 2, 1}, []int{listed[0].Batch, listed[1].Batch, listed[2].Batch})

	cancelled, err := operate.Cancel(t.Context(), from, []control.Ref{ref(0)})
	require.NoError(t, err)
	require.Equal(t, control.Cancelled, cancelled[0].Outcome)
	dueAt := listed[0].DueAt.Add(2 * time.Second)
	moved, err := operate.Reschedule(t.Context(), from, ref(1), dueAt)
	require.NoError(t, err)
	require.Equal(t, control.Rescheduled, moved.Outcome)

	require.Equal(t, "kept", string(in.next().Payload()))
	last := in.next()
	require.Equal(t, "moved", string(last.Payload()))
	last.notBefore(t, dueAt)
	r.eventually("nothing waits", func() bool { return r.status("$wait").Waiting == 0 })
}

func TestAMalformedDelay(t *testing.T) {
	r := newRig(t)
	r.create(0, "$strict", "$lax")
	jobs, dead := r.listen("$jobs", shared), r.listen("$dead", shared)
	r.start(`routes:
  - {from: "$strict", to: "$jobs", delay: 1h, dead-letter: "$dead"}
  - {from: "$lax", to: "$jobs", delay: 1h}`)

	id := r.send("$strict", "strict", undelayed, "x-delay", "soon")
	require.Subset(t, dead.next().Properties(), map[string]string{
		"x-delay": "soon", "tarry.reason": "malformed-x-delay", "tarry.origin": r.name("$strict"), "tarry.id": entryOf(id).String() + ":-1",
	})
	r.send("$lax", "lax", undelayed, "x-delay", "soon")
	require.Empty(t, jobs.until("lax"))
	r.eventually("both are counted", func() bool { return r.status("$strict").Malformed == 1 && r.status("$lax").Malformed == 1 })
	require.Zero(t, r.status("$strict").Waiting)
}

func TestRoutesChainButDoNotLoop(t *testing.T) {
	_, err := config.Parse("--route", "from=a,to=b", "--route", "from=b,to=c", "--route", "from=c,to=a")
	require.ErrorContains(t, err, "go round for ever")

	r := newRig(t)
	r.create(0, "$a", "$b")
	in := r.listen("$c", pulsar.ConsumerOptions{})
	r.start(`routes: [{from: "$a", to: "$b", delay: 2s}, {from: "$b", to: "$c", delay: 3s}]`)
	sentAt := time.Now()
	r.send("$a", "x", undelayed)
	in.next().notBefore(t, sentAt.Add(5*time.Second))
}
