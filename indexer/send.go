package indexer

import (
	"context"

	"tarry/internal/partition"
	"tarry/topics"
)

// own commits what the shard's owner has made.
type own struct{ *Indexer }

func (o own) Commit(b *batch) (func(topics.Record) topics.Hint, error) {
	return o.Index.FileOwn(b.partition.Name, b.records, 0)
}

// Send files a record that has no original, and is in no inbox. The caller sees to
// what it replaces. The shard must have an inbox.
func (x *Indexer) Send(ctx context.Context, p *partition.Partition, r topics.Record) error {
	return x.commit(ctx, own{x}, &batch{partition: p, records: []topics.Record{r}, own: true})
}
