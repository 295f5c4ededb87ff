package rewriter

import (
	"time"

	"tarry/topics"
)

// mostCounted bounds the work of counting overdue records in the queue.
const mostCounted = 1000

// Overdue returns at least how many of a partition's messages are past their due
// time and not yet written, and by how much the oldest is. It reads no index topic.
func (r *Rewriter) Overdue(topic string) (count int64, oldest time.Duration) {
	now := r.Cluster.Now()
	first, queued := now.UnixMilli(), false
	loaded := r.loadedBlocks()
	r.Index.View(func(s *topics.State) {
		for name, h := range s.HoldingsOf(topic) {
			b, _ := s.Buckets.Get(name)
			if h.DueFrom >= now.UnixMilli() || h.Records <= h.Tombstones {
				continue
			}
			if !b.Span.EndAt().After(now) {
				count += h.Records - h.Tombstones
			}
			if loaded[name] > 0 {
				queued = true
			} else {
				first = min(first, h.DueFrom)
			}
		}
	})
	if queued {
		if key, found := r.Queue.First(topic, topics.Key{}); found && key.DueAt < now.UnixMilli() {
			first, count = min(first, key.DueAt), max(count, int64(r.Queue.Count(topic, now.UnixMilli()-1, mostCounted)))
		}
	}
	if first < now.UnixMilli() {
		return max(count, 1), now.Sub(time.UnixMilli(first))
	}
	return 0, 0
}
