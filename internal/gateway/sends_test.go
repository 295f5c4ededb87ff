package gateway_test

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"tarry/config"
	"tarry/internal/fakecluster"
	"tarry/internal/gateway"
	"tarry/internal/inbox"
	"tarry/internal/partition"
	"tarry/internal/sidecar"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

const taken = "persistent://public/default/taken"

// desk is a gateway between a client and a broker that a test plays. Its index is on a fake cluster.
type desk struct {
	testing.TB
	gateway        running
	client, broker *peer
	index          *fakecluster.Client // the gateway's connection
	stopOwner      func()
}

func newDesk(t *testing.T) desk { return newDeskWith(t, gateway.Config{}) }

func newDeskWith(t *testing.T, settings gateway.Config) desk {
	t.Parallel()
	return openDesk(t, settings)
}

func openDesk(t testing.TB, settings gateway.Config) desk {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	fake := fakecluster.New(0)
	fake.Create(taken, 0)
	require.NoError(t, fake.Connect().CreateTopic(ctx, taken, "s", nil))
	cfg, err := config.Parse("--topic", taken, "--intake", "gateway")
	require.NoError(t, err)
	st, err := store.Open("")
	require.NoError(t, err)
	t.Cleanup(func() {
		cancel()
		running.Wait()
		require.NoError(t, st.Close())
	})

	d, owner := desk{TB: t, index: fake.Connect()}, sidecar.New(cfg, fake.Connect(), st, "", zap.NewNop())
	owning, stopOwner := context.WithCancel(ctx)
	d.stopOwner = stopOwner
	running.Go(func() { _ = owner.Run(owning) })
	eventually(t, "the topic is served", func() bool {
		topics := owner.Status().Topics
		return len(topics) > 0 && topics[0].State == partition.Served
	})
	in := inbox.NewClient(d.index, cfg.IndexNamespace, cfg.Selection.Wants, zap.NewNop())
	running.Go(func() { _ = in.Run(ctx) })
	eventually(t, "the gateway is ready", func() bool { return in.Ready() == nil })
	m := newMock(t)
	settings.Inbox = in
	d.gateway = serve(t, m.url(), settings)
	d.client, d.broker = m.through(d.gateway, "")
	return d
}

const producerID, openRequest = 1, 7

func openProducer() *pb.Command {
	return &pb.Command{Type: pb.Command_PRODUCER.Enum(), Producer: &pb.Producer{
		Topic: new("taken"), ProducerId: new(uint64(producerID)), RequestId: new(uint64(openRequest)),
	}}
}

func opened(request uint64) *pb.Command {
	return &pb.Command{Type: pb.Command_PRODUCER_SUCCESS.Enum(), ProducerSuccess: &pb.ProducerSuccess{RequestId: &request}}
}

func closeProducer(request uint64) *pb.Command {
	return &pb.Command{Type: pb.Command_CLOSE_PRODUCER.Enum(), CloseProducer: &pb.CloseProducer{ProducerId: new(uint64(producerID)), RequestId: &request}}
}

func success(request uint64) *pb.Command {
	return &pb.Command{Type: pb.Command_SUCCESS.Enum(), Success: &pb.Success{RequestId: &request}}
}

func (d desk) open() {
	d.client.send(openProducer())
	d.broker.send(opened(d.broker.expect(pb.Command_PRODUCER).GetProducer().GetRequestId()))
	require.EqualValues(d, openRequest, d.client.expect(pb.Command_PRODUCER_SUCCESS).GetProducerSuccess().GetRequestId())
}

// send sends with sequence IDs from first on: for each 'd' a delayed message, and for each 'p' a plain one.
func (d desk) send(first uint64, kinds string) {
	var frames []byte
	for i, kind := range kinds {
		sequence := first + uint64(i)
		metadata := wire.PlainMetadata("p", sequence, time.Now())
		if kind == 'd' {
			metadata = wire.AppendInt(metadata, wire.FieldDeliverAt, uint64(time.Now().Add(time.Hour).UnixMilli()))
		}
		cmd := &pb.Command{Type: pb.Command_SEND.Enum(), Send: &pb.Send{ProducerId: new(uint64(producerID)), SequenceId: &sequence}}
		frames = wire.AppendFrame(frames, cmd, &wire.Body{Metadata: metadata})
	}
	d.client.write(frames)
}

func (d desk) expectForwarded(sequence uint64) {
	d.Helper()
	require.Equal(d, sequence, d.broker.expect(pb.Command_SEND).GetSend().GetSequenceId())
}

func (d desk) answer(sequence uint64) {
	d.broker.send(&pb.Command{Type: pb.Command_SEND_RECEIPT.Enum(), SendReceipt: &pb.SendReceipt{
		ProducerId: new(uint64(producerID)), SequenceId: &sequence, MessageId: wire.ID{Ledger: 1, Entry: int64(sequence)}.Proto(),
	}})
}

func (d desk) expectReceipts(first uint64, kinds string) {
	d.Helper()
	for i, kind := range kinds {
		receipt := d.client.expect(pb.Command_SEND_RECEIPT).GetSendReceipt()
		require.Equal(d, first+uint64(i), receipt.GetSequenceId())
		require.Equal(d, kind == 'd', wire.IDOf(receipt.GetMessageId()).MadeUp())
	}
}

// expectQuiet shows that the gateway has dealt with all that the client sent, and forwarded no more.
func (d desk) expectQuiet() {
	d.Helper()
	d.client.send(ping)
	d.broker.expect(pb.Command_PING)
}

// holdInbox makes the inbox's next write wait, and then meet a fault.
func (d desk) holdInbox(fault fakecluster.Fault) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var once sync.Once
	d.index.Intercept(func(call fakecluster.Call) (f fakecluster.Fault) {
		if call.Op == "Send" {
			once.Do(func() {
				close(arrived)
				<-released
				f = fault
			})
		}
		return f
	})
	release = sync.OnceFunc(func() { close(released) })
	d.Cleanup(release)
	return arrived, release
}

func TestReceiptsComeInTheOrderSent(t *testing.T) {
	d, random := newDesk(t), rand.New(rand.NewPCG(1, 1))
	d.open()
	for first := uint64(0); first < 2000; {
		kinds := make([]byte, 1+random.IntN(40))
		for i := range kinds {
			kinds[i] = "ddp"[random.IntN(3)]
		}
		d.send(first, string(kinds))
		for i, kind := range kinds {
			if kind == 'p' {
				d.expectForwarded(first + uint64(i))
				d.answer(first + uint64(i))
			}
		}
		d.expectReceipts(first, string(kinds))
		first += uint64(len(kinds))
	}
}

func TestABrokersCloseWaitsForWhatIsBeingWrittenAndLeavesNoTwin(t *testing.T) {
	d := newDesk(t)
	d.open()
	reached, release := d.holdInbox(fakecluster.Fault{})
	d.send(0, "dppd")
	d.expectForwarded(1)
	d.expectForwarded(2)
	<-reached
	d.answer(1)
	d.broker.send(closeProducer(1<<64 - 1))
	d.broker.send(ping)
	d.client.expect(pb.Command_PING) // which has overtaken both
	d.send(4, "pd")
	d.expectQuiet()

	release()
	d.expectReceipts(0, "dp")
	d.client.expect(pb.Command_CLOSE_PRODUCER)
	d.open()
	d.send(2, "pd")
	d.expectForwarded(2)
	d.answer(2)
	d.expectReceipts(2, "pd")
	require.EqualValues(t, 2, d.gateway.Stats().Taken)
}

// openTooLate has the broker's close overtake its leave.
func (d desk) openTooLate() {
	d.client.send(openProducer())
	asked := d.broker.expect(pb.Command_PRODUCER).GetProducer().GetRequestId()
	d.broker.send(closeProducer(1<<64 - 1))
	d.broker.send(opened(asked))
	d.client.expect(pb.Command_CLOSE_PRODUCER)
	d.client.expect(pb.Command_PRODUCER_SUCCESS)
}

func TestAClientThatIgnoresACloseIsCutOff(t *testing.T) {
	d := newDeskWith(t, gateway.Config{HeedWithin: time.Nanosecond})
	d.openTooLate()
	d.send(0, "d")
	d.client.expectClosed()
}

func TestACloseThatOvertakesTheBrokersLeaveVoidsIt(t *testing.T) {
	d := newDesk(t)
	d.openTooLate()
	d.send(0, "dpd")
	d.expectQuiet()

	d.open()
	d.send(0, "dpd")
	d.expectForwarded(1)
	d.answer(1)
	d.expectReceipts(0, "dpd")
}

func TestABrokerThatHangsUpLeavesNoTwin(t *testing.T) {
	d := newDesk(t)
	d.open()
	reached, release := d.holdInbox(fakecluster.Fault{})
	d.send(0, "dp")
	d.expectForwarded(1)
	<-reached
	require.NoError(t, d.broker.Close())
	time.Sleep(100 * time.Millisecond) // in which a gateway that did not wait would hang up too
	release()
	d.expectReceipts(0, "d")
}

func (d desk) fail(sequence uint64, kind pb.ServerError) {
	d.broker.send(&pb.Command{Type: pb.Command_SEND_ERROR.Enum(), SendError: &pb.SendError{
		ProducerId: new(uint64(producerID)), SequenceId: &sequence, Error: &kind,
	}})
	require.Equal(d, kind, d.client.expect(pb.Command_SEND_ERROR).GetSendError().GetError())
}

// Clients send all that is unanswered again after an error, unless that refuses one message.
func TestNothingIsTakenBehindASendThatTheBrokerFailed(t *testing.T) {
	d := newDesk(t)
	d.open()
	d.send(0, "pd")
	d.expectForwarded(0)
	d.fail(0, pb.ServerError_NotAllowedError)
	d.expectReceipts(1, "d")

	d.send(2, "pd")
	d.expectForwarded(2)
	d.fail(2, pb.ServerError_PersistenceError)
	d.broker.send(success(d.broker.expect(pb.Command_CLOSE_PRODUCER).GetCloseProducer().GetRequestId()))
	d.client.expect(pb.Command_CLOSE_PRODUCER)

	d.open()
	d.send(3, "d")
	d.expectReceipts(3, "d")
}

func TestASendWhoseFateIsUnknownClosesItsProducerAndIsNeverForwarded(t *testing.T) {
	d := newDesk(t)
	d.open()
	reached, release := d.holdInbox(fakecluster.Fault{Err: io.EOF})
	d.send(0, "d")
	<-reached
	d.send(1, "dp")
	d.expectForwarded(2)
	release()

	closing := d.broker.expect(pb.Command_CLOSE_PRODUCER).GetCloseProducer()
	d.answer(2)
	d.broker.send(success(closing.GetRequestId()))
	d.client.expect(pb.Command_CLOSE_PRODUCER)
	d.send(3, "pd") // which were on their way
	d.expectQuiet()

	d.open()
	d.send(0, "dd")
	d.expectReceipts(0, "dd")
	stats := d.gateway.Stats()
	require.Equal(t, []int64{2, 1}, []int64{stats.Taken, stats.FailedSends})
}

func TestAClientsCloseWaitsForItsSends(t *testing.T) {
	d := newDesk(t)
	d.open()
	reached, release := d.holdInbox(fakecluster.Fault{})
	d.send(0, "dd")
	d.client.send(closeProducer(8))
	<-reached
	d.expectQuiet()

	release()
	d.broker.send(success(d.broker.expect(pb.Command_CLOSE_PRODUCER).GetCloseProducer().GetRequestId()))
	d.expectReceipts(0, "dd")
	d.client.expect(pb.Command_SUCCESS)
}

func TestNothingIsTakenWithoutTheBrokersLeave(t *testing.T) {
	for name, answer := range map[string]func(d desk, request uint64){
		"no answer yet": func(desk, uint64) {},
		"a refusal": func(d desk, request uint64) {
			d.broker.send(&pb.Command{Type: pb.Command_ERROR.Enum(), Error: &pb.Error{RequestId: &request}})
			require.EqualValues(d, openRequest, d.client.expect(pb.Command_ERROR).GetError().GetRequestId())
		},
		"the answer to another request with its ID": func(d desk, _ uint64) {
			d.broker.send(opened(openRequest))
			d.client.expect(pb.Command_PRODUCER_SUCCESS)
		},
		"a close that overtook the answer": func(d desk, request uint64) {
			d.client.send(closeProducer(8))
			d.broker.expect(pb.Command_CLOSE_PRODUCER)
			d.broker.send(opened(request))
			d.client.expect(pb.Command_PRODUCER_SUCCESS)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.client.send(openProducer())
			answer(d, d.broker.expect(pb.Command_PRODUCER).GetProducer().GetRequestId())
			d.send(0, "d")
			d.expectForwarded(0)
		})
	}
}

func TestNoMadeUpIDReachesTheBroker(t *testing.T) {
	d := newDesk(t)
	madeUp, own := wire.MakeUp(wire.ID{Ledger: 9, Entry: 1}, 2).Proto(), wire.ID{Ledger: 3, Entry: 4}
	cumulative := ack(madeUp)
	cumulative.Ack.Type = pb.Ack_Cumulative.Enum()
	d.client.send(cumulative)
	d.client.send(&pb.Command{Type: pb.Command_REDELIVER.Enum(), Redeliver: &pb.Redeliver{ConsumerId: new(uint64(1)), MessageIds: []*pb.MessageId{madeUp}}})
	d.client.send(ack(madeUp, own.Proto()))
	ids := d.broker.expect(pb.Command_ACK).GetAck().GetMessageId()
	require.Len(t, ids, 1)
	require.Equal(t, own, wire.IDOf(ids[0]))

	reader := subscribe(taken)
	reader.Subscribe.Durable, reader.Subscribe.StartMessageId = new(false), madeUp
	for _, cmd := range []*pb.Command{reader, {Type: pb.Command_SEEK.Enum(), Seek: &pb.Seek{RequestId: new(uint64(2)), MessageId: madeUp}}} {
		d.client.send(cmd)
		require.Contains(t, d.client.expect(pb.Command_ERROR).GetError().GetMessage(), "no position")
	}
	d.expectQuiet()
}

// BenchmarkTaking measures a gateway from a delayed send to its receipt, over loopback and a fake cluster.
func BenchmarkTaking(b *testing.B) {
	const inFlight = 2000
	d := openDesk(b, gateway.Config{})
	d.open()
	d.stopOwner()
	var frames []byte
	for sequence := range uint64(inFlight) {
		metadata := wire.AppendInt(wire.PlainMetadata("p", sequence, time.Now()), wire.FieldDeliverAt, uint64(time.Now().Add(50*time.Second).UnixMilli()))
		cmd := &pb.Command{Type: pb.Command_SEND.Enum(), Send: &pb.Send{ProducerId: new(uint64(producerID)), SequenceId: &sequence}}
		frames = wire.AppendFrame(frames, cmd, &wire.Body{Metadata: metadata, Payload: make([]byte, 100)})
	}
	in := bufio.NewReaderSize(d.client.Conn, 64<<10)
	b.ReportAllocs()
	for b.Loop() {
		d.client.write(frames)
		for range inFlight {
			if _, err := wire.ReadFrame(in, 100); err != nil {
				b.Fatal(err)
			}
		}
	}
	require.EqualValues(b, b.N*inFlight, d.gateway.Stats().Taken)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*inFlight), "ns/msg")
}
