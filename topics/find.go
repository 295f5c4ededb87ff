package topics

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"tarry/internal/wire"
	"tarry/wheel"
)

// ErrNoRecord means that no bucket has a record that was looked for.
var ErrNoRecord = errors.New("the record is in no bucket")

// Hint is where a record was once filed: in the bucket whose name has a
// checksum, soon after a position. It holds until that bucket cascades.
type Hint struct {
	Bucket uint32
	After  Position
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func nameSum(bucket string) uint32 { return crc32.Checksum([]byte(bucket), castagnoli) }

func hintAt(bucket string, b Block) Hint {
	return Hint{nameSum(bucket), Position{b.Number, wire.ID{Ledger: b.At.Ledger, Entry: b.At.Entry - 1}}}
}

// hints returns the hint for each record of a round that was placed at a time.
func (x *Index) hints(shares map[string]*share, placedAt time.Time) func(Record) Hint {
	bySpan := map[wheel.Bucket]Hint{}
	for name, sh := range shares {
		bySpan[sh.bucket.Span] = hintAt(name, sh.blocks[0])
	}
	return func(r Record) Hint { return bySpan[x.Wheel().Place(r.Due(), placedAt)] }
}

// spot is a bucket that may have a record, after a position.
type spot struct {
	bucket string
	after  Position
	rank   int
}

// spots returns where a record may be, likeliest first.
func (x *Index) spots(partition string, k Key, hint Hint) (spots []spot) {
	x.view(func(s *State) {
		for name, h := range s.HoldingsOf(partition) {
			b, _ := s.Buckets.Get(name)
			switch {
			case h.DueFrom > k.DueAt || b.HeldFor == "" && !k.Due().Before(b.Span.EndAt()):
			case nameSum(name) != hint.Bucket:
				spots = append(spots, spot{name, b.Cascaded, b.Span.Level + 1})
			case b.Cascaded.Blocks <= hint.After.Blocks:
				spots = append(spots, spot{name, hint.After, len(x.Wheel().Levels()) + 1})
			default: // it has probably moved down
				spots = append(spots, spot{name, b.Cascaded, 0})
			}
		}
	})
	slices.SortFunc(spots, func(a, b spot) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.bucket, b.bucket)) })
	return spots
}

// BucketOf names a waiting record's bucket, without I/O. While that is being
// cascaded, the record may be one level off.
func (x *Index) BucketOf(partition string, k Key, hint Hint) string {
	if spots := x.spots(partition, k, hint); len(spots) > 0 {
		return spots[0].bucket
	}
	return ""
}

// Find reads a record. That takes one block if the hint holds, and else up to a
// whole bucket. It can miss a record that moves meanwhile, with ErrNoRecord.
func (x *Index) Find(ctx context.Context, partition string, k Key, hint Hint) (found Record, _ error) {
	errFound := errors.New("found")
	for _, s := range x.spots(partition, k, hint) {
		err := x.walk(ctx, s.bucket, s.after, func(blocks []Block) error {
			for _, b := range blocks {
				if i := slices.IndexFunc(b.Records, func(r Record) bool { return r.Key == k && r.Topic == partition && !r.Tombstone }); i >= 0 {
					found = b.Records[i]
					return errFound
				}
			}
			return nil
		})
		if errors.Is(err, errFound) {
			return found, nil
		} else if err != nil {
			return Record{}, err
		}
	}
	return Record{}, ErrNoRecord
}

// walk shows visit a bucket's blocks after a position. What is damaged is
// reported by the Reader and passed over.
func (x *Index) walk(ctx context.Context, bucket string, after Position, visit func([]Block) error) error {
	reader := x.Read(bucket, after)
	defer reader.Close()
	for {
		blocks, err := reader.Next(ctx)
		if errors.Is(err, ErrDamaged) {
			return nil
		} else if err != nil || len(blocks) == 0 {
			return err
		}
		if err := visit(blocks); err != nil {
			return err
		}
	}
}
