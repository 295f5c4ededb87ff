package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"tarry/internal/localbroker"
	"tarry/internal/trial"
)

// A peer is another product in a run: its server, and a driver each to send and to receive.
type peer struct {
	dir, version             string
	server, sender, receiver child
}

// A child is a process that listens on loopback, and can be started again.
type child struct {
	address, logPath string
	argv             []string
	process          atomic.Pointer[localbroker.Process]
}

func (c *child) start() error {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if c.process.Load() == nil {
		flags |= os.O_TRUNC
	}
	log, err := os.OpenFile(c.logPath, flags, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	p, err := localbroker.Spawn("", nil, log, c.argv...)
	if err == nil {
		c.process.Store(p)
	}
	return err
}

func (c *child) kill() {
	if p := c.process.Load(); p != nil {
		p.Kill()
	}
}

func (c *child) pid() int { return c.process.Load().PID() }

func (p *peer) children() []*child { return []*child{&p.sender, &p.receiver, &p.server} }

// openPeer starts the subject's processes, and does not wait for them to be ready.
func (r *rig) openPeer(ctx context.Context) (_ *peer, err error) {
	p := &peer{}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.close())
		}
	}()
	p.server.logPath, p.sender.logPath, p.receiver.logPath = r.logPath("server.log"), r.logPath("sender.log"), r.logPath("receiver.log")
	p.dir, err = os.MkdirTemp("", "tarry-bench-")
	if err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, r.subject.name); err != nil {
		return nil, err
	}
	for _, c := range p.children() {
		if err := c.start(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// prepare gives each child its address and command.
func (p *peer) prepare(ctx context.Context, name string) error {
	driver, err := buildTool(ctx, "driver", ".")
	if err != nil {
		return err
	}
	for _, c := range p.children() {
		c.address, err = trial.FreeAddress()
		if err != nil {
			return err
		}
	}
	p.sender.argv = []string{driver, name, p.server.address, p.sender.address}
	p.receiver.argv = []string{driver, name, p.server.address, p.receiver.address}
	host, port, _ := net.SplitHostPort(p.server.address) // which is ours
	p.server.argv, err = serverCommand(ctx, name, host, port, p.dir)
	if err != nil {
		return err
	}
	p.version, err = serverVersion(ctx, p.server.argv[0])
	return err
}

// ended returns an error if one of its processes has gone.
func (p *peer) ended() error {
	for _, c := range p.children() {
		if process := c.process.Load(); process.Exited() {
			state, _ := process.End()
			return fmt.Errorf("%s ended (%s); see %s", c.argv[0], state, c.logPath)
		}
	}
	return nil
}

func (p *peer) close() error {
	for _, c := range p.children() {
		c.kill()
	}
	return os.RemoveAll(p.dir)
}
