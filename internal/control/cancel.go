package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tarry/internal/partition"
	"tarry/internal/wire"
	"tarry/topics"
)

// cancellation is one caller's share of a commit.
type cancellation struct {
	refs []Ref
	// sentBy, if set, has for each key the last publish time that it stands for.
	sentBy []int64
	// within, if set, makes this a purge, which takes a batch whole but only in its span.
	within *Span
	// A key stands for what was sent through these: the ends of the partition and of
	// the inbox when the cancel came.
	sentThrough, inboxThrough wire.ID

	// Set by whoever has the partition's Output lock.
	done    bool
	results []Result
	newly   int64
	err     error
}

// Cancel implements Partitions.
func (s *Shard) Cancel(ctx context.Context, name string, refs []Ref) ([]Result, error) {
	return call(ctx, s, name, func(ctx context.Context, p *partition.Partition) ([]Result, error) {
		c := &cancellation{refs: refs}
		err := s.cancel(ctx, p, c)
		if errors.Is(err, ErrRebuilding) {
			results := make([]Result, len(refs))
			for i := range results {
				results[i].Outcome = Rebuilding
			}
			return results, nil
		} else if err != nil {
			return nil, err
		}
		return c.results, nil
	})
}

// cancel carries c out. Whoever gets the lock also carries out all that wait for
// it, so that many callers cost one commit.
func (s *Shard) cancel(ctx context.Context, p *partition.Partition, c *cancellation) error {
	if err := s.catchUpWith(ctx, p, c); err != nil {
		return err
	}

	s.enqueue(p, c)
	unlock, err := p.Output.Lock(ctx)
	if err != nil {
		s.dequeue(p, func(other *cancellation) bool { return other == c })
		return err
	}
	defer unlock()
	if !c.done {
		all := s.dequeue(p, func(*cancellation) bool { return true })
		err := s.commitCancels(p, all)
		for _, other := range all {
			other.done, other.err = true, err
		}
	}
	return c.err
}

// catchUpWith returns once the look-ups have all that c can name. It bounds c's keys
// by what has been sent so far.
func (s *Shard) catchUpWith(ctx context.Context, p *partition.Partition, c *cancellation) (err error) {
	r := reachOf(c.refs...)
	if !slices.ContainsFunc(c.refs, func(ref Ref) bool { return ref.Key != "" }) {
		return s.current(ctx, p, r)
	}

	c.inboxThrough, err = s.Indexer.InboxEnd(ctx)
	if err != nil {
		return err
	}
	r.inbox, c.sentThrough = c.inboxThrough, wire.Latest
	if p.Facts().WillTap() {
		end, err := s.Cluster.End(ctx, p.Name)
		if err == nil {
			r.tap, c.sentThrough = wire.Later(r.tap, end), end
		} else if !errors.Is(err, wire.ErrNotFound) {
			return fmt.Errorf("find the topic's end: %w", err)
		}
	}
	return s.current(ctx, p, r)
}

// sentLater reports whether a message was sent after the cancel came.
func (c *cancellation) sentLater(id wire.ID) bool {
	if id.MadeUp() {
		return id.Block().After(c.inboxThrough)
	}
	return id.After(c.sentThrough)
}

func (s *Shard) enqueue(p *partition.Partition, c *cancellation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[p.Name] = append(s.pending[p.Name], c)
}

// dequeue takes some of a partition's pending cancels.
func (s *Shard) dequeue(p *partition.Partition, wanted func(*cancellation) bool) (taken []*cancellation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[p.Name] = slices.DeleteFunc(s.pending[p.Name], func(c *cancellation) bool {
		if wanted(c) {
			taken = append(taken, c)
		}
		return wanted(c)
	})
	if len(s.pending[p.Name]) == 0 {
		delete(s.pending, p.Name)
	}
	return taken
}

// file commits records and tombstones of one partition, and then their look-ups.
// A tombstone's Metadata goes only to its look-up. The caller must have the
// partition's Output lock.
func (s *Shard) file(records []topics.Record) error {
	if len(records) == 0 {
		return nil
	}
	stored := make([]topics.Record, len(records))
	for i, r := range records {
		stored[i] = r
		if r.Tombstone {
			stored[i].Metadata = nil
		}
	}
	defer s.Lookups.Filing()()
	hint, err := s.Index.FileChanges(stored)
	if err != nil {
		return fmt.Errorf("file %d changes: %w", len(records), err)
	}
	return s.Lookups.Filed(records, hint)
}
