package rewriter

import (
	"context"
	"fmt"
	"time"

	"tarry/internal/cluster"
	"tarry/internal/copies"
	"tarry/internal/names"
	"tarry/internal/store"
	"tarry/internal/wire"
)

// target writes copies to one business partition.
type target struct {
	cluster cluster.Cluster
	topic   string
	shard   int

	producer cluster.Producer
	end      wire.ID // the producer's next entry will come after this
	usedAt   time.Time
}

// open returns a position that the next copy will come after. The producer's
// name is fixed, so the broker opens it only once an earlier one, of this owner
// or another, can write no more.
func (t *target) open(ctx context.Context) (_ wire.ID, err error) {
	if t.usedAt = time.Now(); t.producer != nil && t.producer.Life().Err() == nil {
		return t.end, nil
	}
	t.close()
	t.producer, err = t.cluster.Produce(ctx, wire.Publication{Topic: t.topic, Producer: copies.ProducerName(t.shard), Foreign: true, Lane: "copy"})
	if err != nil {
		return wire.ID{}, err
	}
	if t.end, err = t.cluster.End(ctx, t.topic); err != nil {
		t.close()
	}
	return t.end, err
}

func (t *target) close() {
	if t.producer != nil {
		t.producer.Close()
		t.producer = nil
	}
}

// closeIfIdle reports whether the producer is still open.
func (t *target) closeIfIdle() bool {
	if time.Since(t.usedAt) >= producerIdle {
		t.close()
	}
	return t.producer != nil
}

// send writes a copy of each item through the open producer.
func (t *target) send(ctx context.Context, items []store.Item) ([]wire.Receipt, error) {
	_, partition := names.Split(t.topic)
	stamp := copies.Stamp{
		Partition: partition, Producer: copies.ProducerName(t.shard),
		Sequence: t.producer.Sequence(), PublishTime: t.cluster.Now().UnixMilli(),
	}
	entries := make([]wire.Outgoing, len(items))
	for i, item := range items {
		stamp.Original = item.ID
		metadata, err := copies.Append(make([]byte, 0, len(item.Metadata)+copies.Growth/2), item.Metadata, stamp)
		if err != nil {
			return nil, fmt.Errorf("copy %v: %w", item.ID, err)
		}
		head, _ := wire.Inspect(item.Metadata) // which Append has just walked
		entries[i] = wire.Outgoing{Metadata: metadata, Payload: item.Payload, Messages: head.Messages}
		stamp.Sequence++
	}
	receipts, err := t.producer.Send(ctx, entries)
	if err != nil {
		return nil, fmt.Errorf("write copies to %s: %w", t.topic, err)
	}
	for _, r := range receipts {
		if r.Err == nil {
			t.end = r.ID
		}
	}
	return receipts, nil
}

// find returns the IDs of the items' copies that the partition has after a
// position, by original.
func (t *target) find(ctx context.Context, after wire.ID, items []store.Item) (map[wire.ID]wire.ID, error) {
	// Opening first shuts out any write that is still on its way.
	if _, err := t.open(ctx); err != nil {
		return nil, err
	}
	wanted, found := map[wire.ID]bool{}, map[wire.ID]wire.ID{}
	for _, item := range items {
		if item.CancelledIn == "" {
			wanted[item.ID] = true
		}
	}
	err := t.cluster.Scan(ctx, t.topic, after, func(m wire.Message) bool {
		if id, isCopy := copies.OriginalID(m.Metadata); isCopy && wanted[id] {
			found[id] = m.ID
		}
		return len(found) < len(wanted)
	})
	return found, err
}
