package rewriter

import (
	"cmp"
	"context"
	"fmt"

	"go.uber.org/zap"

	"tarry/internal/message"
	"tarry/internal/wire"
)

const (
	// joinFrom is how many copies a burst must have for them to be joined. Fewer are
	// written singly within the pause between bursts.
	joinFrom = 100
	// mostJoinedBytes is where a batch is full. A larger one would save the broker nothing.
	mostJoinedBytes = 128 << 10
)

// joiner returns what joins the copies of some items, or nil if each is to have its own entry.
func (w *writer) joiner(ctx context.Context, o *output, items []*item) *message.Joiner {
	most := w.p.Intake().BatchCopies
	if most < 2 || len(items) < joinFrom || o.partition != w.p.Name || w.plan.Draining {
		return nil
	}
	if !w.Index.HasInbox() { // so the shard's next owner may be one that cannot recover a batch
		return nil
	}
	allowed, err := w.p.Batching(ctx)
	if err != nil {
		w.complaints.Do(func() {
			w.p.Log.Warn("copies are written singly, since the topic could not be looked at", zap.Error(err))
		})
		return nil
	}
	maxSize := min(mostJoinedBytes, o.producer.MaxSize(), cmp.Or(allowed.MaxSize, mostJoinedBytes))
	return &message.Joiner{Most: most, MaxSize: maxSize, ByKey: allowed.ByKey}
}

// packer makes the entries of one write.
type packer struct {
	to     destination
	joiner *message.Joiner // may be nil
	stamp  message.Stamp   // of the next entry

	entries []wire.Outgoing
	counts  []int // of the copies in each
}

// pack puts the copies of items in entries. It joins only neighbours, so their order is kept.
func (p *packer) pack(items []*item) error {
	if p.joiner == nil {
		p.entries, p.counts = make([]wire.Outgoing, 0, len(items)), make([]int, 0, len(items))
	} else {
		p.joiner.Grow(sizeOfCopies(items))
	}
	for len(items) > 0 {
		n := p.join(items)
		if n == 0 {
			if err := p.single(items[0]); err != nil {
				return err
			}
			n = 1
		}
		items, p.counts = items[n:], append(p.counts, n)
		p.stamp.Sequence++
	}
	return nil
}

func sizeOfCopies(items []*item) (size int) {
	for _, it := range items {
		size += len(it.Metadata) + len(it.Payload) + message.CopyGrowth/2
	}
	return size
}

// join makes one entry of the first items, and returns how many: none unless at least two can share it.
func (p *packer) join(items []*item) (n int) {
	if p.joiner == nil {
		return 0
	}
	for _, it := range items {
		p.stamp.Original, p.stamp.Item = it.ID, it.Key.Item
		// A Key_Shared consumer is shown only made-up IDs, and a gateway shows all of a batch or none.
		apart := p.joiner.ByKey && it.ID.MadeUp() != items[0].ID.MadeUp()
		if apart || !p.joiner.Add(it.Metadata, it.Payload, p.stamp) {
			break
		}
	}
	n = p.joiner.Len()
	if n < 2 {
		p.joiner.Drop()
		return 0
	}
	p.entries = append(p.entries, p.joiner.Close(p.stamp))
	return n
}

func (p *packer) single(it *item) error {
	p.stamp.Original, p.stamp.Item = it.ID, it.Key.Item
	metadata, err := p.to.Copy(it, p.stamp)
	if err != nil {
		return fmt.Errorf("copy %v: %w", it.ID, err)
	}
	head, _ := wire.Inspect(it.Metadata) // which Copy has just walked
	p.entries = append(p.entries, wire.Outgoing{Metadata: metadata, Payload: it.Payload, Messages: head.Messages})
	return nil
}
