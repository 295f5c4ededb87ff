package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"tarry/internal/loop"
	"tarry/internal/wire"
)

// A stray is an acknowledgement of an ID that its consumer was not delivered. The
// message is with another consumer, who knows it by an ID that the broker does
// not, or it still waits in the index.
const (
	// mostStrays bounds each queue of them. Beyond it they do what they would at the broker.
	mostStrays = 100_000
	// Those that no consumer here has are reported together, so often and with such patience.
	reportEvery = 100 * time.Millisecond
	reportFor   = 30 * time.Second
	// mostHandWords is more than the messages that a broker, by default, lets one consumer hold.
	mostHandWords = 1 << 16
)

// subscription is one of a partition's.
type subscription struct{ topic, name string }

// hand is the entries that a consumer holds under their own IDs, 64 to a word.
// Forgetting one costs only a needless report.
type hand map[wire.ID]uint64

func wordOf(id wire.ID) (word wire.ID, bit uint64) {
	return wire.ID{Ledger: id.Ledger, Entry: id.Entry >> 6}, 1 << (id.Entry & 63)
}

func (h *hand) add(id wire.ID) {
	if *h == nil || len(*h) >= mostHandWords {
		*h = hand{}
	}
	word, bit := wordOf(id)
	(*h)[word] |= bit
}

// remove reports whether the entry was there.
func (h hand) remove(id wire.ID) bool {
	word, bit := wordOf(id)
	before := h[word]
	if before&^bit == 0 {
		delete(h, word)
	} else {
		h[word] = before &^ bit
	}
	return before&bit != 0
}

// strayQueue is IDs by subscription. Its lock is taken after a relay's, never before.
type strayQueue struct {
	news loop.Signal

	mu    sync.Mutex
	ids   map[subscription][]wire.ID
	count int
}

func (q *strayQueue) add(s subscription, ids ...wire.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.count >= mostStrays {
		return
	}
	if q.ids == nil {
		q.ids = map[subscription][]wire.ID{}
	}
	q.ids[s], q.count = append(q.ids[s], ids...), q.count+len(ids)
	q.news.Notify()
}

// each has use deal with what is added, until ctx ends.
func (q *strayQueue) each(ctx context.Context, pause time.Duration, use func(subscription, []wire.ID)) {
	for loop.Sleep(ctx, pause) == nil {
		news := q.news.Next()
		q.mu.Lock()
		taken := q.ids
		q.ids, q.count = nil, 0
		q.mu.Unlock()

		for s, ids := range taken {
			use(s, ids)
		}
		_ = loop.Await(ctx, news)
	}
}

// peers are the consumers whose IDs are swapped, on all connections. Its lock is
// taken after a relay's, never before.
type peers struct {
	mu  sync.Mutex
	all map[subscription]map[*consumer]*relay
}

func (p *peers) add(c *consumer, r *relay) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all[c.of()] == nil {
		p.all[c.of()] = map[*consumer]*relay{}
	}
	p.all[c.of()][c] = r
}

func (p *peers) remove(c *consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all[c.of()], c)
	if len(p.all[c.of()]) == 0 {
		delete(p.all, c.of())
	}
}

func (p *peers) of(s subscription) map[*consumer]*relay {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.all[s])
}

// settleStrays acknowledges each in the name of the consumer that has its message,
// and leaves the rest to be reported.
func (g *Gateway) settleStrays(s subscription, ids []wire.ID) {
	for c, r := range g.peers.of(s) {
		ids = r.acknowledgeFor(c, ids)
	}
	if len(ids) > 0 && g.config.Acknowledged != nil {
		g.unsettled.add(s, ids...)
	}
}

// acknowledgeFor returns the IDs that c does not hold.
func (r *relay) acknowledgeFor(c *consumer, ids []wire.ID) []wire.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.gone {
		return ids
	}
	defer r.reportIDs()
	return slices.DeleteFunc(ids, func(id wire.ID) bool {
		shown := shownID{c.id, id}
		if _, held := r.ids.held[shown]; !held {
			return c.hand.remove(id)
		}
		var named settling
		for _, at := range r.ids.consume(shown, nil).entries {
			if at.batch == nil {
				c.acks = append(c.acks, at.entry.Proto())
			} else {
				named.add(at)
			}
		}
		c.acks = append(c.acks, named.acks(false)...)
		r.owe(c)
		return true
	})
}

// reportStrays tells the index. One that is not reported costs a delivery that a stock topic would not make.
func (g *Gateway) reportStrays(ctx context.Context, s subscription, ids []wire.ID) {
	err := loop.RetryFor(ctx, reportFor, zap.NewNop(), "", func() error {
		err := g.config.Acknowledged(ctx, s.topic, s.name, ids)
		if errors.Is(err, wire.ErrNotFound) || errors.Is(err, wire.ErrDenied) || errors.Is(err, wire.ErrCredentials) {
			return loop.Fatal(err)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		g.unreported.Do(func() {
			g.log.Warn("acknowledgements by stored IDs did not reach the index, so they cancel nothing", zap.String("topic", s.topic), zap.Error(err))
		})
	}
}
