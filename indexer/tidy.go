package indexer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tarry/internal/loop"
	"tarry/internal/message"
	"tarry/internal/partition"
	"tarry/internal/store"
	"tarry/internal/wire"
	"tarry/topics"
)

// A replaced record and its tombstone would stay in their bucket until they are due.
// Where there are many, the bucket is refiled into itself without them.
const (
	tidyEvery = 10 * time.Minute
	// It takes so many tombstones, for at least half of the records.
	tidyFrom = 100
	// A pair stays for dropAfter, by when no crash of a broker undoes the first claim.
	dropAfter = 5 * time.Minute
	// A record and its tombstone go only if they are read together, within so many bytes.
	tidyBytes = 8 << 20
)

// tidy works until ctx ends or a fault is fatal. Look-ups elsewhere learn from the
// history what has been dropped, so with no history nothing is.
func (x *Indexer) tidy(ctx context.Context) error {
	stayed := map[string]int64{} // tombstones, by bucket, after it was last tidied
	for x.History.Kept() && loop.Sleep(ctx, tidyEvery) == nil {
		last := stayed
		stayed = map[string]int64{}
		for _, stock := range x.Index.Stocks() {
			stayed[stock.Name] = last[stock.Name]
			records, tombstones := x.replaceable(stock.Name)
			if stock.Bucket.Span.Level == 0 || stock.Bucket.Damaged || tombstones < max(tidyFrom, records/2, 2*last[stock.Name]) {
				continue
			}
			var young int64
			err := loop.RetryFor(ctx, tidyEvery, x.Log, "could not tidy a bucket", func() (err error) {
				young, err = x.tidyBucket(ctx, stock.Name)
				return err
			})
			if loop.IsFatal(err) {
				return err
			}
			_, tombstones = x.replaceable(stock.Name)
			stayed[stock.Name] = tombstones - young
		}
	}
	return nil
}

// replaceable counts a bucket's records, and its tombstones on partitions whose messages replace.
func (x *Indexer) replaceable(bucket string) (records, tombstones int64) {
	for partition, h := range x.Index.Holdings(bucket) {
		records += h.Records
		if x.Index.Life(partition).Replaces {
			tombstones += h.Tombstones
		}
	}
	return records, tombstones
}

// tidyBucket refiles the blocks that a bucket has now, unless it ripens first. It returns
// how many pairs were too young to drop.
func (x *Indexer) tidyBucket(ctx context.Context, name string) (young int64, _ error) {
	unlock, err := x.refiling.Lock(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unlock()
	bucket, _ := x.Index.Bucket(name)
	reader := x.Index.Read(name, bucket.Cascaded)
	defer reader.Close()
	for reader.Position().Blocks < bucket.Blocks() {
		if _, closed := x.Index.Remaining(name); closed {
			return young, nil
		}
		startedAt := time.Now()
		records, err := readSome(ctx, reader, bucket.Blocks())
		if err != nil {
			return young, err
		}
		n, err := x.refileWithout(ctx, name, reader.Position(), records)
		if err != nil {
			return young, err
		}
		young += n
		if err := loop.Sleep(ctx, time.Since(startedAt)); err != nil {
			return young, err
		}
	}
	return young, x.Index.TrimCascaded(ctx, name)
}

func readSome(ctx context.Context, reader *topics.Reader, end uint32) (records []topics.Record, _ error) {
	for size := 0; size < tidyBytes && reader.Position().Blocks < end; {
		blocks, err := reader.Next(ctx)
		if err != nil {
			return nil, err
		} else if len(blocks) == 0 {
			return nil, fmt.Errorf("%w: the bucket has gone", wire.ErrNotFound)
		}
		for _, b := range blocks {
			records = append(records, b.Records...)
			for i := range b.Records {
				size += b.Records[i].Size()
			}
		}
	}
	return records, nil
}

// place names a record and its tombstone.
type place struct {
	partition string
	topics.Key
}

// refileWithout refiles records, but for the replaced ones whose tombstones are among them.
func (x *Indexer) refileWithout(ctx context.Context, bucket string, to topics.Position, records []topics.Record) (young int64, _ error) {
	changes, before := map[place]message.Change{}, x.Cluster.Now().Add(-dropAfter).UnixMilli()
	for _, r := range records {
		if change := message.DecodeChange(r.Note); r.Tombstone && change.Replaced && change.At < before {
			changes[place{r.Topic, r.Key}] = change
		} else if r.Tombstone && change.Replaced {
			young++
		}
	}
	over := map[string][]store.Entry{}
	for _, r := range records {
		if change, replaced := changes[place{r.Topic, r.Key}]; replaced && !r.Tombstone {
			over[r.Topic] = append(over[r.Topic], store.Entry{Key: r.Key, Status: store.Replaced, Over: true, Change: change, Metadata: r.Metadata})
		}
	}
	defer x.Lookups.Filing()()
	gone := map[place]bool{}
	for name, entries := range over {
		if err := x.letGo(ctx, name, entries); err != nil {
			return young, err
		}
		for _, e := range entries {
			gone[place{name, e.Key}] = true
		}
	}
	var dropped []topics.Record
	records = slices.DeleteFunc(records, func(r topics.Record) bool {
		if gone[place{r.Topic, r.Key}] {
			dropped = append(dropped, topics.Record{Topic: r.Topic, Key: r.Key, Tombstone: r.Tombstone})
		}
		return gone[place{r.Topic, r.Key}]
	})
	if err := x.Index.FileCascaded(bucket, to, records, dropped...); err != nil {
		return young, err
	}
	for name, entries := range over {
		p, done := x.Partitions.Use(name)
		p.Count(partition.Counts{Dropped: int64(len(entries))})
		done()
	}
	return young, nil
}

// letGo does for replaced records what their burst would: it claims again, and remembers them.
func (x *Indexer) letGo(ctx context.Context, name string, entries []store.Entry) error {
	p, done := x.Partitions.Use(name)
	defer done()
	ids := make([]wire.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	if x.Index.Plan(name).Route == "" && x.Index.Life(name).End == "" {
		slices.SortFunc(ids, wire.ID.Compare)
		if err := p.Claim(ctx, ids); err != nil {
			return fmt.Errorf("claim again: %w", err)
		}
	}
	if !x.History.Add(ctx, name, entries) {
		return fmt.Errorf("the history has not taken %d replaced messages of %s", len(entries), name)
	}
	return x.Lookups.Put(name, len(entries), func(i int) store.Entry { return entries[i] })
}
