package indexer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tarry/internal/loop"
	"tarry/internal/partition"
	"tarry/internal/wire"
)

// probeAfter is how long a tap may stand still before Await asks the broker
// whether there is anything for it to read.
const probeAfter = linger + 150*time.Millisecond

// Latest stands for everything sent so far, when it is given to Await.
var Latest = wire.Latest

// Await returns once the partition's tap has dealt with every entry up to id
// that was sent before the call, or is not going to. It returns that position.
func (x *Indexer) Await(ctx context.Context, p *partition.Partition, id wire.ID) (wire.ID, error) {
	through, _ := p.Reached()
	if !id.After(through) || !p.Facts().WillTap() {
		return through, nil
	}
	end, err := x.Cluster.End(ctx, p.Name)
	if errors.Is(err, wire.ErrNotFound) {
		return through, nil
	} else if err != nil {
		return through, fmt.Errorf("find the topic's end: %w", err)
	}
	if id.After(end) {
		id = end
	}
	for {
		moved := p.TapMoved()
		through, begun := p.Reached()
		if begun && !id.After(through) || !p.Facts().WillTap() {
			return through, nil
		}
		if err := loop.Wait(ctx, moved, probeAfter); err != nil {
			return through, err
		}
		if now, _ := p.Reached(); begun && now == through {
			if err := x.probe(ctx, p, through, end); err != nil {
				return through, fmt.Errorf("look for what the tap has yet to read: %w", err)
			}
		}
	}
}

// probe moves a tap's progress over what it will never be sent: entries that it
// acknowledged under an earlier owner, markers and aborted transactions.
func (x *Indexer) probe(ctx context.Context, p *partition.Partition, through, end wire.ID) error {
	cursors, err := x.Cluster.Cursors(ctx, p.Name)
	if err != nil {
		return err
	}
	if cursor, exists := cursors[partition.TapName]; exists {
		through = wire.Later(through, cursor.Acked)
	}
	nothing := true
	err = x.Cluster.Scan(ctx, p.Name, through, func(wire.Message) bool {
		nothing = false
		return false
	})
	if err != nil {
		return err
	}
	if nothing {
		through = wire.Later(through, end)
	}
	p.Reach(through)
	return nil
}

// AwaitAll returns once all that was sent to a partition before the call has been dealt with.
func (x *Indexer) AwaitAll(ctx context.Context, p *partition.Partition) error {
	if _, err := x.Await(ctx, p, Latest); err != nil {
		return err
	}
	return x.AwaitInbox(ctx, wire.Latest)
}
