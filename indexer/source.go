package indexer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/partition"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

// claimMargin is how long before its due time an original must be committed,
// so that the claim comes before the broker delivers it.
const claimMargin = 3 * time.Second

var errDrained = errors.New("the topic is drained")

// source is where records come from. It keeps its position in the journal, so
// that after any fault a new one goes on from there. It is for one goroutine.
type source interface {
	// Next waits for entries, and says what is to become of them.
	Next(context.Context) (*batch, error)
	committer
	// Ack lets go of a batch that is filed and claimed.
	Ack(context.Context, *batch) error
}

// batch is what a source has read, and what is to become of it.
type batch struct {
	partition *partition.Partition // nil for the inbox's, which is of any
	through   wire.ID              // the last entry read
	// offered are records whose originals are with the broker. If the partition
	// admits them, they join records, and their originals are claimed.
	offered []topics.Record
	records []topics.Record
	claims  []wire.ID
	// claimBy is the latest that the commit may be, if there are claims.
	claimBy time.Time
	// sparesHoles is set if the claims must keep within the partition's room for holes.
	sparesHoles bool
	// banned counts the tombstones that come first among the records.
	banned int
	// own is set if the records are stored nowhere until they are filed.
	own bool

	left map[string]int64 // to the broker, by reason
	// leftDelayed are the delayed ones among those, of which a cancel can then say
	// that it is too late.
	leftDelayed []store.Entry
	malformed   int64
}

func newBatch(p *partition.Partition, through wire.ID) *batch {
	return &batch{partition: p, through: through, left: map[string]int64{}}
}

// position is the row to commit with the batch.
func (b *batch) position() topics.Tap {
	return topics.Tap{Filed: b.through, Unclaimed: topics.PackIDs(b.claims)}
}

// take moves one batch from a source into the wheel.
func (x *Indexer) take(ctx context.Context, from source) error {
	b, err := from.Next(ctx)
	if err != nil {
		return err
	}
	if err := x.file(ctx, from, b); err != nil {
		return err
	}
	return from.Ack(ctx, b)
}

// file keeps to this order: admit, file and commit, then claim. A crash before
// the commit leaves the originals with the broker. After it, the source's position
// names them as unclaimed, and whoever goes on from it claims them.
func (x *Indexer) file(ctx context.Context, from source, b *batch) error {
	p := b.partition
	if p == nil {
		return x.commit(ctx, from, b)
	}
	unlock, err := p.Filing.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if x.Index.Plan(p.Name).Drained {
		return errDrained
	}
	if err := x.admit(ctx, b); err != nil {
		return fmt.Errorf("admit: %w", err)
	}
	return x.commit(ctx, from, b)
}

// noteLeft remembers the delayed messages that are left to the broker.
func (x *Indexer) noteLeft(ctx context.Context, b *batch) error {
	if len(b.leftDelayed) == 0 {
		return nil
	}
	x.History.Add(ctx, b.partition.Name, b.leftDelayed)
	return x.Lookups.Put(b.partition.Name, len(b.leftDelayed), func(i int) store.Entry { return b.leftDelayed[i] })
}

// committer is the part of a source that a message from Send has too.
type committer interface {
	// Commit files the batch's records, and moves the source's position in the same commit.
	Commit(*batch) (func(topics.Record) topics.Hint, error)
}

func (x *Indexer) commit(ctx context.Context, from committer, b *batch) error {
	if err := x.cancelBanned(ctx, b); err != nil {
		return fmt.Errorf("look for cancels of what was yet to be sent: %w", err)
	}
	if !b.own {
		if err := x.orderReplacements(ctx, b); err != nil {
			return err
		}
	}
	defer x.Lookups.Filing()()
	if err := x.noteLeft(ctx, b); err != nil {
		return fmt.Errorf("note what is left to the broker: %w", err)
	}
	hint, err := from.Commit(b)
	if err != nil {
		return fmt.Errorf("file %d records: %w", len(b.records), err)
	}
	x.countFiled(b.records)
	var both errgroup.Group
	both.Go(func() error { return x.Lookups.Filed(b.records, hint) })
	if len(b.claims) > 0 {
		both.Go(func() error { return b.partition.Claim(ctx, b.claims) })
	}
	if err := both.Wait(); err != nil {
		return fmt.Errorf("claim and note what is filed: %w", err)
	}
	return nil
}

func (x *Indexer) countFiled(records []topics.Record) {
	counts := map[string]*partition.Counts{}
	for i := range records {
		c := counts[records[i].Topic]
		if c == nil {
			c = new(partition.Counts)
			counts[records[i].Topic] = c
		}
		if records[i].Tombstone {
			c.Cancelled++
		} else {
			c.Filed++
		}
	}
	for name, c := range counts {
		p, done := x.Partitions.Use(name)
		p.Count(*c)
		done()
	}
}
