package partition

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"tarry/internal/cluster"
)

// batchingLook is how old a View may be for a batch of copies.
const batchingLook = time.Second

// Batching says how copies may share an entry.
type Batching struct {
	// ByKey is set if a subscription may be Key_Shared, which gets an entry by one key.
	ByKey bool
	// MaxSize is the topic's own limit on an entry, or 0.
	MaxSize int
}

// Batching returns what the partition's subscriptions and policies allow.
func (p *Partition) Batching(ctx context.Context) (Batching, error) {
	v, err := p.Subscriptions(ctx, batchingLook)
	if err != nil {
		return Batching{}, err
	}
	policies, err := p.policies(ctx)
	if err != nil {
		return Batching{}, fmt.Errorf("read the policies: %w", err)
	}
	return Batching{ByKey: v.mayBeKeyed(), MaxSize: policies.MaxMessageSize}, nil
}

// mayBeKeyed counts ignored subscriptions too, and those that are not durable.
func (v View) mayBeKeyed() bool {
	for name, s := range v.Stats.Subscriptions {
		kind := cmp.Or(v.Types[name], s.Type, cluster.TypeUnknown)
		if kind == cluster.TypeKeyShared || kind == cluster.TypeUnknown && business(name, s) {
			return true
		}
	}
	return false
}
