package wire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarry/internal/wire/pb"
)

const (
	protocolVersion = 19
	clientVersion   = "tarry"
	// answerTimeout is how long a broker may take to answer or to accept a write.
	answerTimeout = 20 * time.Second
	// A connection pings this often, and is dead after answerTimeout without a frame.
	pingEvery = 5 * time.Second
	// largestEntry bounds what is read. A broker's own limit will not do: it may have
	// been higher when an entry was stored.
	largestEntry = 128 << 20
)

// conn is one connection to one broker. Its reader goroutine routes frames to
// requests, consumers and producers; when it ends, so do they.
type conn struct {
	net     net.Conn
	host    string
	auth    Credentials
	maxSize int
	ids     atomic.Uint64
	// unread bounds the bytes that consumers hold. When it runs out the reader
	// stops, and TCP pushes back on the broker.
	unread      *semaphore.Weighted
	unreadLimit int64

	// wantedAt is when the Client last handed it out. The Client's lock guards it.
	wantedAt time.Time

	life context.Context
	end  context.CancelCauseFunc

	writeMu sync.Mutex

	mu        sync.Mutex
	requests  map[uint64]chan *pb.Command
	consumers map[uint64]*Consumer
	producers map[uint64]*Producer
}

// handshake greets the broker. through names the broker that a proxy should
// relay to, if any.
func (c *conn) handshake(r *bufio.Reader, through string) error {
	connect := &pb.Connect{
		ClientVersion:   new(clientVersion),
		ProtocolVersion: new(int32(protocolVersion)),
		FeatureFlags:    &pb.FeatureFlags{SupportsAuthRefresh: new(true)},
	}
	if through != "" {
		connect.ProxyToBrokerUrl = &through
	}
	if c.auth != nil && c.auth.Name() != "" {
		data, err := c.auth.GetData()
		if err != nil {
			return fmt.Errorf("get credentials: %w", err)
		}
		connect.AuthMethodName, connect.AuthData = new(c.auth.Name()), data
	}
	if err := c.send(&pb.Command{Type: pb.Command_CONNECT.Enum(), Connect: connect}); err != nil {
		return err
	}
	for {
		f, err := c.readFrame(r, DefaultMaxMessageSize)
		if err != nil {
			return err
		}
		cmd, err := f.Command()
		if err != nil {
			return err
		}
		switch cmd.GetType() {
		case pb.Command_CONNECTED:
			if size := cmd.GetConnected().GetMaxMessageSize(); size > 0 {
				c.maxSize = int(size)
			}
			return nil
		case pb.Command_ERROR:
			if e := cmd.GetError(); e.GetError() == pb.ServerError_AuthenticationError {
				return Unauthenticated(c.auth, e.GetMessage())
			}
			return brokerError(cmd.GetError().GetError(), cmd.GetError().GetMessage())
		case pb.Command_AUTH_CHALLENGE:
			if err := c.answerChallenge(); err != nil {
				return err
			}
		}
	}
}

func (c *conn) answerChallenge() error {
	if c.auth == nil || c.auth.Name() == "" {
		return Unauthenticated(nil, "")
	}
	data, err := c.auth.GetData()
	if err != nil {
		return fmt.Errorf("refresh credentials: %w", err)
	}
	return c.send(&pb.Command{Type: pb.Command_AUTH_RESPONSE.Enum(), AuthResponse: &pb.AuthResponse{
		ClientVersion:   new(clientVersion),
		ProtocolVersion: new(int32(protocolVersion)),
		Response:        &pb.AuthData{MethodName: new(c.auth.Name()), Data: data},
	}})
}

func (c *conn) readFrame(r *bufio.Reader, limit int) (Frame, error) {
	if r.Buffered() < 8 { // once per buffer, not per frame
		if err := c.net.SetReadDeadline(time.Now().Add(answerTimeout)); err != nil {
			return nil, err
		}
	}
	return ReadFrame(r, limit+FramePadding)
}

func (c *conn) readLoop(r *bufio.Reader) {
	for c.life.Err() == nil {
		f, err := c.readFrame(r, max(c.maxSize, largestEntry))
		if err == nil {
			err = c.route(f)
		}
		if err != nil {
			c.fail(err)
		}
	}
}

func (c *conn) pingLoop() {
	tick := time.NewTicker(pingEvery)
	defer tick.Stop()
	for {
		select {
		case <-c.life.Done():
			_ = c.net.Close()
			return
		case <-tick.C:
			_ = c.send(&pb.Command{Type: pb.Command_PING.Enum(), Ping: &pb.Empty{}}) // a failure ends c
		}
	}
}

func (c *conn) fail(err error) {
	c.end(fmt.Errorf("connection to %s: %w", c.net.RemoteAddr(), err))
	_ = c.net.Close()
}

func (c *conn) unused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.requests)+len(c.consumers)+len(c.producers) == 0
}

func (c *conn) route(f Frame) error {
	switch f.Type() {
	case pb.Command_MESSAGE:
		return c.routeMessage(f)
	case pb.Command_SEND_RECEIPT:
		return c.routeReceipt(f)
	}
	cmd, err := f.Command()
	if err != nil {
		return err
	}
	switch cmd.GetType() {
	case pb.Command_PING:
		return c.send(&pb.Command{Type: pb.Command_PONG.Enum(), Pong: &pb.Empty{}})
	case pb.Command_AUTH_CHALLENGE:
		return c.answerChallenge()
	case pb.Command_SEND_ERROR:
		e := cmd.GetSendError()
		if p := find(c, c.producers, e.GetProducerId()); p != nil {
			p.resolve(e.GetSequenceId(), Receipt{Err: brokerError(e.GetError(), e.GetMessage())})
		}
	case pb.Command_CLOSE_PRODUCER:
		if p := find(c, c.producers, cmd.GetCloseProducer().GetProducerId()); p != nil {
			p.end(errors.New("the broker closed the producer"))
		}
	case pb.Command_CLOSE_CONSUMER:
		if s := find(c, c.consumers, cmd.GetCloseConsumer().GetConsumerId()); s != nil {
			s.end(errors.New("the broker closed the consumer"))
		}
	default:
		if reply := find(c, c.requests, requestID(cmd)); reply != nil {
			select {
			case reply <- cmd:
			default: // a second answer
			}
		} else if id := requestID(cmd); cmd.GetProducerSuccess() != nil && find(c, c.producers, id) == nil {
			// A broker ignores a close that overtakes its opening of the producer,
			// which would then keep its name and its access for good.
			return c.closeProducer(id)
		}
	}
	return nil
}

func find[T any](c *conn, m map[uint64]T, id uint64) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return m[id]
}

// register adds v to one of c's maps, and returns how to take it out again.
func register[T any](c *conn, m map[uint64]T, id uint64, v T) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m[id] = v
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(m, id)
	}
}

// requestID returns the request that cmd answers, or 0. Only one part is set.
func requestID(cmd *pb.Command) uint64 {
	return cmd.GetSuccess().GetRequestId() | cmd.GetError().GetRequestId() |
		cmd.GetProducerSuccess().GetRequestId() | cmd.GetLookupResponse().GetRequestId() |
		cmd.GetAckResponse().GetRequestId() | cmd.GetGetLastIdResponse().GetRequestId() |
		cmd.GetGetSchemaResponse().GetRequestId() | cmd.GetAddSchemaResponse().GetRequestId()
}

func (c *conn) send(cmd *pb.Command) error { return c.write(AppendFrame(nil, cmd, nil)) }

func (c *conn) write(frames []byte) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	err := c.net.SetWriteDeadline(time.Now().Add(answerTimeout))
	if err == nil {
		_, err = c.net.Write(frames)
	}
	if err != nil {
		c.fail(err)
		return context.Cause(c.life)
	}
	return nil
}

// ask sends the command that build makes for a new request ID, and waits for
// the answer for as long as life, which is c's or one of its users', lasts.
func (c *conn) ask(ctx, life context.Context, build func(id *uint64) *pb.Command) (*pb.Command, error) {
	id, reply := c.ids.Add(1), make(chan *pb.Command, 1)
	defer register(c, c.requests, id, reply)()
	cmd := build(&id)
	if err := c.send(cmd); err != nil {
		return nil, err
	}
	select {
	case answer := <-reply:
		if e := answer.GetError(); e != nil {
			return nil, brokerError(e.GetError(), e.GetMessage())
		}
		return answer, nil
	case <-life.Done():
		return nil, context.Cause(life)
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(answerTimeout):
		return nil, fmt.Errorf("no answer to %v from %s in %v", cmd.GetType(), c.net.RemoteAddr(), answerTimeout)
	}
}
