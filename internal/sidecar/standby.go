package sidecar

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"tarry/internal/loop"
	"tarry/internal/store"
	"tarry/topics"
)

const (
	// warmEvery is the pause between a standby's looks at a shard.
	warmEvery = 3 * time.Second
	// It is warm if its last look had no more than so many records to read.
	warmWithin = 500_000
)

// standBy has this instance keep a shard's look-ups warm, if it would get the shard
// from the present owner. So no shard has more than one standby at work.
func (s *Sidecar) standBy(ctx context.Context, n int, log *zap.Logger) {
	owner := s.owners()[n]
	if owner.ID == "" || owner.ID == s.self.ID {
		return
	}
	rest := slices.DeleteFunc(s.Members(), func(m Member) bool { return m.ID == owner.ID })
	if rest[assign(s.layout.Shards, rest, s.self.ID)[n]].ID != s.self.ID {
		s.warming.Cancel(strconv.Itoa(n))
		return
	}
	s.warming.Start(ctx, strconv.Itoa(n), func(ctx context.Context) { s.keepWarm(ctx, n, log) })
}

// keepWarm works until ctx ends. No fault is fatal to it: the owner will meet
// those of the index, and a takeover those of the data directory.
func (s *Sidecar) keepWarm(ctx context.Context, n int, log *zap.Logger) {
	defer s.setWarm(n, false)
	shadow, past := topics.Shadow(s.cluster, s.layout, n, log), s.history(n, log)
	complaints := rate.Sometimes{Interval: time.Minute}
	for pause := time.Duration(0); loop.Sleep(ctx, pause) == nil; pause = warmEvery {
		warm, err := s.warmUp(ctx, shadow, past)
		s.setWarm(n, warm)
		if err != nil && ctx.Err() == nil {
			complaints.Do(func() { log.Warn("could not keep the look-ups warm", zap.Error(err)) })
		}
	}
}

func (s *Sidecar) warmUp(ctx context.Context, shadow *topics.Index, past store.Past) (warm bool, _ error) {
	if err := shadow.Refresh(ctx); err != nil || shadow.Lineage() == 0 {
		return false, err
	}
	lookups := s.store.Lookups(shadow.Lineage())
	defer lookups.Release()
	var done store.Progress
	err := lookups.CatchUp(ctx, shadow, past, &done)
	if err == nil && !lookups.Recalled() {
		err = lookups.Recall(ctx, past)
	}
	if err != nil {
		return false, err
	}
	return done.Records <= warmWithin, lookups.Tidy(ctx, shadow)
}

func (s *Sidecar) setWarm(n int, warm bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warm[n] = warm
}

func (s *Sidecar) isWarm(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.warm[n]
}
