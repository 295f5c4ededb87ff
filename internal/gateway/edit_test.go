package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"tarry/internal/message"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// offline is a relay without connections, on which consumer 1 is Shared.
type offline struct {
	t testing.TB
	*relay
}

// newOffline takes the limit of mapped IDs, or 0 for the usual one.
func newOffline(t testing.TB, limit int) offline {
	r := newRelay(New(Config{MaxMappedIDs: cmp.Or(limit, 250_000), HandshakeTimeout: time.Minute}, zap.NewNop()))
	r.hello, r.client, r.spawn = new(pb.Connect), &link{limit: wire.DefaultMaxMessageSize}, func(func() error) {}
	r.subscribed(&pb.Subscribe{ConsumerId: new(uint64(1)), Type: pb.Subscribe_Shared.Enum(), Topic: new("t")})
	r.redirected = func(request, *pb.LookupResponse) {}
	return offline{t, r}
}

func at(entry int64) wire.ID { return wire.ID{Ledger: 5, Entry: entry} }

// messageFrame is of a delayed message at id: a copy, unless id is original.
func messageFrame(t testing.TB, id, original wire.ID) []byte {
	metadata := wire.AppendInt(wire.AppendText(nil, wire.FieldProducerName, "p"), wire.FieldSequenceID, 1)
	metadata = wire.AppendInt(wire.AppendInt(metadata, wire.FieldPublishTime, 2), wire.FieldDeliverAt, 3)
	if id != original {
		var err error
		metadata, err = message.AppendCopy(nil, metadata, message.Stamp{Original: original, Producer: message.CopyProducer(0)})
		require.NoError(t, err)
	}
	cmd := &pb.Command{Type: pb.Command_MESSAGE.Enum(), Message: &pb.Message{ConsumerId: new(uint64(1)), MessageId: id.Proto()}}
	return wire.AppendFrame(nil, cmd, &wire.Body{Metadata: metadata, Payload: []byte(original.String())})
}

func ackOf(id wire.ID, unacked ...int64) *pb.Command {
	m := id.Proto()
	m.AckSet = unacked
	return &pb.Command{Type: pb.Command_ACK.Enum(), Ack: &pb.Ack{ConsumerId: new(uint64(1)), MessageId: []*pb.MessageId{m}}}
}

func nackOf(id wire.ID) *pb.Command {
	return &pb.Command{Type: pb.Command_REDELIVER.Enum(), Redeliver: &pb.Redeliver{ConsumerId: new(uint64(1)), MessageIds: []*pb.MessageId{id.Proto()}}}
}

func encode(cmd *pb.Command) []byte { return wire.AppendFrame(nil, cmd, nil) }

// pass returns the first command that comes out when frames go in.
func (o offline) pass(edit editor, frames []byte) *pb.Command {
	out, err := o.editAll(nil, frames, edit)
	require.NoError(o.t, err)
	cmd, err := wire.Frame(out).Command()
	require.NoError(o.t, err)
	return cmd
}

func (o offline) up(cmd *pb.Command) *pb.Command { return o.pass(o.fromClient, encode(cmd)) }
func (o offline) down(frame []byte) *pb.Command  { return o.pass(o.fromBroker, frame) }

func TestEditedFramesKeepUnknownFieldsAndTheirNeighbours(t *testing.T) {
	o := newOffline(t, 0)
	unknown := wire.AppendText(nil, 900, "new")
	mark := func(messages ...proto.Message) {
		for _, m := range messages {
			m.ProtoReflect().SetUnknown(unknown)
		}
	}
	marked := func(frame wire.Frame) []byte {
		cmd, err := frame.Command()
		require.NoError(t, err)
		body, err := frame.Body()
		require.NoError(t, err)
		mark(cmd, cmd.Message, cmd.Message.MessageId)
		body.BrokerEntry = []byte{0x0e, 0x02, 0, 0, 0, 2, 8, 1}
		return wire.AppendFrame(nil, cmd, &body)
	}
	ordinary := messageFrame(t, at(50), at(50))
	out, err := o.editAll(nil, slices.Concat(ordinary, marked(messageFrame(t, at(9), at(1))), ordinary), o.fromBroker)
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(out, ordinary) && bytes.HasSuffix(out, ordinary))
	restored := wire.Frame(out[len(ordinary) : len(out)-len(ordinary)])
	require.Len(t, restored, len(marked(messageFrame(t, at(1), at(1)))))
	require.Equal(t, 3, bytes.Count(restored, unknown))
	_, err = restored.Body()
	require.NoError(t, err)

	sent, want := ackOf(at(1), 6), ackOf(at(9), 6)
	mark(sent, sent.Ack, sent.Ack.MessageId[0], want, want.Ack, want.Ack.MessageId[0])
	require.True(t, proto.Equal(want, o.up(sent)))
}

func TestABatchIsHeldUntilItsAckSetsAddUp(t *testing.T) {
	o := newOffline(t, 0)
	o.down(messageFrame(t, at(9), at(1)))
	for _, unacked := range [][]int64{{0b110, 1}, {0b101, 1}, {0b011, 1}, {0b111}} {
		require.Len(t, o.ids.held, 1)
		require.True(t, proto.Equal(ackOf(at(9), unacked...), o.up(ackOf(at(1), unacked...))))
	}
	require.Empty(t, o.ids.held)
}

func TestARefusedAcknowledgementKeepsItsIDHeld(t *testing.T) {
	for _, refusal := range []*pb.ServerError{nil, pb.ServerError_UnknownError.Enum()} {
		o := newOffline(t, 0)
		o.down(messageFrame(t, at(9), at(1)))
		asked := ackOf(at(1))
		asked.Ack.RequestId = new(uint64(4))
		o.up(asked)
		o.down(encode(&pb.Command{Type: pb.Command_ACK_RESPONSE.Enum(), AckResponse: &pb.AckResponse{RequestId: new(uint64(4)), Error: refusal}}))
		o.ids.age(time.Now())
		o.ids.age(time.Now().Add(releasedTime))

		want := nackOf(at(9))
		if refusal == nil {
			want = nackOf(at(1)) // settled, and by now forgotten
		}
		require.True(t, proto.Equal(want, o.up(nackOf(at(1)))))
		require.Zero(t, o.requestSize)
	}
}

func TestAConsumerIsForgottenWhenItLeaves(t *testing.T) {
	consumer, request := new(uint64(1)), new(uint64(4))
	success := &pb.Command{Type: pb.Command_SUCCESS.Enum(), Success: &pb.Success{RequestId: request}}
	failure := &pb.Command{Type: pb.Command_ERROR.Enum(), Error: &pb.Error{RequestId: request}}
	unsubscribe := &pb.Command{Type: pb.Command_UNSUBSCRIBE.Enum(), Unsubscribe: &pb.Unsubscribe{ConsumerId: consumer, RequestId: request}}
	closing := &pb.Command{Type: pb.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: &pb.CloseConsumer{ConsumerId: consumer, RequestId: request}}
	for name, c := range map[string]struct {
		client, broker *pb.Command
		remain         int
	}{
		"it closes":               {closing, success, 0},
		"it unsubscribes":         {unsubscribe, success, 0},
		"it fails to unsubscribe": {unsubscribe, failure, 1},
		"the broker closes it":    {ackOf(at(2)), closing, 0},
	} {
		o := newOffline(t, 0)
		o.down(messageFrame(t, at(9), at(1)))
		o.up(c.client)
		o.down(encode(c.broker))
		require.Len(t, o.shared, c.remain, name)
		require.EqualValues(t, c.remain, o.Stats().MappedIDs, name)
		require.Empty(t, o.requests, name)
	}
}

func TestHeldIDsOutlastAnyNumberOfOthers(t *testing.T) {
	o := newOffline(t, 0)
	o.down(messageFrame(t, at(1), at(0)))
	for i := int64(2); i < 6*releasedCount; i += 2 {
		o.down(messageFrame(t, at(i+1), at(i)))
		o.up(ackOf(at(i)))
	}
	require.LessOrEqual(t, len(o.ids.recent)+len(o.ids.older), 2*releasedCount)
	require.True(t, proto.Equal(ackOf(at(1)), o.up(ackOf(at(0)))))
}

func TestARouteLapses(t *testing.T) {
	c, now := newCluster(Config{}), time.Now()
	c.learn(wire.Route{Broker: "b1:6650"}, now)
	for _, name := range []string{"b1:6650", "B1:6650", "pulsar://b1:6650"} {
		_, known := c.find(name, now.Add(routeLifetime))
		require.True(t, known, name)
	}
	_, known := c.find("b1:6650", now.Add(routeLifetime+1))
	require.False(t, known)
}

// FuzzSettling plays a broker that delivers originals and copies in any order,
// and a consumer that answers once for each ID it has. Each answer must reach
// every entry shown under that ID, and none that holds another message.
func FuzzSettling(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for limit := range byte(20) {
		steps := make([]byte, 400)
		_, _ = random.Read(steps)
		f.Add(limit, steps)
	}
	f.Fuzz(func(t *testing.T, limit byte, steps []byte) {
		const messages = 8 // entry n holds message n % messages
		o := newOffline(t, int(limit))
		shownAs := map[wire.ID]wire.ID{} // of each entry that the consumer has
		for _, step := range steps {
			id := at(int64(step & 0x3f))
			shown, has := shownAs[id]
			if !has {
				shownAs[id] = wire.IDOf(o.down(messageFrame(t, id, at(id.Entry%messages))).GetMessage().GetMessageId())
				require.Equal(t, id.Entry%messages, shownAs[id].Entry%messages)
				require.LessOrEqual(t, len(o.ids.held), o.ids.limit)
				continue
			}
			out, err := o.editAll(nil, encode([]*pb.Command{ackOf(shown), nackOf(shown)}[step>>7]), o.fromClient)
			require.NoError(t, err)
			for frame := range framesIn(out) {
				cmd, err := frame.Command()
				require.NoError(t, err)
				for _, m := range append(cmd.GetAck().GetMessageId(), cmd.GetRedeliver().GetMessageIds()...) {
					require.Equal(t, shown.Entry%messages, wire.IDOf(m).Entry%messages)
					if shownAs[wire.IDOf(m)] == shown {
						delete(shownAs, wire.IDOf(m))
					}
				}
			}
			for entry, as := range shownAs {
				require.NotEqual(t, shown, as, "%v is left with the consumer", entry)
			}
		}
	})
}

func framesIn(b []byte) iter.Seq[wire.Frame] {
	return func(yield func(wire.Frame) bool) {
		for r := bufio.NewReader(bytes.NewReader(b)); ; {
			if frame, err := wire.ReadFrame(r, len(b)); err != nil || !yield(frame) {
				return
			}
		}
	}
}

// FuzzEditing gives both editors any bytes. What comes out must be whole frames,
// and the same bytes unless they are of a kind that the gateway edits.
func FuzzEditing(f *testing.F) {
	f.Add(messageFrame(f, at(9), at(1)), encode(ackOf(at(1), 5)))
	f.Add(four(f, 0b0111), encode(ackOf(at(2))))
	f.Add(batchFrame(at(9), []bool{true, false}), encode(ackOf(wire.ID{Ledger: viewLedger}, 1)))
	f.Add(slices.Concat(messageFrame(f, at(2), at(2)), messageFrame(f, at(8), at(2))), encode(nackOf(at(2))))
	f.Add(encode(&pb.Command{Type: pb.Command_LOOKUP_RESPONSE.Enum(), LookupResponse: &pb.LookupResponse{Kind: pb.LookupResponse_Connect.Enum(), BrokerUrl: new("pulsar://b")}}),
		encode(&pb.Command{Type: pb.Command_LOOKUP.Enum(), Lookup: &pb.Lookup{ListenerName: new("l")}}))
	f.Add(encode(&pb.Command{Type: pb.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: &pb.CloseConsumer{AssignedBrokerUrl: new("u")}}),
		encode(&pb.Command{Type: pb.Command_SUBSCRIBE.Enum(), Subscribe: &pb.Subscribe{Type: pb.Subscribe_Shared.Enum()}}))
	edited := []pb.Command_Type{
		pb.Command_MESSAGE, pb.Command_ACK, pb.Command_REDELIVER, pb.Command_LOOKUP, pb.Command_LOOKUP_RESPONSE,
		pb.Command_CLOSE_CONSUMER, pb.Command_CLOSE_PRODUCER,
	}
	f.Fuzz(func(t *testing.T, fromBroker, fromClient []byte) {
		o := newOffline(t, 2)
		o.down(messageFrame(t, at(7), at(1)))
		check := func(in []byte, edit editor) {
			whole, _ := wholeFrames(in, len(in), true)
			in = in[:whole]
			before := bytes.Clone(in)
			out, err := o.editAll(nil, in, edit)
			require.Equal(t, before, in)
			if err != nil {
				require.True(t, errors.Is(err, wire.ErrMalformed) || errors.Is(err, errTooManyViews), "%v", err)
				return
			}
			whole, err = wholeFrames(out, len(out), true)
			require.NoError(t, err)
			require.Len(t, out, whole)
			for frame := range framesIn(in) {
				require.True(t, slices.Contains(edited, frame.Type()) || bytes.Contains(out, frame))
			}
		}
		for range 2 {
			check(fromBroker, o.fromBroker)
			check(withChecksum(fromBroker), o.fromBroker)
			check(fromClient, o.fromClient)
		}
	})
}

// withChecksum repairs the checksum of a frame, which a fuzzer cannot do.
func withChecksum(b []byte) []byte {
	if whole, _ := wholeFrames(b, len(b), false); whole > 0 {
		if sum := 8 + len(command(b)) + 2; sum+4 <= whole {
			b = bytes.Clone(b)
			binary.BigEndian.PutUint32(b[sum:], crc32.Checksum(b[sum+4:whole], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	return b
}

// BenchmarkEditing measures the gateway's own work on one message and its
// acknowledgement, with no broker or network to hide it.
func BenchmarkEditing(b *testing.B) {
	const burst = 100
	for _, kind := range []string{"ordinary", "copies"} {
		var messages []byte
		acks := ackOf(at(0))
		acks.Ack.MessageId = nil
		for i := range int64(burst) {
			frame := wire.Frame(messageFrame(b, at(burst+i), at(i)))
			if kind == "ordinary" {
				cmd, err := frame.Command()
				require.NoError(b, err)
				frame = wire.AppendFrame(nil, cmd, &wire.Body{Metadata: wire.AppendText(nil, wire.FieldProducerName, "p")})
			}
			messages, acks.Ack.MessageId = append(messages, frame...), append(acks.Ack.MessageId, at(i).Proto())
		}
		b.Run(kind, func(b *testing.B) {
			o, scratch, ack := newOffline(b, 0), make([]byte, busyBuffer), encode(acks)
			for b.Loop() {
				_, down := o.editAll(scratch, messages, o.fromBroker)
				_, up := o.editAll(scratch, ack, o.fromClient)
				require.NoError(b, errors.Join(down, up))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*burst), "ns/msg")
		})
	}
}
