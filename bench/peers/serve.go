package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Arrivals are timed at once, and reported in batches.
	reportEvery  = 10 * time.Millisecond
	mostArrivals = 1 << 16
)

// These three have twins in the package bench.
type (
	request struct{ Do, Queue string }
	answer  struct {
		Error string
		Count int
	}
	message struct {
		// At is in Unix milliseconds: when it is due, or 0 for at once; or when it arrived.
		At      int64
		Payload []byte
	}
)

func answerOf(count int, err error) answer {
	if err != nil {
		return answer{Error: err.Error()}
	}
	return answer{Count: count}
}

func serve(conn net.Conn, open opener, server string) error {
	defer conn.Close()
	ctx, in, out := context.Background(), gob.NewDecoder(conn), gob.NewEncoder(conn)
	var r request
	if err := in.Decode(&r); err != nil {
		return err
	}
	q, err := open(ctx, server, r.Queue)
	if err != nil {
		return out.Encode(answerOf(0, err))
	}
	defer q.close()
	switch r.Do {
	case "send":
		return serveSends(ctx, q, in, out)
	case "receive":
		return serveArrivals(ctx, q, conn, out)
	case "count":
		return out.Encode(answerOf(q.count(ctx)))
	default:
		return out.Encode(answerOf(0, fmt.Errorf("there is no request %q", r.Do)))
	}
}

func serveSends(ctx context.Context, q queue, in *gob.Decoder, out *gob.Encoder) error {
	var sent error // of the batch before; the first answer is to the request
	for {
		if err := out.Encode(answerOf(0, sent)); err != nil {
			return err
		}
		var batch []message
		if err := in.Decode(&batch); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		sent = q.send(ctx, batch)
	}
}

func serveArrivals(ctx context.Context, q queue, conn net.Conn, out *gob.Encoder) error {
	if err := out.Encode(answer{}); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { // which ends with the connection
		_, _ = io.Copy(io.Discard, conn)
		stop()
	}()
	arrivals := make(chan message, mostArrivals)
	var g errgroup.Group
	g.Go(func() error {
		defer close(arrivals)
		return q.receive(ctx, func(payload []byte) { arrivals <- message{time.Now().UnixMilli(), payload} })
	})
	g.Go(func() error { return report(arrivals, out) })
	return g.Wait()
}

// report drains arrivals even after a failure, so that the receiver can end.
func report(arrivals <-chan message, out *gob.Encoder) (err error) {
	for first := range arrivals {
		time.Sleep(reportEvery)
		batch := []message{first}
		for range len(arrivals) {
			batch = append(batch, <-arrivals)
		}
		if err == nil {
			err = out.Encode(batch)
		}
	}
	return err
}
