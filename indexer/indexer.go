// Package indexer puts delayed messages into the wheel and moves them down it.
//
// It guarantees that an original is claimed only after its record is committed,
// and that whatever it does not file is left for the broker to deliver.
//
// Make an Indexer for an open topics.Index, and call Run. The exported names
// here serve tarry's other packages.
package indexer

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/internal/admit"
	"tarry/internal/cluster"
	"tarry/internal/crew"
	"tarry/internal/discover"
	"tarry/internal/retry"
	"tarry/internal/tally"
	"tarry/internal/watch"
	"tarry/topics"
)

// Indexer taps one shard's partitions and cascades its buckets.
type Indexer struct {
	Cluster cluster.Cluster
	Index   *topics.Index
	Gate    *admit.Gate
	Watcher *watch.Watcher
	Finder  *discover.Finder
	Tally   *tally.Tally
	Log     *zap.Logger
}

// Run works until ctx ends or a fault is fatal.
func (x *Indexer) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return x.tapAll(ctx) })
	g.Go(func() error {
		return x.Index.Tend(ctx, "cascade", func(b topics.Bucket) bool { return !b.Loads() }, x.cascade)
	})
	return g.Wait()
}

// tapAll keeps a tap going on each of the shard's partitions.
func (x *Indexer) tapAll(ctx context.Context) error {
	var taps crew.Crew
	defer taps.Wait()
	for {
		found, changed := x.Finder.Found()
		for topic, appeared := range found.Partitions {
			if x.Index.Owns(topic) {
				t := &tap{Indexer: x, topic: topic, fromStart: appeared}
				taps.Start(ctx, topic, t.run)
			}
		}
		taps.Keep(func(topic string) bool { _, exists := found.Partitions[topic]; return exists })
		if err := retry.Wait(ctx, changed, 5*time.Second); err != nil {
			return err
		}
	}
}
