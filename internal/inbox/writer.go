package inbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"tarry/internal/cluster"
	"tarry/internal/loop"
	"tarry/internal/wire"
)

const (
	// nearWithin is how soon a send must be due to go in the near lane. The far one
	// is never that much behind, while an owner runs.
	nearWithin = time.Minute
	// writeBytes is where a write stops taking in more sends.
	writeBytes = 1 << 20
	// OpenFor is how long sends wait for an inbox that cannot be opened.
	OpenFor = 10 * time.Second

	producerPrefix = "tarry-inbox-"
)

// The errors of a send that was not written.
var (
	ErrFull     = errors.New("as many messages wait as max-waiting allows")
	errDeclined = errors.New("the partition's sends are no longer taken")
)

// Sender is one producer of a gateway's client. Its methods must not wait for I/O.
type Sender interface {
	// Stored has the IDs of the next so many of its sends, which are durable.
	Stored(ids []wire.ID)
	// Failed says that its other sends may or may not be stored. Gone must be true from then on.
	Failed(error)
	// Gone reports whether it wants none of its sends written.
	Gone() bool
}

// Write queues a send that Judge would take. Unless it fails, the sender is told
// what becomes of it, from another goroutine. A sender has one partition.
func (c *Client) Write(s *Send, sender Sender) error {
	w := c.writerOf(s.Partition)
	if w == nil {
		return errDeclined
	}
	s.sender, s.near = sender, s.DueAt < c.cluster.Now().Add(nearWithin).UnixMilli()
	return w.add(s)
}

// writer writes one shard's inbox. One write is in flight at a time, and carries
// all that came while the last one was.
type writer struct {
	*Client
	topic  string
	notice atomic.Pointer[heardNotice]
	news   chan struct{}

	// Its goroutine's own.
	producer cluster.Producer
	round    string // the producer's

	queueMu sync.Mutex
	queue   []*Send
	unfiled unfiled
	stopped bool
}

type heardNotice struct {
	Notice
	round string
	// movedAt is when Filed last did.
	movedAt time.Time
}

func newWriter(c *Client, shard int) *writer {
	w := &writer{Client: c, topic: c.layout.Inbox(shard), news: make(chan struct{}, 1), unfiled: unfiled{counts: map[string]int64{}}}
	w.notice.Store(new(heardNotice))
	return w
}

func (w *writer) wake() {
	select {
	case w.news <- struct{}{}:
	default:
	}
}

func (w *writer) hear(n Notice) {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	last := w.notice.Load()
	next := &heardNotice{n, n.round(), last.movedAt}
	if n.Filed != last.Filed {
		next.movedAt = time.Now()
	}
	w.notice.Store(next)
	w.unfiled.filed(n.Filed)
	w.wake()
}

func (w *writer) add(s *Send) error {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	terms := w.notice.Load().Partitions[s.Partition]
	switch {
	case w.stopped:
		return errDeclined
	case terms.MaxWaiting > 0 && terms.Waiting+w.unfiled.counts[s.Partition] >= terms.MaxWaiting:
		return ErrFull
	}
	w.queue = append(w.queue, s)
	w.unfiled.counts[s.Partition]++
	w.wake()
	return nil
}

// run writes until ctx ends, and then fails what is left.
func (w *writer) run(ctx context.Context) {
	defer func() {
		w.close()
		w.queueMu.Lock()
		w.stopped = true
		w.queueMu.Unlock()
		w.failQueued(errDeclined)
	}()
	for w.awaitWork(ctx) == nil {
		if err := loop.RetryFor(ctx, OpenFor, w.log, "could not open an inbox", func() error { return w.open(ctx) }); err != nil {
			w.failQueued(err)
			w.wake()
			continue
		}
		w.write(ctx)
	}
}

func (w *writer) awaitWork(ctx context.Context) error {
	var closed <-chan struct{}
	if w.producer != nil {
		closed = w.producer.Life().Done()
	}
	select {
	case <-ctx.Done():
	case <-closed:
	case <-w.news:
	}
	return ctx.Err()
}

// open leaves a producer that keeps to the last notice, or none if that takes nothing.
// It reads the notices to their end after it has opened one: an owner that fences
// either sees the producer, or has written its notice before this.
func (w *writer) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, OpenFor)
	defer cancel()
	for w.producer == nil || w.producer.Life().Err() != nil || w.round != w.notice.Load().round {
		w.close()
		w.round = w.notice.Load().round
		if w.round == "" {
			return nil
		}
		name := producerPrefix + rand.Text()[:10] + "-" + w.round
		w.producer, err = w.cluster.Produce(ctx, wire.Publication{Topic: w.topic, Producer: name, Lane: wire.LaneOf(w.topic)})
		if err == nil {
			err = w.sync(ctx)
		}
		if err != nil {
			w.close()
			return err
		}
	}
	return nil
}

// keepTo reports whether all of an inbox's producers keep to a round.
func keepTo(producers []cluster.PublisherStats, round string) bool {
	return !slices.ContainsFunc(producers, func(p cluster.PublisherStats) bool { return !strings.HasSuffix(p.Name, "-"+round) })
}

func (w *writer) close() {
	if w.producer != nil {
		w.producer.Close()
		w.producer = nil
	}
}

// take returns the first sends of the queue, up to about so many bytes.
func (w *writer) take(bytes int) []*Send {
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	n := 0
	for ; n < len(w.queue) && bytes > 0; n++ {
		bytes -= w.queue[n].Size()
	}
	taken := w.queue[:n:n]
	w.queue = slices.Clone(w.queue[n:])
	if len(w.queue) > 0 {
		w.wake()
	}
	return taken
}

func (w *writer) failQueued(err error) {
	for sends := w.take(writeBytes); len(sends) > 0; sends = w.take(writeBytes) {
		w.fail(sends, err)
	}
}

func (w *writer) fail(sends []*Send, err error) {
	for _, s := range sends {
		if !s.sender.Gone() {
			s.sender.Failed(err)
		}
	}
	w.queueMu.Lock()
	defer w.queueMu.Unlock()
	w.unfiled.drop(sends)
}

// write writes what is at the head of the queue, and answers its senders.
func (w *writer) write(ctx context.Context) {
	notice := w.notice.Load()
	if notice.round != w.round {
		return // hear has woken it
	}
	var unwanted []*Send
	sends := slices.DeleteFunc(w.take(writeBytes), func(s *Send) bool {
		drop := s.sender.Gone() || !notice.takes(s.Partition)
		if drop {
			unwanted = append(unwanted, s)
		}
		return drop
	})
	w.fail(unwanted, errDeclined)
	if len(sends) == 0 {
		return
	}

	blocks := split(sends, min(blockTarget, w.producer.MaxSize()-2*sendOverhead-maxMetadata))
	entries := make([]wire.Outgoing, len(blocks))
	for i, block := range blocks {
		entries[i].Payload = encodeBlock(block)
	}
	receipts, err := w.producer.Send(ctx, entries)
	for i, block := range blocks {
		if err == nil {
			err = receipts[i].Err
		}
		if err == nil {
			w.stored(block, receipts[i].ID)
			continue
		}
		w.fail(block, fmt.Errorf("write to the inbox: %w", err))
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn("a write to an inbox failed, so its producers are closed and will send again", zap.Int("sends", len(sends)), zap.Error(err))
	}
}

// maxMetadata is more than an inbox's entry has.
const maxMetadata = 128

// split cuts sends into blocks of at most limit bytes, or of one send.
func split(sends []*Send, limit int) (blocks [][]*Send) {
	for len(sends) > 0 {
		n, size := 1, sends[0].Size()
		for ; n < min(len(sends), wire.MostPlaces) && size+sends[n].Size() <= limit; n++ {
			size += sends[n].Size()
		}
		blocks, sends = append(blocks, sends[:n]), sends[n:]
	}
	return blocks
}

// stored answers the senders of a block.
func (w *writer) stored(block []*Send, at wire.ID) {
	w.queueMu.Lock()
	w.unfiled.written(block, at)
	w.unfiled.filed(w.notice.Load().Filed) // the notice may have overtaken the receipt
	w.queueMu.Unlock()

	ids := map[Sender][]wire.ID{}
	for place := 0; place < len(block); {
		sender := block[place].sender
		its := ids[sender]
		for ; place < len(block) && block[place].sender == sender; place++ {
			its = append(its, wire.MakeUp(at, place))
		}
		ids[sender] = its
	}
	for sender, its := range ids {
		sender.Stored(its)
	}
}
