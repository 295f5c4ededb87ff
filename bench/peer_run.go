package bench

import (
	"context"
	"errors"

	"tarry/internal/trial"
)

// checkPeerLoad is the rule of every run of a peer.
func checkPeerLoad(l Load) error {
	if l.Partitions > 1 || l.Subscriptions > 1 {
		return errors.New("--partitions and --subscriptions: asynq and nats run with one of each")
	}
	return nil
}

// performOnPeer is perform with a peer in place of Pulsar.
func (r *rig) performOnPeer(ctx context.Context) (err error) {
	r.result.Pulsar, r.result.BrokerSettings, r.result.TarryArgs = "", nil, nil
	r.peer, err = r.openPeer(ctx)
	if err != nil {
		return err
	}
	r.result.Server = r.peer.version
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		r.workers.Wait()
		err = errors.Join(err, r.peer.ended(), r.peer.close())
	}()
	if err := r.createTopic(ctx, "load"); err != nil {
		return err
	}
	if err := r.send(ctx, trial.Workload{}); err != nil { // which waits for the server, and makes the queue
		return err
	}
	r.watch(ctx)
	return r.scenario.run(r, ctx)
}

// resumePeer kills the server while it holds some messages, and starts it once they
// are overdue. A consumer attaches as soon as it answers, so that no client's pause counts.
func (r *rig) resumePeer(ctx context.Context, delivered *figure) error {
	r.enter("restarting")
	first, dueAt, err := r.sendSoon(ctx, leastOutage)
	if err != nil {
		return err
	}
	r.peer.server.kill()
	if err := r.sleepUntil(ctx, dueAt); err != nil {
		return err
	}
	startedAt := r.now()
	if err := r.peer.server.start(); err != nil {
		return err
	}
	stop, err := r.consume(ctx)
	defer stop()
	if err != nil {
		return err
	}
	if err := r.awaitDue(ctx, first, dueAt, progressTimeout); errors.Is(err, trial.ErrStuck) {
		return nil // the audit counts them
	} else if err != nil {
		return err
	}
	r.set(delivered, r.lastArrival(trial.Delayed).Sub(startedAt).Seconds())
	return nil
}
