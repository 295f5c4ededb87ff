package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"tarry/wheel"
)

const (
	// roundRecords is where a round stops taking in more filings. It keeps the
	// round's journal entry far below a broker's message size.
	roundRecords = 20_000
	// parallelWrites is how many buckets are written, or created, at once.
	parallelWrites = 16
	// manyBuckets is more than the default levels ever need, with due times up to ten years off.
	manyBuckets = 300
)

// Filing is records to file, and what to commit with them.
type Filing struct {
	Records []Record
	// Hold puts the records in their partition's held bucket, not in the wheel.
	Hold bool
	// Next goes in the wheel, beside records that are held.
	Next []Record
	// NotAfter, if set, makes the filing fail rather than commit later than that.
	NotAfter time.Time
	// With changes the state in the same commit.
	With func(*State)
}

func (f Filing) apply(s *State) {
	if f.With != nil {
		f.With(s)
	}
}

type filing struct {
	Filing
	result chan error
	hint   func(Record) Hint
}

// file stores f's records in their buckets and commits them. After an error
// either nothing is filed, or the Index is dead. hint says where each record
// that was filed in the wheel went.
func (x *Index) file(f Filing) (hint func(Record) Hint, err error) {
	if len(f.Records) == 0 {
		f.Records, f.Next, f.Hold = f.Next, nil, false
	}
	if len(f.Records) == 0 {
		return nil, x.commit(f.apply)
	}
	queued := &filing{Filing: f, result: make(chan error, 1)}
	select {
	case x.filings <- queued:
		err = <-queued.result
		return queued.hint, err
	case <-x.life.Done():
		return nil, context.Cause(x.life)
	}
}

// fileLoop files in rounds, each of all that waits. It alone moves the wheel's
// time, and only between rounds, so a closed bucket has no write in flight.
func (x *Index) fileLoop(ctx context.Context) error {
	defer x.closeWriters(func(string, *writer) bool { return true })
	if err := x.newEpoch(); err != nil {
		return err
	}
	tick := time.NewTicker(x.tick())
	defer tick.Stop()
	for {
		x.view(x.turn)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			x.closeWriters(x.unneeded)
		case first := <-x.filings:
			round := x.gather(first)
			err := x.fileRound(ctx, round)
			for _, f := range round {
				f.result <- err
			}
			if err != nil {
				// The round may have left blocks whose numbers will be used again.
				if err := x.newEpoch(); err != nil {
					return err
				}
			}
		}
	}
}

func (x *Index) turn(s *State) { s.clock = max(s.clock, x.cluster.Now().UnixMilli()) }

func (x *Index) newEpoch() error {
	return x.commit(func(s *State) { s.epoch++ })
}

func (x *Index) gather(first *filing) []*filing {
	round := []*filing{first}
	for records := len(first.Records); records < roundRecords; {
		select {
		case f := <-x.filings:
			round, records = append(round, f), records+len(f.Records)
		default:
			return round
		}
	}
	return round
}

// share is the part of a round that goes to one bucket.
type share struct {
	name    string
	bucket  Bucket
	isNew   bool
	records []Record
	blocks  []Block
	writer  *writer
}

// fileRound keeps to this order: name new buckets in the journal, so that none
// is taken for an orphan; write the blocks; commit. A crash before the commit
// leaves only blocks that do not count.
func (x *Index) fileRound(ctx context.Context, round []*filing) error {
	var shares map[string]*share
	var stamp Block
	x.view(func(s *State) {
		s.clock++ // so that no two rounds have the same time
		x.turn(s)
		shares, stamp = x.place(s, round), Block{Epoch: s.epoch, FiledAt: s.clock}
	})
	if err := x.nameNew(shares); err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for name, sh := range shares {
		if x.writers[name] == nil {
			x.writers[name] = new(writer)
		}
		sh.writer = x.writers[name]
		writes.Go(func() error { return x.writeShare(ctx, sh, stamp) })
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	hint := x.hints(shares, time.UnixMilli(stamp.FiledAt))
	for _, f := range round {
		f.hint = hint
		if !f.NotAfter.IsZero() && x.cluster.Now().After(f.NotAfter) {
			return errors.New("filing took so long that a message is nearly due")
		}
	}
	return x.commit(func(s *State) {
		for name, sh := range shares {
			s.Buckets.Update(name, func(b *Bucket) { *b = b.extended(stamp.Epoch, len(sh.blocks)) })
			s.count(name, sh.records, 1)
			setRow(&s.written, name, stopAfter(sh.blocks[len(sh.blocks)-1]))
		}
		for _, f := range round {
			f.apply(s)
		}
	})
}

func (x *Index) place(s *State, round []*filing) map[string]*share {
	shares := map[string]*share{}
	shareOf := func(name string, fresh Bucket) *share {
		if shares[name] == nil {
			b, exists := s.Buckets.Get(name)
			if !exists {
				b = fresh
			}
			shares[name] = &share{name: name, bucket: b, isNew: !exists}
		}
		return shares[name]
	}
	w, now, bySpan := x.Wheel(), s.now(), map[wheel.Bucket]*share{}
	for i, f := range round {
		records := f.Records
		if f.Hold {
			partition := f.Records[0].Topic
			name := s.HeldBucket(partition)
			if name == "" {
				name = fmt.Sprintf("%sheld-%d-%d", bucketPrefix(x.shard), s.clock, i)
			}
			sh := shareOf(name, Bucket{HeldFor: partition, Span: wheel.Bucket{StartAt: now.UTC().Truncate(time.Second)}})
			sh.records, records = append(sh.records, f.Records...), f.Next
		}
		homes, counts := make([]*share, len(records)), map[*share]int{}
		for n := range records {
			span := w.Place(records[n].Due(), now)
			sh := bySpan[span]
			if sh == nil {
				sh = shareOf(bucketPrefix(x.shard)+span.String(), Bucket{Span: span})
				bySpan[span] = sh
			}
			homes[n] = sh
			counts[sh]++
		}
		for sh, count := range counts {
			sh.records = slices.Grow(sh.records, count)
		}
		for n, sh := range homes {
			sh.records = append(sh.records, records[n])
		}
	}
	return shares
}

func (x *Index) nameNew(shares map[string]*share) error {
	fresh := map[string]Bucket{}
	for name, sh := range shares {
		if sh.isNew {
			fresh[name] = sh.bucket
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	return x.commit(func(s *State) {
		for name, b := range fresh {
			s.Buckets.Set(name, b)
		}
		if n := len(s.Buckets.rows); n > manyBuckets && n-len(fresh) <= manyBuckets {
			x.log.Warn("the shard has many index topics, and each costs the brokers memory: due times reach far beyond the widest level", zap.Int("buckets", n))
		}
	})
}
