package bench

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"

	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// network stands between one instance and a local broker, and can fail.
type network struct {
	serviceURL, adminURL string

	// flowing is held by a stall, and shared by writes.
	flowing sync.RWMutex

	mu    sync.Mutex
	conns map[net.Conn]bool
}

// newNetwork relays to a broker's two addresses until ctx ends.
func newNetwork(ctx context.Context, workers *sync.WaitGroup, service, admin string) (*network, error) {
	n := &network{conns: map[net.Conn]bool{}}
	address, err := n.relay(ctx, workers, service, n.copyFrames)
	if err != nil {
		return nil, err
	}
	n.serviceURL = "pulsar://" + address
	address, err = n.relay(ctx, workers, admin, copyBytes)
	n.adminURL = "http://" + address
	return n, err
}

// relay listens, and joins each client to upstream. answer copies what comes back.
func (n *network) relay(ctx context.Context, workers *sync.WaitGroup, upstream string, answer func(io.Writer, io.Reader)) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	workers.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			workers.Go(func() { n.join(ctx, client, upstream, answer) })
		}
	})
	return l.Addr().String(), nil
}

func (n *network) join(ctx context.Context, client net.Conn, upstream string, answer func(io.Writer, io.Reader)) {
	defer client.Close()
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return
	}
	n.mu.Lock()
	n.conns[client] = true
	n.mu.Unlock()
	hangUp := func() { _, _ = client.Close(), broker.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	// A stall holds back a hang-up too, as a broken network would.
	end := func() { n.await(); hangUp() }
	var both sync.WaitGroup
	both.Go(func() { defer end(); copyBytes(gated{n, broker}, client) })
	both.Go(func() { defer end(); answer(gated{n, client}, broker) })
	both.Wait()
	n.mu.Lock()
	delete(n.conns, client)
	n.mu.Unlock()
}

func copyBytes(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// copyFrames makes look-ups name the relay, or the instance would go round it.
func (n *network) copyFrames(to io.Writer, from io.Reader) {
	r, w := bufio.NewReaderSize(from, 64<<10), bufio.NewWriterSize(to, 64<<10)
	defer w.Flush()
	for {
		frame, err := wire.ReadFrame(r, wire.DefaultMaxMessageSize+wire.FramePadding)
		if err != nil {
			return
		}
		if frame.Type() == pb.Command_LOOKUP_RESPONSE {
			if cmd, err := frame.Command(); err == nil && cmd.GetLookupResponse().GetBrokerUrl() != "" {
				cmd.LookupResponse.BrokerUrl = &n.serviceURL
				frame = wire.AppendFrame(nil, cmd, nil)
			}
		}
		if _, err := w.Write(frame); err != nil || r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

// await returns once there is no stall.
func (n *network) await() {
	n.flowing.RLock()
	defer n.flowing.RUnlock()
}

type gated struct {
	n  *network
	to io.Writer
}

func (g gated) Write(b []byte) (int, error) {
	g.n.await()
	return g.to.Write(b)
}

// cut closes every connection. New ones work.
func (n *network) cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		_ = c.Close()
	}
}

// stall holds back all traffic until resume is called, and then delivers it late.
func (n *network) stall() (resume func()) {
	n.flowing.Lock()
	return n.flowing.Unlock
}
