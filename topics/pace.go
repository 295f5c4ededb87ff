package topics

import "time"

// slowestMove is the fewest records a second that a cascade or a load moves.
// Spreading out less than this would save nothing.
const slowestMove = 10_000

// Pace is how long a batch of a ripe bucket may take to cascade or load, when so many
// records remain, its own included. At full speed that would make copies late.
func (x *Index) Pace(name string, batch int, remaining int64) time.Duration {
	var left time.Duration
	x.view(func(s *State) {
		b, exists := s.Buckets.Get(name)
		switch {
		case !exists || b.HeldFor != "":
		case b.Loads(): // in half of the time before its first copy is written
			left = x.loadAt(s, name, b).Add(b.Span.Width / 4).Sub(x.cluster.Now())
		default:
			left = x.Wheel().CascadeBy(b.Span).Sub(x.cluster.Now())
		}
	})
	return spread(batch, remaining, left)
}

// spread is a batch's share of the time that is left.
func spread(batch int, remaining int64, left time.Duration) time.Duration {
	even := time.Duration(float64(left) * float64(batch) / float64(max(remaining, int64(batch), 1)))
	return max(0, min(even, time.Duration(batch)*time.Second/slowestMove))
}
