package trial

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"tarry/internal/loop"
)

// SmallestPayload has room for a message's number.
const SmallestPayload = 8

const (
	paceEvery  = 10 * time.Millisecond
	mostAtOnce = 2000
)

// The spread of a Workload's near messages.
const (
	NearFrom = 2 * time.Second
	NearTo   = 12 * time.Second
)

// Workload is a run of messages. The same seed gives the same delays and payloads.
type Workload struct {
	Seed  uint64
	Count int
	// Rate is in messages a second; 0 is as fast as they are taken.
	Rate int
	// Delays are spread evenly between these.
	MinDelay, MaxDelay time.Duration
	// From, if set, is when those delays start, in place of each message's sending.
	From time.Time
	// Near is the share that is due in NearFrom to NearTo instead, and Undelayed
	// the share that has no delay.
	Near, Undelayed float64
	// Until, if set, ends it early. It is asked after each batch.
	Until func() bool
}

// Message is one message to send. Its DueAt is zero if it has no delay.
type Message struct {
	Number  int
	DueAt   time.Time
	Payload []byte
}

// Play issues the messages from a checker, and hands them to send in batches,
// on time. A send that falls behind is given bigger batches until it has caught up.
func (w Workload) Play(ctx context.Context, c *Checker, send func([]Message) error) error {
	random, startedAt := rand.New(rand.NewPCG(w.Seed, uint64(w.Count))), time.Now()
	for sent := 0; sent < w.Count; {
		n := min(w.Count-sent, mostAtOnce)
		if w.Rate > 0 {
			if owed := 1 + int(time.Since(startedAt).Seconds()*float64(w.Rate)) - sent; owed < n {
				n = max(0, owed)
			}
		}
		if n > 0 {
			now, dueAt := c.now(), make([]time.Time, n)
			for i := range dueAt {
				dueAt[i] = w.dueAt(random, now)
			}
			if err := send(c.issue(now, dueAt)); err != nil {
				return err
			}
			sent += n
		}
		if w.Until != nil && w.Until() {
			return nil
		}
		var pause time.Duration
		if w.Rate > 0 && n < mostAtOnce && sent < w.Count {
			pause = paceEvery
		}
		if err := loop.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func (w Workload) dueAt(random *rand.Rand, now time.Time) time.Time {
	between := func(a, b time.Duration) time.Duration { return a + time.Duration(random.Int64N(int64(b-a)+1)) }
	switch kind := random.Float64(); {
	case kind < w.Undelayed:
		return time.Time{}
	case kind < w.Undelayed+w.Near:
		return now.Add(between(NearFrom, NearTo))
	case !w.From.IsZero():
		now = w.From
	}
	return now.Add(between(w.MinDelay, w.MaxDelay))
}

// fill writes a message's number, then noise that follows from it and does not compress.
func fill(payload []byte, number int) {
	var noise rand.PCG
	noise.Seed(uint64(number), 0)
	var word [8]byte
	for next := uint64(number); len(payload) > 0; next = noise.Uint64() {
		binary.BigEndian.PutUint64(word[:], next)
		payload = payload[copy(payload, word[:]):]
	}
}
