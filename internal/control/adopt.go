package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"tarry/indexer"
	"tarry/internal/wire"
	"tarry/topics"
)

// reportFor is how long after it was last asked about an adoption counts as
// done. After that, asking starts another.
const reportFor = 10 * time.Second

// adopted is an adoption that has ended.
type adopted struct {
	Progress
	askedAt time.Time
}

// Adopt implements Partitions.
func (s *Shard) Adopt(ctx context.Context, partition string, o AdoptOptions) (Progress, error) {
	return call(ctx, s, func(ctx context.Context) (Progress, error) {
		plan := s.x.Index.Plan(partition)
		switch {
		case plan.Draining:
			return Progress{}, fmt.Errorf("%w: %s is being drained; adopt it when that is done", ErrInvalid, partition)
		case !s.x.Finder.Wants(partition):
			return Progress{}, ErrNotServed
		case o.DryRun:
			a, err := s.backlog(ctx, partition, o)
			if err == nil {
				a, err = s.x.Adopt(ctx, partition, a, true)
			}
			return Progress{Done: true, Read: a.Read, Filed: a.Taken}, err
		case plan.Adoption != nil:
			s.startJob(partition)
			return Progress{Read: plan.Adoption.Read, Filed: plan.Adoption.Taken, Problem: s.problem(partition)}, nil
		}
		if p, done := s.justAdopted(partition); done && !plan.Drained {
			return p, nil
		}
		return Progress{}, s.beginAdoption(ctx, partition, o)
	})
}

func (s *Shard) justAdopted(partition string) (Progress, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.adopted[partition]
	if a == nil || time.Since(a.askedAt) > reportFor {
		delete(s.adopted, partition)
		return Progress{}, false
	}
	a.askedAt = time.Now()
	return a.Progress, true
}

func (s *Shard) backlog(ctx context.Context, partition string, o AdoptOptions) (topics.Adoption, error) {
	if err := s.current(ctx, partition, indexer.Latest); err != nil {
		return topics.Adoption{}, err
	}
	a, err := s.x.Backlog(ctx, partition, cmp.Or(max(0, o.Rate), DefaultAdoptRate))
	if errors.Is(err, indexer.ErrDeclined) || errors.Is(err, wire.ErrNotFound) {
		err = fmt.Errorf("%w: %w", ErrNotServed, err)
	}
	return a, err
}

func (s *Shard) beginAdoption(ctx context.Context, partition string, o AdoptOptions) error {
	if s.x.Index.Plan(partition).Drained {
		err := s.x.Index.Commit(func(state *topics.State) {
			state.Replan(partition, func(p *topics.Plan) { p.Drained = p.Draining })
		})
		if err != nil {
			return err
		}
	}
	a, err := s.backlog(ctx, partition, o)
	if err != nil {
		return err
	}
	err = s.x.Index.Commit(func(state *topics.State) {
		// Should the tap's cursor roll back, it must not file these too.
		if tap, tapped := state.Taps.Get(partition); tapped {
			tap.Filed = wire.Later(tap.Filed, a.Through)
			state.Taps.Set(partition, tap)
		}
		state.Replan(partition, func(p *topics.Plan) {
			if p.Adoption == nil && !p.Draining && !p.Drained {
				p.Adoption = &a
			}
		})
	})
	s.startJob(partition)
	return err
}

// adopt finishes an adoption. The unload empties the broker's delay index of what
// has been claimed.
func (s *Shard) adopt(ctx context.Context, partition string, a topics.Adoption) error {
	a, err := s.x.Adopt(ctx, partition, a, false)
	if err == nil && a.Taken > 0 {
		err = s.x.Cluster.Unload(ctx, partition)
	}
	if err != nil && !errors.Is(err, wire.ErrNotFound) {
		return err
	}
	s.x.Log.Info("adopted a topic's backlog", zap.String("topic", partition), zap.Int64("read", a.Read), zap.Int64("filed", a.Taken))
	s.mu.Lock()
	s.adopted[partition] = &adopted{Progress{Done: true, Read: a.Read, Filed: a.Taken}, time.Now()}
	s.mu.Unlock()
	return s.x.Index.Commit(func(state *topics.State) { state.Replan(partition, func(p *topics.Plan) { p.Adoption = nil }) })
}
