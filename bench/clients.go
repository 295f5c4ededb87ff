package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/internal/cluster"
	"tarry/internal/loop"
	"tarry/internal/message"
	"tarry/internal/trial"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// The load goes through tarry's wire client, which leaves far more of the CPU to
// what is measured than a stock client would. The broker sees the same: one
// message an entry, and a Shared consumer with a stock client's settings.
const (
	receiverQueue = 1000
	ackEvery      = 100 * time.Millisecond
	// gather is how long a consumer lets messages pile up, and so the most that it adds to lateness.
	gather = 2 * time.Millisecond
	// resendAfter is a stock client's first pause before it connects again.
	resendAfter = 100 * time.Millisecond
)

// sender writes messages to a topic's partitions in turn. Unless resendTo is set,
// a failed write is not repeated, so no repeat is the producer's.
type sender struct {
	*rig
	to []string
	// via, if set, is used in place of the subject's way to the broker.
	via *cluster.Pulsar
	// resendTo, if set, names the instance behind via. A failed write is then
	// repeated until it is answered, as a stock client's is.
	resendTo string
	// timed, if set, makes it send one message at a time, and is told how long each took.
	timed func(time.Duration)
	// routed sends delays as x-delay, not as due times.
	routed bool
	// between, if set, is called after each batch.
	between func(context.Context) error

	name      string
	producers []cluster.Producer
}

// send plays a workload to the run's topic.
func (r *rig) send(ctx context.Context, w trial.Workload) error {
	if r.peer != nil {
		return r.sendToPeer(ctx, w)
	}
	return (&sender{rig: r, to: r.partitions}).play(ctx, w)
}

// sendLoad is send for the run's main workload, whose rate is a figure.
func (r *rig) sendLoad(ctx context.Context, w trial.Workload) error {
	r.enter("sending")
	startedAt := time.Now()
	err := r.send(ctx, w)
	r.set(figSendRate, float64(w.Count)/time.Since(startedAt).Seconds())
	if err != nil || !r.subject.gateway {
		return err
	}
	if err := r.awaitFiled(ctx); err != nil {
		return err
	}
	r.set(figFiledRate, float64(r.checker.Counts().Sent)/time.Since(startedAt).Seconds())
	return r.countTaken(ctx)
}

// id returns a message's ID as people write it.
func (r *rig) id(number int) string {
	return fmt.Sprintf("%s:%d", r.checker.ID(number), number%len(r.partitions))
}

func (s *sender) play(ctx context.Context, w trial.Workload) error {
	s.name, s.producers = "bench-"+rand.Text()[:6], make([]cluster.Producer, len(s.to))
	if s.via == nil {
		s.via = s.wayIn()
	}
	defer func() {
		for _, p := range s.producers {
			if p != nil {
				p.Close()
			}
		}
	}()
	for partition := range s.to { // now, so that the first messages do not wait
		if err := s.open(ctx, partition); err != nil {
			return err
		}
	}
	return w.Play(ctx, s.checker, func(batch []trial.Message) error {
		if s.timed != nil {
			return s.writeSingly(ctx, batch)
		}
		shares := make([][]trial.Message, len(s.to))
		for _, m := range batch {
			shares[m.Number%len(s.to)] = append(shares[m.Number%len(s.to)], m)
		}
		var g errgroup.Group
		for partition, share := range shares {
			if share != nil {
				g.Go(func() error { return s.write(ctx, partition, share) })
			}
		}
		if err := g.Wait(); err != nil || s.between == nil {
			return err
		}
		return s.between(ctx)
	})
}

func (s *sender) open(ctx context.Context, partition int) (err error) {
	if p := s.producers[partition]; p != nil {
		if p.Life().Err() == nil {
			return nil
		}
		p.Close()
	}
	soon, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	_ = loop.Retry(soon, zap.NewNop(), "", func() error {
		s.producers[partition], err = s.via.Produce(soon, wire.Publication{Topic: s.to[partition], Producer: s.name, Lane: wire.Lane(s.name)})
		return err
	})
	return err
}

func (s *sender) writeSingly(ctx context.Context, batch []trial.Message) error {
	for i, m := range batch {
		startedAt := time.Now()
		if err := s.write(ctx, m.Number%len(s.to), batch[i:i+1]); err != nil {
			return err
		}
		s.timed(time.Since(startedAt))
	}
	return nil
}

func (s *sender) write(ctx context.Context, partition int, batch []trial.Message) error {
	for giveUpAt := time.Now().Add(progressTimeout); time.Now().Before(giveUpAt); {
		if err := s.open(ctx, partition); err != nil {
			return err
		}
		sentAt := s.now()
		answered, err := s.writeOnce(ctx, partition, batch)
		if answered || err != nil || s.resendTo == "" {
			return err
		}
		s.noteResend(batch, &failedSend{via: s.resendTo, partition: wire.LocalName(s.to[partition]), sentAt: sentAt, failedAt: s.now()})
		if err := loop.Sleep(ctx, resendAfter); err != nil {
			return err
		}
	}
	return fmt.Errorf("send to %s: no answer in %s", s.to[partition], progressTimeout)
}

func (s *sender) writeOnce(ctx context.Context, partition int, batch []trial.Message) (answered bool, _ error) {
	p, now := s.producers[partition], s.now().UnixMilli()
	entries, metadata := make([]wire.Outgoing, len(batch)), make([]byte, 0, 64*len(batch))
	for i, m := range batch {
		start := len(metadata)
		metadata = wire.AppendText(metadata, wire.FieldProducerName, s.name)
		metadata = wire.AppendInt(metadata, wire.FieldSequenceID, p.Sequence()+uint64(i))
		metadata = wire.AppendInt(metadata, wire.FieldPublishTime, uint64(now))
		switch {
		case s.routed:
			metadata = wire.AppendProperty(metadata, "x-delay", strconv.AppendInt(nil, max(0, m.DueAt.UnixMilli()-now), 10))
		case !m.DueAt.IsZero():
			metadata = wire.AppendInt(metadata, wire.FieldDeliverAt, uint64(m.DueAt.UnixMilli()))
		}
		entries[i] = wire.Outgoing{Metadata: metadata[start:], Payload: m.Payload}
	}
	receipts, _ := p.Send(ctx, entries) // after an error there are none, and the producer is opened again
	for i, receipt := range receipts {
		if receipt.Err != nil {
			return true, fmt.Errorf("send to %s: %w", s.to[partition], receipt.Err)
		}
		s.checker.Stored(batch[i].Number, receipt.ID)
	}
	return receipts != nil, ctx.Err()
}

// consume attaches a consumer to each subscription of each partition, and keeps
// them attached until stop is called or the run ends.
func (r *rig) consume(ctx context.Context) (stop func(), _ error) {
	if r.peer != nil {
		return r.consumeFromPeer(ctx)
	}
	if r.subject.bothEnds {
		return r.consumeVia(ctx, r.wayIn())
	}
	return r.consumeVia(ctx, r.site.Cluster)
}

func (r *rig) consumeVia(ctx context.Context, via *cluster.Pulsar) (stop func(), _ error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stop = func() { cancel(); running.Wait() }
	defer r.workers.Go(running.Wait)
	for _, partition := range r.partitions {
		for n, name := range r.subscriptions {
			sub := wire.Subscription{
				Topic: partition, Name: name, Consumer: "bench", Type: pb.Subscribe_Shared, Window: receiverQueue, Lane: wire.Alone,
			}
			c, err := via.Subscribe(ctx, sub)
			if err != nil {
				return stop, err
			}
			running.Go(func() {
				for {
					r.receive(ctx, c, n)
					attach := func() (err error) { c, err = via.Subscribe(ctx, sub); return err }
					if ctx.Err() != nil || loop.Retry(ctx, zap.NewNop(), "", attach) != nil {
						return
					}
				}
			})
		}
	}
	return stop, nil
}

// receive checks and acknowledges messages until c fails or ctx ends, then closes c.
func (r *rig) receive(ctx context.Context, c cluster.Consumer, subscription int) {
	defer c.Close()
	var mu sync.Mutex
	var unacked []wire.ID
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		for {
			messages, err := c.Receive(ctx, gather)
			if err != nil {
				return err
			}
			now := r.now()
			mu.Lock()
			for _, m := range messages {
				r.checker.Receive(subscription, delivery(m, now))
				unacked = append(unacked, m.ID)
			}
			mu.Unlock()
		}
	})
	g.Go(func() error {
		for {
			err := loop.Sleep(ctx, ackEvery)
			mu.Lock()
			ids := unacked
			unacked = nil
			mu.Unlock()
			if err := errors.Join(err, c.Ack(ctx, ids)); err != nil {
				return err
			}
		}
	})
	_ = g.Wait() // what a failure costs shows in the checker
}

func delivery(m wire.Message, now time.Time) trial.Delivery {
	d := trial.Delivery{ID: m.ID, Entry: m.ID, At: now, Payload: m.Payload}
	original, _, isCopy := message.Original(m.Metadata)
	if !isCopy {
		if m.ID.MadeUp() { // a copy as a gateway shows it
			d.CopiedAt = now
		}
		return d
	}
	d.ID = original
	for f := range wire.SoundFields(m.Metadata) {
		if f.Number == wire.FieldPublishTime {
			d.CopiedAt = time.UnixMilli(int64(f.Int))
			break
		}
	}
	return d
}
