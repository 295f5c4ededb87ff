package wire

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"tarry/internal/wire/pb"
)

const writeChunk = 64 << 10

// chunks lends a write its memory.
var chunks = sync.Pool{New: func() any { return new([2 * writeChunk]byte) }}

// Publication says how to open a producer.
type Publication struct {
	Topic, Producer string
	Access          pb.Producer_Access
	// Foreign is for a topic that is not tarry's own: the producer presents the
	// topic's schema and says that it encrypts, as enforcing topics demand.
	// Neither changes the topic.
	Foreign bool
	Lane    Lane
}

// Outgoing is one entry to send.
type Outgoing struct {
	// Metadata must carry the producer's name and the entry's sequence ID. If
	// it is nil, the least that a broker accepts is made up.
	Metadata, Payload []byte
	Messages          int // if the entry is a batch
}

// Receipt is what became of one entry: stored at ID, or refused (ErrRefused).
type Receipt struct {
	ID  ID
	Err error
}

// Producer writes to one partition. One Send runs at a time.
type Producer struct {
	conn   *conn
	id     uint64
	name   string
	lane   Lane
	next   uint64
	life   context.Context
	end    context.CancelCauseFunc
	forget func()

	mu       sync.Mutex
	first    uint64 // sequence ID of receipts[0]
	receipts []Receipt
	missing  int
	resolved chan struct{}
}

// Produce opens a producer. Unless the broker forbids it, that creates a
// missing topic.
func (c *Client) Produce(ctx context.Context, pub Publication) (*Producer, error) {
	cn, err := c.owner(ctx, pub.Topic, pub.Lane)
	if err != nil {
		return nil, err
	}
	p := &Producer{conn: cn, name: pub.Producer, lane: pub.Lane}
	p.life, p.end = context.WithCancelCause(cn.life)
	var schema *pb.Schema
	if pub.Foreign {
		schema, err = cn.schema(ctx, pub.Topic)
		if err != nil {
			p.leave()
			return nil, fmt.Errorf("get schema: %w", err)
		}
	}
	answer, err := cn.ask(ctx, p.life, func(id *uint64) *pb.Command {
		p.id = *id // so that an answer that comes too late names its producer
		p.forget = register(cn, cn.producers, p.id, p)
		return &pb.Command{Type: pb.Command_PRODUCER.Enum(), Producer: &pb.Producer{
			Topic: &pub.Topic, ProducerName: &pub.Producer, ProducerId: &p.id, RequestId: id,
			Access: &pub.Access, Schema: schema, Encrypted: &pub.Foreign,
		}}
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	// Deduplication drops a sequence ID that it has seen, and after a broker
	// crash may know of more than it says. The clock is past all of them.
	p.next = uint64(max(answer.GetProducerSuccess().GetLastSequenceId()+1, time.Now().UnixMicro()))
	return p, nil
}

func (c *conn) schema(ctx context.Context, topic string) (*pb.Schema, error) {
	answer, err := c.ask(ctx, c.life, func(id *uint64) *pb.Command {
		return &pb.Command{Type: pb.Command_GET_SCHEMA.Enum(), GetSchema: &pb.GetSchema{Topic: &topic, RequestId: id}}
	})
	if err != nil {
		return nil, err
	}
	r := answer.GetGetSchemaResponse()
	if r != nil && r.Error != nil && r.GetError() != pb.ServerError_TopicNotFound { // which means no schema
		return nil, brokerError(r.GetError(), r.GetMessage())
	}
	return r.GetSchema(), nil
}

// MaxSize is the broker's limit on an entry's metadata and payload together.
func (p *Producer) MaxSize() int { return p.conn.maxSize }

// Sequence is the sequence ID of the next entry; those after it count up by one.
func (p *Producer) Sequence() uint64 { return p.next }

// Life ends, with the reason as its cause, when the producer dies.
func (p *Producer) Life() context.Context { return p.life }

// Send writes the entries in order and returns a receipt for each. After an
// error the producer is dead, and any of them may or may not be stored.
func (p *Producer) Send(ctx context.Context, entries []Outgoing) ([]Receipt, error) {
	if err := context.Cause(p.life); err != nil || len(entries) == 0 {
		return nil, err
	}
	receipts, resolved := make([]Receipt, len(entries)), make(chan struct{})
	p.mu.Lock()
	p.first, p.receipts, p.missing, p.resolved = p.next, receipts, len(entries), resolved
	p.mu.Unlock()
	if err := p.write(entries); err != nil {
		return nil, err
	}
	// A topic that is throttled is slow, but its receipts keep coming.
	for missing := len(entries); p.life.Err() == nil; {
		select {
		case <-resolved:
			return receipts, nil
		case <-p.life.Done():
		case <-ctx.Done():
			p.end(ctx.Err())
		case <-time.After(answerTimeout):
			before := missing
			missing = p.unresolved()
			if missing == before {
				p.end(fmt.Errorf("no receipt in %v", answerTimeout))
			}
		}
	}
	return nil, context.Cause(p.life)
}

func (p *Producer) unresolved() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.missing
}

func (p *Producer) write(entries []Outgoing) error {
	chunk := chunks.Get().(*[2 * writeChunk]byte)
	defer chunks.Put(chunk)
	frames := chunk[:0]
	for i, e := range entries {
		sequence := p.next
		p.next++
		if e.Metadata == nil {
			e.Metadata = PlainMetadata(p.name, sequence, time.Now())
		}
		// The broker would drop the whole connection for an oversized frame.
		if size := len(e.Metadata) + len(e.Payload); size > p.MaxSize() {
			p.resolve(sequence, Receipt{Err: fmt.Errorf("%w: %d bytes is over the broker's limit of %d", ErrRefused, size, p.MaxSize())})
		} else {
			frames = appendSend(frames, p.id, sequence, e)
		}
		if len(frames) >= writeChunk || i == len(entries)-1 {
			if err := p.conn.write(frames); err != nil {
				return err
			}
			frames = frames[:0]
		}
	}
	return nil
}

// appendSend appends the frame of a SEND. It writes the command field by field
// because it runs for every copy.
func appendSend(dst []byte, producer, sequence uint64, e Outgoing) []byte {
	var room [40]byte
	args := AppendInt(room[:0], 1, producer)
	args = AppendInt(args, 2, sequence)
	args = AppendInt(args, 3, uint64(max(1, e.Messages)))
	start := len(dst)
	dst = AppendInt(BeginFrame(dst), 1, uint64(pb.Command_SEND))
	dst = AppendText(dst, protowire.Number(pb.Command_SEND), args)
	return FinishFrame(dst, start, &Body{Metadata: e.Metadata, Payload: e.Payload})
}

// routeReceipt resolves a send. Like appendSend, it goes field by field.
func (c *conn) routeReceipt(f Frame) error {
	var producer, sequence uint64
	var id ID
	for field, err := range Fields(nested(f[8:f.bodyOffset()], int(pb.Command_SEND_RECEIPT))) {
		switch {
		case err != nil:
			return err
		case field.Number == 1:
			producer = field.Int
		case field.Number == 2:
			sequence = field.Int
		case field.Number == 3:
			id = ReadID(field.Bytes)
		}
	}
	if p := find(c, c.producers, producer); p != nil {
		p.resolve(sequence, Receipt{ID: id})
	}
	return nil
}

// PlainMetadata is the least metadata that a broker accepts.
func PlainMetadata(producer string, sequence uint64, now time.Time) []byte {
	b := AppendInt(AppendText(nil, FieldProducerName, producer), FieldSequenceID, sequence)
	return AppendInt(b, FieldPublishTime, uint64(now.UnixMilli()))
}

func (p *Producer) resolve(sequence uint64, r Receipt) {
	switch {
	case r.Err != nil && !errors.Is(r.Err, ErrRefused):
		p.end(r.Err)
		return
	case r.Err == nil && r.ID.Ledger < 0:
		p.end(fmt.Errorf("deduplication dropped sequence ID %d", sequence))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := sequence - p.first; i < uint64(len(p.receipts)) {
		p.receipts[i] = r
		p.missing--
		if p.missing == 0 {
			p.receipts = nil
			close(p.resolved)
		}
	}
}

// Close ends the producer without waiting for the broker.
func (p *Producer) Close() {
	p.end(errClosed)
	p.forget()
	// If this fails the connection is gone, and the producer with it.
	_ = p.conn.closeProducer(p.id)
	p.leave()
}

// leave ends the producer, and a connection that is its alone.
func (p *Producer) leave() {
	p.end(errClosed)
	if p.lane == Alone {
		p.conn.fail(errClosed)
	}
}

func (c *conn) closeProducer(id uint64) error {
	return c.send(&pb.Command{Type: pb.Command_CLOSE_PRODUCER.Enum(), CloseProducer: &pb.CloseProducer{
		ProducerId: &id, RequestId: new(c.ids.Add(1)),
	}})
}
