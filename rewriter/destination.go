package rewriter

import (
	"context"
	"errors"
	"time"

	"tarry/internal/message"
	"tarry/internal/partition"
	"tarry/internal/wire"
	"tarry/topics"
)

// Bursts come burstsPerLead times in one lead. Fewer would leave fewer holes, but
// the last copy of each would be written with less of the lead to spare.
const burstsPerLead = 20

var errNoSubscription = errors.New("the topic has no subscription, so copies are held until it has one")

// destination is where a partition's copies go: the partition itself, or the
// topic that its route leads to. It decides, and outputs do the writing.
type destination interface {
	Pace() pace
	// Partitions returns those that copies may go to. It fails unless they exist
	// and someone would get a copy.
	Partitions(context.Context) ([]string, error)
	// Prepare gets ready for the first record that waits, and says how soon to call it again.
	Prepare(_ context.Context, first topics.Key) (again time.Duration, _ error)
	// Claim makes sure that no original of some items arrives beside its copy.
	Claim(context.Context, []*item) error
	// Assign shares items out among the partitions. Those that it leaves out are held.
	Assign(context.Context, []*item) (shares, error)
	// Copy returns the metadata of an item's copy.
	Copy(*item, message.Stamp) ([]byte, error)
	// Tidy removes what a fault has left behind, if it can.
	Tidy(context.Context)
}

// shares are items, by the partition that their copies go to.
type shares map[string][]*item

// pace is how a destination takes copies.
type pace struct {
	lead  time.Duration // how long before its due time a copy is written
	pause time.Duration // the least time between bursts that are not full
	// fromStart counts the pause from when a burst begins, not from when it ends.
	fromStart bool
	most      int // copies in a burst
}

// timing is when a served partition's copies are written.
type timing int

const (
	leadEarly timing = iota
	atDueTime
	// Those of a crowd are written as they fall due, or else as early as they may be.
	crowdLate
	crowdEarly
)

func (w *writer) destination(route string, t timing) destination {
	own := ownPartition{w.p, w.Index.Wheel().Lead()}
	switch {
	case route != "":
		return &routeTarget{cluster: w.Cluster, source: w.p, topic: route, outputs: w.outputs}
	case t == atDueTime:
		return &exactPartition{ownPartition: own, w: w, pace: pace{pause: exactPause}}
	case t == crowdLate:
		return &exactPartition{ownPartition: own, w: w, pace: pace{lead: crowdLead, pause: crowdPause}}
	case t == crowdEarly:
		own.lead = w.MaxLead
	}
	return own
}

// ownPartition is the destination of a served partition's copies. They are
// written a lead early, and the broker times the last stretch.
type ownPartition struct {
	p    *partition.Partition
	lead time.Duration
}

func (o ownPartition) Pace() pace {
	return pace{lead: o.lead, pause: o.lead / burstsPerLead, most: burstLimit.Items}
}

func (o ownPartition) Partitions(ctx context.Context) ([]string, error) {
	return o.partitionsAsOf(ctx, partition.Fresh)
}

func (o ownPartition) partitionsAsOf(ctx context.Context, maxAge time.Duration) ([]string, error) {
	v, err := o.p.Subscriptions(ctx, maxAge)
	if err != nil {
		return nil, err
	}
	if v.Reason == partition.Remade || v.Reason == partition.Terminated {
		return nil, errors.New(v.Detail)
	}
	if len(v.Types) == 0 {
		return nil, errNoSubscription
	}
	return []string{o.p.Name}, nil
}

func (ownPartition) Prepare(context.Context, topics.Key) (time.Duration, error) {
	return time.Second, nil
}

// Claim repeats the claim made at filing, which a broker's crash can undo and a
// newer subscription has not had.
func (o ownPartition) Claim(ctx context.Context, items []*item) error {
	ids := make([]wire.ID, len(items))
	for i, it := range items {
		ids[i] = it.ID
	}
	return o.p.Claim(ctx, ids)
}

func (o ownPartition) Assign(_ context.Context, items []*item) (shares, error) {
	return shares{o.p.Name: items}, nil
}

func (ownPartition) Copy(it *item, stamp message.Stamp) ([]byte, error) {
	return message.AppendCopy(make([]byte, 0, len(it.Metadata)+message.CopyGrowth/2), it.Metadata, stamp)
}

func (ownPartition) Tidy(context.Context) {}
