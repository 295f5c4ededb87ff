package topics

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// Contents is what the index held at one moment. Its buckets are not deleted
// until they have been read, so that a cascade cannot hide a record from it.
// It is for one goroutine, which must Close it.
type Contents struct {
	x       *Index
	buckets []*content // soonest first
	// Of News.
	mark     bookmark
	released int64
	all      bool
}

type content struct {
	name     string
	bucket   Bucket
	holdings map[string]Holding
	read     Position
	// Of the blocks before seen, only the records that may have been released are wanted.
	seen uint32
}

// Contents returns the buckets that hold anything of a partition.
func (x *Index) Contents(partition string) *Contents {
	c := &Contents{x: x, mark: bookmark{Buckets: map[string]stop{}}}
	x.view(func(s *State) {
		for name := range s.HoldingsOf(partition) {
			c.add(s, name)
		}
	})
	c.sort()
	return c
}

// add is called with the journal's lock.
func (c *Contents) add(s *State, name string) *content {
	b, _ := s.Buckets.Get(name)
	one := &content{name: name, bucket: b, holdings: maps.Collect(s.Holdings(name).All()), read: b.Cascaded}
	c.buckets = append(c.buckets, one)
	c.x.pinned[name]++
	return one
}

func (c *Contents) sort() {
	slices.SortFunc(c.buckets, func(a, b *content) int { return a.bucket.Span.StartAt.Compare(b.bucket.Span.StartAt) })
}

// Visit shows visit the records and tombstones, some at a time and each with its
// hint. It must not keep the slices. After an error, another call goes on from the batch that failed.
func (c *Contents) Visit(ctx context.Context, visit func([]Record, []Hint) error) error {
	errEnough := errors.New("enough")
	var records []Record
	var hints []Hint
	for len(c.buckets) > 0 {
		b := c.buckets[0]
		err := c.x.walk(ctx, b.name, b.read, func(blocks []Block) error {
			blocks = slices.DeleteFunc(blocks, func(block Block) bool { return block.Number >= b.bucket.Blocks() })
			if len(blocks) == 0 {
				return errEnough
			}
			records, hints = records[:0], hints[:0]
			for _, block := range blocks {
				hint := hintAt(b.name, block)
				for _, r := range block.Records {
					if (block.Number >= b.seen || r.DueAt <= c.released) && !b.holdings[r.Topic].Gone(block.Number, r) {
						records, hints = append(records, r), append(hints, hint)
					}
				}
			}
			if err := visit(records, hints); err != nil {
				return err
			}
			last := stopAfter(blocks[len(blocks)-1])
			b.read = last.Position
			c.mark.reach(b.name, last)
			if b.read.Blocks >= b.bucket.Blocks() {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return err
		}
		c.unpin(1)
	}
	return nil
}

// Close lets the buckets that are left be deleted.
func (c *Contents) Close() { c.unpin(len(c.buckets)) }

func (c *Contents) unpin(n int) {
	c.x.view(func(*State) {
		for _, b := range c.buckets[:n] {
			c.x.pinned[b.name]--
			if c.x.pinned[b.name] == 0 {
				delete(c.x.pinned, b.name)
			}
		}
	})
	c.buckets = c.buckets[n:]
}
