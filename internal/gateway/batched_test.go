package gateway_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"tarry/internal/message"
	"tarry/internal/wire"
)

// joinCopies writes one batch of copies, with these expirations, and returns the IDs of their originals.
func (tp *topic) joinCopies(expirations ...string) (ids []wire.ID) {
	j := message.Joiner{Most: len(expirations), MaxSize: 1 << 20}
	stamp := message.Stamp{Partition: -1, Producer: message.CopyProducer(0), PublishTime: time.Now().UnixMilli()}
	for i, expiration := range expirations {
		m := stale(expiration, fmt.Sprint(i))
		stamp.Original = wire.ID{Entry: int64(i)} // before any on the topic
		require.True(tp.t, j.Add(wire.AppendInt(m.Metadata, wire.FieldDeliverAt, 1), m.Payload, stamp))
		ids = append(ids, stamp.Original)
	}
	tp.write(j.Close(stamp))
	return ids
}

func TestTheNextConsumerGetsOnlyWhatIsLeftOfABatchOfCopies(t *testing.T) {
	m := sharedMortal(t, 0)
	ids := m.joinCopies("", "1m", "", "")
	options := pulsar.ConsumerOptions{AckWithResponse: true}
	first := m.subscribe(m.client, options)
	receiveAs(t, first, ids[0])
	require.NoError(t, first.Ack(receiveAs(t, first, ids[2])))
	require.Equal(t, map[string]int{"1": 1}, m.letters())
	first.Close()

	second := m.subscribe(m.client, options)
	require.NoError(t, second.Ack(receiveAs(t, second, ids[0])))
	last := receiveAs(t, second, ids[3])
	m.expectBacklog(1)
	require.NoError(t, second.Ack(last))
	m.expectBacklog(0)
}

func TestACopyInAnOpenTransactionOutlastsTheRestOfItsBatch(t *testing.T) {
	m := sharedMortal(t, 0)
	ids := m.joinCopies("", "")
	client := goClient(t, pulsar.ClientOptions{URL: m.gateway.url(), EnableTransaction: true})
	consumer := m.subscribe(client, pulsar.ConsumerOptions{AckWithResponse: true, NackRedeliveryDelay: time.Millisecond})
	txn, err := client.NewTransaction(patience)
	require.NoError(t, err)
	require.NoError(t, consumer.AckWithTxn(receiveAs(t, consumer, ids[0]), txn))
	consumer.Nack(receiveAs(t, consumer, ids[1]))
	require.NoError(t, consumer.Ack(receiveAs(t, consumer, ids[1])))

	require.NoError(t, txn.Abort(t.Context()))
	require.NoError(t, consumer.Ack(receiveAs(t, consumer, ids[0])))
	m.expectBacklog(0)
}

func TestBatchedCopiesAreAcknowledgedInTransactions(t *testing.T) {
	m := sharedMortal(t, 0)
	ids := m.joinCopies("", "", "")
	client := goClient(t, pulsar.ClientOptions{URL: m.gateway.url(), EnableTransaction: true})
	consumer := m.subscribe(client, pulsar.ConsumerOptions{AckWithResponse: true})
	within := func(got pulsar.Message) pulsar.Transaction {
		txn, err := client.NewTransaction(patience)
		require.NoError(t, err)
		require.NoError(t, consumer.AckWithTxn(got, txn))
		return txn
	}

	require.NoError(t, consumer.Ack(receiveAs(t, consumer, ids[0])))
	aborted, committed := receiveAs(t, consumer, ids[1]), receiveAs(t, consumer, ids[2])
	require.NoError(t, within(committed).Commit(t.Context()))
	require.NoError(t, within(aborted).Abort(t.Context()))
	again := receiveAs(t, consumer, ids[1])
	m.expectBacklog(1)
	require.NoError(t, within(again).Commit(t.Context()))
	m.expectBacklog(0)
}
