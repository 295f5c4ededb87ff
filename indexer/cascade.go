package indexer

import (
	"context"
	"fmt"
	"time"

	"tarry/internal/loop"
	"tarry/topics"
)

// cascade refiles a ripe coarse or held bucket, a batch at a time. Each commit
// moves the batch and the bucket's position together.
func (x *Indexer) cascade(ctx context.Context, name string) error {
	unlock, err := x.refiling.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	bucket, _ := x.Index.Bucket(name)
	reader := x.Index.Read(name, bucket.Cascaded)
	defer reader.Close()
	for {
		startedAt := time.Now()
		remaining, _ := x.Index.Remaining(name)
		if remaining == 0 {
			return nil
		}
		blocks, err := reader.Next(ctx)
		if err != nil || len(blocks) == 0 {
			return err
		}
		var records []topics.Record
		for _, b := range blocks {
			records = append(records, b.Records...)
		}
		if err := x.Index.FileCascaded(name, reader.Position(), records); err != nil {
			return fmt.Errorf("refile %d records: %w", len(records), err)
		}
		x.Totals.Cascaded.Add(int64(len(records)))
		pause := x.Index.Pace(name, len(records), remaining)
		if err := loop.Sleep(ctx, pause-time.Since(startedAt)); err != nil {
			return err
		}
	}
}
