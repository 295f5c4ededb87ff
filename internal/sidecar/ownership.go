package sidecar

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/internal/loop"
	"tarry/internal/wire"
	"tarry/topics"
)

const (
	tryEvery = 250 * time.Millisecond
	// A shard that no one has claimed this long is tried for by every member.
	orphanAfter = 4 * time.Second
	// An owner that holds the lock but has been silent this long is evicted.
	evictAfter = 10 * time.Second
	// Not before it has been found locked this often: a new owner reads the
	// journal before it says that it has the shard.
	evictTries = 16
	// A shard is handed over when it has fallen to another member this long, and
	// not within keepOrphan of having been taken because that member did not.
	handOverAfter = 3 * time.Second
	keepOrphan    = time.Minute
)

var errHandOver = errors.New("it falls to another instance")

// Members returns the instances that are alive, this one included, oldest first.
func (s *Sidecar) Members() []Member { return s.roster.live() }

// shard returns shard n if this instance owns it, or nil.
func (s *Sidecar) shard(n int) *shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owned[n]
}

// compete tries for every shard, and runs those that it gets, until ctx ends or a
// fault is fatal. A shard has at most one owner, because owning it is holding its
// journal's exclusive producer.
func (s *Sidecar) compete(ctx context.Context) error {
	// Heartbeats outlast the shards, so that the last one finds them free.
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	var beats sync.WaitGroup
	defer beats.Wait()
	defer stop()
	beats.Go(func() { s.beat(beating) })

	defer s.warming.Wait()
	g, ctx := errgroup.WithContext(ctx)
	for n := range s.layout.Shards {
		g.Go(func() error { return s.competeFor(ctx, n) })
	}
	return g.Wait()
}

func (s *Sidecar) beat(ctx context.Context) {
	_ = loop.Retry(ctx, s.log, "could not reach the other instances", func() error {
		err := s.roster.converse(ctx, s.cluster, s.layout.Members())
		if errors.Is(err, wire.ErrNotFound) {
			err = errors.Join(err, s.cluster.CreateTopic(ctx, s.layout.Members(), "", nil))
		}
		return err
	})
}

func (s *Sidecar) competeFor(ctx context.Context, n int) error {
	log, busy := s.log.With(zap.Int("shard", n)), 0
	for {
		s.standBy(ctx, n, log)
		if err := loop.Retry(ctx, log, "could not run the shard", func() error { return s.try(ctx, n, &busy, log) }); err != nil {
			return err
		}
		if err := loop.Sleep(ctx, tryEvery); err != nil {
			return err
		}
	}
}

// try takes the shard if it should and can, and runs it until it is lost. busy
// counts the tries in a row that found it locked.
func (s *Sidecar) try(ctx context.Context, n int, busy *int, log *zap.Logger) error {
	mine, unclaimed, wasBusy := s.roster.mine(n, s.layout.Shards), s.roster.unclaimedFor(n), *busy
	*busy = 0
	if !mine && unclaimed < orphanAfter {
		return nil
	}
	index, err := topics.Open(ctx, s.cluster, s.layout, n, s.self.ID, false, log)
	// The others wait longer, so that they do not evict one another.
	if errors.Is(err, wire.ErrBusy) && wasBusy >= evictTries && (mine && unclaimed > evictAfter || unclaimed > 2*evictAfter) {
		log.Warn("evicting the shard's owner, which has been silent", zap.Duration("for", unclaimed))
		index, err = topics.Open(ctx, s.cluster, s.layout, n, s.self.ID, true, log)
	}
	if errors.Is(err, wire.ErrBusy) {
		*busy = wasBusy + 1
		return nil
	} else if err != nil {
		return err
	}
	log.Info("took the shard")
	keep := handOverAfter
	if !mine {
		keep = keepOrphan
	}
	err = s.own(ctx, index, keep, log)
	if errors.Is(err, errHandOver) {
		log.Info("handed the shard over")
		return nil
	}
	return fmt.Errorf("shard %d: %w", n, err)
}

// own runs a shard until one of its parts fails, for at least keep otherwise.
func (s *Sidecar) own(ctx context.Context, index *topics.Index, keep time.Duration, log *zap.Logger) error {
	n := index.Shard()
	_ = s.warming.Stop(context.WithoutCancel(ctx), strconv.Itoa(n)) // which only that context could fail
	sh := s.newShard(index, log)
	s.setOwned(n, sh)
	err := sh.run(ctx,
		func(ctx context.Context) error { return s.runInbox(ctx, sh, log) },
		func(ctx context.Context) error { return s.awaitHandOver(ctx, n, keep) },
	)
	s.setOwned(n, nil)
	sh.rewriter.Lookups.Release()
	if ctx.Err() == nil {
		err = errors.Join(err, sh.dropStore())
	}
	return err
}

func (s *Sidecar) setOwned(n int, sh *shard) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owned[n] = sh
	s.roster.setOwned(n, sh != nil)
}

func (s *Sidecar) awaitHandOver(ctx context.Context, n int, keep time.Duration) error {
	for until := time.Now().Add(keep); time.Now().Before(until); {
		if err := loop.Sleep(ctx, tryEvery); err != nil {
			return err
		}
		if s.roster.mine(n, s.layout.Shards) {
			until = time.Now().Add(handOverAfter)
		}
	}
	return errHandOver
}
