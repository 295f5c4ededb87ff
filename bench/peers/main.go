// Command peers is how `tarry bench` reaches asynq and NATS. It is a module of its
// own, so that their code stays out of tarry.
//
//	peers asynq|nats SERVER_ADDRESS LISTEN_ADDRESS
//
// Each connection to it gets a client of the server, and speaks gob. It starts
// with a request, which gets an answer. What follows depends on the request's Do:
//
//	send     The caller writes batches of messages. Each is answered once the server has answered for all of it.
//	receive  The driver writes batches of arrivals, until the caller closes its side.
//	count    Nothing: the answer has the count.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
)

// A queue is one connection's client of a named queue on the server.
type queue interface {
	// send returns once the server has answered for every message.
	send(ctx context.Context, batch []message) error
	// receive hands over and acknowledges messages until ctx ends. arrived may keep the payload.
	receive(ctx context.Context, arrived func(payload []byte)) error
	// count is how many messages are not yet acknowledged, due or not.
	count(ctx context.Context) (int, error)
	close()
}

// An opener makes the queue if it is new. It fails while the server is not ready.
type opener func(ctx context.Context, server, name string) (queue, error)

var openers = map[string]opener{"asynq": openAsynq, "nats": openNATS}

func main() {
	fmt.Fprintln(os.Stderr, run(os.Args[1:]))
	os.Exit(1)
}

// run serves until it fails.
func run(args []string) error {
	if len(args) != 3 || openers[args[0]] == nil {
		return errors.New("usage: peers asynq|nats SERVER_ADDRESS LISTEN_ADDRESS")
	}
	listener, err := net.Listen("tcp", args[2])
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			if err := serve(conn, openers[args[0]], args[1]); err != nil {
				fmt.Fprintln(os.Stderr, err)
			}
		}()
	}
}
