package wire

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tarry/internal/wire/pb"
)

const (
	// A consumer with this schema type leaves an empty topic's schema open.
	schemaAutoConsume = 21
	// What a queued Message costs beside its frame.
	messageOverhead = 160
	idsPerAck       = 5000
)

// Subscription says how to attach a consumer. A missing topic is never
// created; a missing subscription is.
type Subscription struct {
	Topic, Name, Consumer string
	Type                  pb.Subscribe_Type
	// FromEarliest starts a new subscription at the topic's start, not its end.
	FromEarliest bool
	// Properties are stored with a subscription that this creates.
	Properties map[string]string
	// Borrowed says that the subscription is someone else's, so nothing is gained by creating it.
	Borrowed bool
	// After, if set, makes this a reader: not durable, and starting after that ID.
	After *ID
	// Window is how many messages the broker may send ahead. With 0 the
	// consumer gets none, and can only acknowledge.
	Window int
	Lane   Lane
}

// Message is one entry as the broker stores it.
type Message struct {
	ID ID
	Head
	Metadata, Payload []byte
	// Damaged is set, and all but ID is empty, if the entry fails its checksum
	// or cannot be parsed.
	Damaged bool
}

// Consumer is attached to one subscription of one partition.
type Consumer struct {
	conn   *conn
	id     uint64
	sub    Subscription
	life   context.Context
	end    context.CancelCauseFunc
	forget func()
	// arrived is signalled when the queue gets its first message or fills up.
	arrived chan struct{}

	mu      sync.Mutex
	queue   []Message
	permits int   // used by the queue
	queued  int64 // the queue's share of conn.unread
	lent    int64 // the share of what Receive last returned
	closed  bool
}

// Subscribe attaches a consumer.
func (c *Client) Subscribe(ctx context.Context, sub Subscription) (*Consumer, error) {
	cn, err := c.owner(ctx, sub.Topic, sub.Lane)
	if err != nil {
		return nil, err
	}
	s := &Consumer{conn: cn, id: cn.ids.Add(1), sub: sub, arrived: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancelCause(cn.life)
	s.forget = register(cn, cn.consumers, s.id, s)
	_, err = cn.ask(ctx, s.life, func(id *uint64) *pb.Command {
		cmd := &pb.Subscribe{
			Topic: &sub.Topic, Subscription: &sub.Name, Type: &sub.Type, ConsumerName: &sub.Consumer,
			ConsumerId: &s.id, RequestId: id, ForceTopicCreation: new(false),
			Schema: &pb.Schema{Name: new(""), Data: []byte{}, Type: new(int32(schemaAutoConsume))},
		}
		for key, value := range sub.Properties {
			cmd.Properties = append(cmd.Properties, &pb.KeyValue{Key: &key, Value: &value})
		}
		if sub.FromEarliest {
			cmd.InitialPosition = pb.Subscribe_Earliest.Enum()
		}
		if sub.After != nil {
			cmd.Durable, cmd.StartMessageId = new(false), sub.After.Proto()
		}
		return &pb.Command{Type: pb.Command_SUBSCRIBE.Enum(), Subscribe: cmd}
	})
	if err == nil {
		err = s.flow(sub.Window)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Consumer) flow(permits int) error {
	if permits == 0 {
		return nil
	}
	return s.conn.send(&pb.Command{Type: pb.Command_FLOW.Enum(), Flow: &pb.Flow{
		ConsumerId: &s.id, Permits: new(uint32(permits)),
	}})
}

// routeMessage queues a MESSAGE frame. It reads the command field by field
// because it runs for every message on a served topic.
func (c *conn) routeMessage(f Frame) error {
	var consumer uint64
	m := Message{Head: Head{Messages: 1}}
	for field := range SoundFields(nested(f[8:f.bodyOffset()], int(pb.Command_MESSAGE))) {
		switch field.Number {
		case 1:
			consumer = field.Int
		case 2:
			m.ID = ReadID(field.Bytes)
		}
	}
	s := find(c, c.consumers, consumer)
	if s == nil {
		return nil
	}
	body, err := f.Body()
	if err == nil {
		m.Head, err = Inspect(body.Metadata)
	}
	m.Damaged = err != nil
	if !m.Damaged {
		m.Metadata, m.Payload = body.Metadata, body.Payload
	}
	weight := min(int64(len(f)+messageOverhead), c.unreadLimit)
	if !c.unread.TryAcquire(weight) {
		s.signal()
		if c.unread.Acquire(s.life, weight) != nil {
			return nil // the consumer has ended
		}
		if err := c.net.SetReadDeadline(time.Now().Add(answerTimeout)); err != nil {
			return err
		}
	}
	s.enqueue(m, weight)
	return nil
}

func nested(b []byte, number int) []byte {
	for field := range SoundFields(b) {
		if int(field.Number) == number {
			return field.Bytes
		}
	}
	return nil
}

func (s *Consumer) enqueue(m Message, weight int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		s.conn.unread.Release(weight)
		return
	}
	s.queue = append(s.queue, m)
	s.queued += weight
	s.permits += m.Messages
	if len(s.queue) == 1 || s.permits >= s.sub.Window {
		s.signal()
	}
}

func (s *Consumer) signal() {
	select {
	case s.arrived <- struct{}{}:
	default:
	}
}

// Receive waits for a message, then up to linger for more, and returns all that
// came, in order. They count against the connection's memory until the next
// call. If ctx ends first, nothing is lost and the consumer lives on.
func (s *Consumer) Receive(ctx context.Context, linger time.Duration) ([]Message, error) {
	s.mu.Lock()
	s.conn.unread.Release(s.lent)
	s.lent = 0
	s.mu.Unlock()
	var enough <-chan time.Time
	for ripe := false; ; {
		s.mu.Lock()
		waiting, full := len(s.queue) > 0, s.permits >= s.sub.Window
		s.mu.Unlock()
		if waiting && (ripe || full || linger == 0) {
			if messages, err := s.take(); err != nil || len(messages) > 0 {
				return messages, err
			}
			enough, ripe = nil, false
			continue
		}
		if waiting && enough == nil {
			enough = time.After(linger)
		}
		select {
		case <-s.arrived:
		case <-enough:
			ripe = true
		case <-s.life.Done():
			return nil, context.Cause(s.life)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Consumer) take() ([]Message, error) {
	s.mu.Lock()
	messages, permits := s.queue, s.permits
	s.conn.unread.Release(s.lent)
	s.queue, s.permits, s.queued, s.lent = nil, 0, 0, s.queued
	if after := s.sub.After; after != nil { // the broker may start a reader one entry early
		messages = slices.DeleteFunc(messages, func(m Message) bool { return !m.ID.After(*after) })
	}
	if len(messages) == 0 {
		s.conn.unread.Release(s.lent)
		s.lent = 0
	}
	s.mu.Unlock()
	return messages, s.flow(permits)
}

// Ack acknowledges each entry and waits for the broker's receipt. The receipt
// does not mean that the broker has saved the acknowledgement.
func (s *Consumer) Ack(ctx context.Context, ids []ID) error {
	for some := range slices.Chunk(ids, idsPerAck) {
		ack := &pb.Ack{ConsumerId: &s.id, Type: pb.Ack_Individual.Enum(), MessageId: make([]*pb.MessageId, len(some))}
		parts, values := make([]pb.MessageId, len(some)), make([]uint64, 2*len(some))
		for i, id := range some {
			values[2*i], values[2*i+1] = uint64(id.Ledger), uint64(id.Entry)
			parts[i].Ledger, parts[i].Entry = &values[2*i], &values[2*i+1]
			ack.MessageId[i] = &parts[i]
		}
		answer, err := s.conn.ask(ctx, s.life, func(id *uint64) *pb.Command {
			ack.RequestId = id
			return &pb.Command{Type: pb.Command_ACK.Enum(), Ack: ack}
		})
		if err != nil {
			return err
		}
		if r := answer.GetAckResponse(); r != nil && r.Error != nil {
			return brokerError(r.GetError(), r.GetMessage())
		}
	}
	return nil
}

// AckThrough acknowledges everything up to id. It waits for no receipt.
func (s *Consumer) AckThrough(id ID) error {
	if err := context.Cause(s.life); err != nil {
		return err
	}
	return s.conn.send(&pb.Command{Type: pb.Command_ACK.Enum(), Ack: &pb.Ack{
		ConsumerId: &s.id, Type: pb.Ack_Cumulative.Enum(), MessageId: []*pb.MessageId{id.Proto()},
	}})
}

// Unsubscribe deletes the subscription, unless it has another consumer. Close is still needed.
func (s *Consumer) Unsubscribe(ctx context.Context) error {
	_, err := s.conn.ask(ctx, s.life, func(id *uint64) *pb.Command {
		return &pb.Command{Type: pb.Command_UNSUBSCRIBE.Enum(), Unsubscribe: &pb.Unsubscribe{ConsumerId: &s.id, RequestId: id}}
	})
	return err
}

// Last returns the last entry that could be sent now. An open transaction
// holds it back.
func (s *Consumer) Last(ctx context.Context) (ID, error) {
	answer, err := s.conn.ask(ctx, s.life, func(id *uint64) *pb.Command {
		return &pb.Command{Type: pb.Command_GET_LAST_ID.Enum(), GetLastId: &pb.GetLastId{ConsumerId: &s.id, RequestId: id}}
	})
	if err != nil {
		return ID{}, fmt.Errorf("get last ID: %w", err)
	}
	return IDOf(answer.GetGetLastIdResponse().GetLastMessageId()), nil
}

// Close detaches the consumer without waiting for the broker.
func (s *Consumer) Close() {
	s.end(errClosed)
	s.forget()
	s.mu.Lock()
	s.conn.unread.Release(s.queued + s.lent)
	again := s.closed
	s.queue, s.queued, s.lent, s.closed = nil, 0, 0, true
	s.mu.Unlock()
	if again {
		return
	}
	// If this fails the connection is gone, and the consumer with it.
	_ = s.conn.send(&pb.Command{Type: pb.Command_CLOSE_CONSUMER.Enum(), CloseConsumer: &pb.CloseConsumer{
		ConsumerId: &s.id, RequestId: new(s.conn.ids.Add(1)),
	}})
	if s.sub.Lane == Alone {
		s.conn.fail(errClosed)
	}
}
