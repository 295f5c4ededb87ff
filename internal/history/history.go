// Package history keeps in Pulsar what has become of the messages that the index has
// let go of, so that look-ups can tell of them after a crash or on another machine.
//
// It guarantees that it holds up delivery for a moment at most. What it cannot write
// waits in memory, up to a limit, and beyond that is counted as lost.
package history

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/internal/cluster"
	"tarry/internal/envelope"
	"tarry/internal/loop"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

const (
	// Add waits for its write up to patience, unless one has taken that long already.
	patience = 500 * time.Millisecond
	// mostUnwritten is how many bytes may wait for the topic.
	mostUnwritten = 8 << 20
	trimEvery     = 10 * time.Minute
)

// History is one shard's. Its methods are safe for concurrent use.
type History struct {
	cluster cluster.Cluster
	topic   *cluster.Log
	keep    time.Duration
	lost    *atomic.Int64
	log     *zap.Logger
	news    chan struct{}

	mu        sync.Mutex
	unwritten []*addition
	size      int
	stuck     bool
	written   wire.ID
}

// addition is the blocks of one call of Add.
type addition struct {
	blocks        [][]byte
	entries, size int
	ended         chan struct{}
	stored        bool // set before ended is closed
}

// New returns a shard's History, which keeps what it is told for a time, or with 0
// nothing. It counts in lost the entries that it could not write. To Add, call Run.
func New(c cluster.Cluster, layout topics.Layout, shard int, keep time.Duration, lost *atomic.Int64, log *zap.Logger) *History {
	topic, subscription := layout.History(shard)
	return &History{
		cluster: c, topic: cluster.NewLog(c, topic, subscription), keep: keep, lost: lost, log: log,
		news: make(chan struct{}, 1), written: wire.Earliest,
	}
}

// Kept reports whether anything that is added is.
func (h *History) Kept() bool { return h.keep > 0 }

// Add stamps entries of a partition with the time, writes them, and reports whether they
// are durable by now. They must be true whether or not the caller's next commit is made.
func (h *History) Add(ctx context.Context, partition string, entries []store.Entry) (stored bool) {
	now := h.cluster.Now().UnixMilli()
	for i := range entries {
		entries[i].OverAt = now
	}
	if !h.Kept() || len(entries) == 0 {
		return false
	}
	a := &addition{entries: len(entries), ended: make(chan struct{})}
	for rest := entries; len(rest) > 0; {
		var block []byte
		block, rest = encodeBlock(now, partition, rest)
		a.blocks, a.size = append(a.blocks, block), a.size+cap(block)
	}
	if !h.enqueue(a) {
		return false
	}
	_ = loop.Wait(ctx, a.ended, patience) // which ended tells of
	if loop.Closed(a.ended) {
		return a.stored
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stuck = !loop.Closed(a.ended)
	return false
}

// enqueue reports whether to wait for the write.
func (h *History) enqueue(a *addition) (await bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stuck && h.size+a.size > mostUnwritten {
		h.lost.Add(int64(a.entries))
		return false
	}
	h.unwritten, h.size = append(h.unwritten, a), h.size+a.size
	select {
	case h.news <- struct{}{}:
	default:
	}
	return !h.stuck
}

// Run writes and trims until ctx ends or a fault is fatal.
func (h *History) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return h.topic.Run(ctx) })
	g.Go(func() error {
		for loop.Await(ctx, h.news) == nil {
			_ = loop.Retry(ctx, h.log, "could not write the history", func() error { return h.write(ctx) }) // until ctx ends
		}
		return ctx.Err()
	})
	g.Go(func() (err error) {
		for err == nil && loop.Sleep(ctx, trimEvery) == nil {
			err = loop.Retry(ctx, h.log, "could not trim the history", func() error { return h.trim(ctx) })
		}
		return err
	})
	return g.Wait()
}

// write writes all that waits. What the broker refuses would be refused again, so it is lost.
func (h *History) write(ctx context.Context) error {
	h.mu.Lock()
	taken := h.unwritten
	h.mu.Unlock()
	var blocks [][]byte
	for _, a := range taken {
		blocks = append(blocks, a.blocks...)
	}
	if blocks == nil {
		return nil
	}
	at, err := h.topic.Append(ctx, blocks...)
	if err != nil && !errors.Is(err, wire.ErrRefused) {
		return err
	}
	if err != nil {
		h.log.Warn("the broker refused part of the history", zap.Error(err))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unwritten, h.stuck, h.written = append([]*addition(nil), h.unwritten[len(taken):]...), false, wire.Later(h.written, at)
	for _, a := range taken {
		h.size, a.stored = h.size-a.size, err == nil
		close(a.ended)
		if !a.stored {
			h.lost.Add(int64(a.entries))
		}
	}
	return nil
}

func (h *History) trim(ctx context.Context) error {
	before := h.cluster.Now().Add(-h.keep).UnixMilli()
	return h.topic.TrimWhile(ctx, func(m wire.Message) (bool, error) {
		b, err := decodeBlock(m.Payload)
		if errors.Is(err, envelope.ErrDamaged) {
			return true, nil
		}
		return err == nil && b.at < before, err
	})
}

// Written implements store.Past.
func (h *History) Written() wire.ID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.written
}

// Trimmed implements store.Past.
func (h *History) Trimmed(ctx context.Context) (wire.ID, error) { return h.topic.Trimmed(ctx) }

// Read implements store.Past. It passes over a block that is damaged.
func (h *History) Read(ctx context.Context, after wire.ID, visit func(at wire.ID, partition string, entries []store.Entry) error) error {
	return h.topic.Read(ctx, after, func(m wire.Message) (bool, error) {
		b, err := decodeBlock(m.Payload)
		if errors.Is(err, envelope.ErrDamaged) {
			h.log.Warn("a block of the history is unreadable", zap.Stringer("id", m.ID), zap.Error(err))
			return true, nil
		} else if err != nil {
			return false, err
		}
		return true, visit(m.ID, b.partition, b.entries)
	})
}
