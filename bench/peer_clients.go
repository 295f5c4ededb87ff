package bench

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"tarry/internal/loop"
	"tarry/internal/trial"
	"tarry/internal/wire"
)

// These three have twins in the driver, whose package comment has the protocol.
type (
	driverRequest struct{ Do, Queue string }
	driverAnswer  struct {
		Error string
		Count int
	}
	driverMessage struct {
		At      int64
		Payload []byte
	}
)

// A link is one connection to a driver.
type link struct {
	conn *net.TCPConn
	in   *gob.Decoder
	out  *gob.Encoder
	// count is from the latest answer.
	count  int
	forget func() bool
}

// ask writes a request or a batch, and reads its answer.
func (l *link) ask(question any) error {
	if err := l.out.Encode(question); err != nil {
		return err
	}
	var a driverAnswer
	if err := l.in.Decode(&a); err != nil {
		return err
	}
	if a.Error != "" {
		return errors.New(a.Error)
	}
	l.count = a.Count
	return nil
}

func (l *link) close() {
	l.forget()
	l.conn.Close()
}

// link asks a driver to do something on the run's queue, until the server is
// ready for it. The link is closed when ctx ends.
func (r *rig) link(ctx context.Context, driver *child, do string) (l *link, _ error) {
	err := trial.Await(ctx, r.subject.name+" to be ready", finePoll, reloadTimeout, func() (_ int, err error) {
		if err := r.peer.ended(); err != nil {
			return 0, loop.Fatal(err)
		}
		l, err = dialDriver(ctx, driver.address, driverRequest{Do: do, Queue: r.topic})
		return 0, err
	})
	return l, err
}

func dialDriver(ctx context.Context, address string, request driverRequest) (*link, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn.(*net.TCPConn), in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
	l.forget = context.AfterFunc(ctx, func() { conn.Close() })
	if err := l.ask(request); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// sendToPeer is send for a peer, whose messages have no ID.
func (r *rig) sendToPeer(ctx context.Context, w trial.Workload) error {
	l, err := r.link(ctx, &r.peer.sender, "send")
	if err != nil {
		return err
	}
	defer l.close()
	return w.Play(ctx, r.checker, func(batch []trial.Message) error {
		messages := make([]driverMessage, len(batch))
		for i, m := range batch {
			messages[i].Payload = m.Payload
			if !m.DueAt.IsZero() {
				messages[i].At = m.DueAt.UnixMilli()
			}
		}
		if err := l.ask(messages); err != nil {
			return fmt.Errorf("send to %s: %w", r.subject.name, err)
		}
		for _, m := range batch {
			r.checker.Stored(m.Number, wire.ID{})
		}
		return nil
	})
}

// consumeFromPeer is consume for a peer. stop returns once every arrival has been checked.
func (r *rig) consumeFromPeer(ctx context.Context) (stop func(), _ error) {
	l, err := r.link(ctx, &r.peer.receiver, "receive")
	if err != nil {
		return func() {}, err
	}
	var running sync.WaitGroup
	running.Go(func() {
		defer l.close()
		for {
			var arrivals []driverMessage
			if l.in.Decode(&arrivals) != nil {
				return // what a failure costs shows in the checker
			}
			for _, m := range arrivals {
				r.checker.Receive(0, trial.Delivery{At: time.UnixMilli(m.At), Payload: m.Payload})
			}
		}
	})
	r.workers.Go(running.Wait)
	return func() {
		_ = l.conn.CloseWrite() // fails only if it is closed
		running.Wait()
	}, nil
}

// heldByPeer counts the deliveries that the peer still owes.
func (r *rig) heldByPeer(ctx context.Context) (int, error) {
	l, err := r.link(ctx, &r.peer.sender, "count")
	if err != nil {
		return 0, err
	}
	defer l.close()
	return l.count, nil
}
