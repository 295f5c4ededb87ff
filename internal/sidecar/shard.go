package sidecar

import (
	"context"
	"errors"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/indexer"
	"tarry/internal/control"
	"tarry/internal/inbox"
	"tarry/internal/partition"
	"tarry/rewriter"
	"tarry/topics"
)

// shard is the running parts of one shard that this instance owns. They start
// from the journal alone. So there is one way to recover: on any fault that they
// cannot mend themselves, stop them all and take the shard again.
type shard struct {
	index      *topics.Index
	partitions *partition.Set
	indexer    *indexer.Indexer
	rewriter   *rewriter.Rewriter
	control    *control.Shard
}

func (s *Sidecar) newShard(index *topics.Index, log *zap.Logger) *shard {
	lookups, notes := s.store.Lookups(index.Lineage()), s.store.NewNotes()
	index.LoadFor(s.config.MaxLead)
	sh := &shard{index: index}
	announcer := &inbox.Announcer{Cluster: s.cluster, Layout: s.layout, Index: index, Log: log}
	sh.partitions = partition.NewSet(partition.Options{
		Cluster: s.cluster, Index: index, Finder: s.finder, Totals: s.totals, Log: log, Looks: s.looks,
		Declared: partition.Declared{Shared: s.config.SharedSubscriptions, Ignored: s.config.IgnoredSubscriptions},
		Routes:   s.config.Routes, UnloadAbove: int64(s.config.UnloadAbove),
		Intake: s.config.IntakeOf, Announcer: announcer,
	})
	announcer.Terms = sh.partitions.Terms
	sh.indexer = &indexer.Indexer{
		Cluster: s.cluster, Namespace: s.layout.Namespace, Index: index, Lookups: lookups, Letters: s.letters, Totals: s.totals,
		Routes: s.config.Routes, IdleAfter: s.config.Idle.After, Partitions: sh.partitions, Log: log,
	}
	sh.control = control.NewShard(control.Options{
		Cluster: s.cluster, Finder: s.finder, Layout: s.layout, Index: index, Partitions: sh.partitions, Indexer: sh.indexer,
		Lookups: lookups, Notes: notes, Finds: s.finds, LargeCommits: s.largeCommits, Log: log,
	})
	sh.rewriter = &rewriter.Rewriter{
		Cluster: s.cluster, Index: index, Partitions: sh.partitions, Queue: s.store.NewQueue(), Lookups: lookups, Notes: notes,
		Budget: s.budget, Totals: s.totals, Expiry: s.config.Expiry, Letters: s.letters, Noted: sh.control.Noted(),
		ExpiryConfiguredOnly: s.config.ExpiryConfiguredOnly, MaxLead: s.config.MaxLead,
	}
	return sh
}

// run works until ctx ends or a part fails. more are further parts.
func (sh *shard) run(ctx context.Context, more ...func(context.Context) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, run := range append(more, sh.index.Run, sh.indexer.Run, sh.rewriter.Run, sh.control.Run) {
		g.Go(func() error { return run(ctx) })
	}
	g.Go(func() error { return sh.partitions.Run(ctx, sh.startTasks) })
	return g.Wait()
}

// startTasks has a partition run the tasks that it should, and no tap that it should not.
func (sh *shard) startTasks(p *partition.Partition) {
	facts := p.Facts()
	switch {
	case facts.WantsTap():
		p.Start(partition.TapTask, sh.indexer.Tap)
	case facts.HasOldTap(sh.indexer.Namespace):
		p.Start(partition.TapTask, sh.indexer.RetireTap)
	default:
		p.Cancel(partition.TapTask)
	}
	if facts.Found && facts.Intake.AtGateway() && !facts.Plan.Drained {
		p.WakeWatcher()
	}
	p.Start(partition.WriterTask, sh.rewriter.Write)
	p.Start(partition.WatcherTask, partition.Watch)
	if facts.WantsJob() {
		p.Start(partition.JobTask, sh.control.Job)
	}
}

// facts returns those of one of the shard's partitions.
func (sh *shard) facts(name string) partition.Facts {
	p, done := sh.partitions.Use(name)
	defer done()
	return p.Facts()
}

// dropStore frees the disk space of a shard that has stopped, but for its look-ups.
func (sh *shard) dropStore() error {
	return errors.Join(sh.rewriter.Queue.Drop(), sh.rewriter.Notes.Drop())
}
