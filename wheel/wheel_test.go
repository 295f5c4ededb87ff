package wheel_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/wheel"
)

const (
	day  = 24 * time.Hour
	lead = 10 * time.Second
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

type record struct {
	name  string
	dueAt time.Time
}

// driver does with a wheel what the indexer and the rewriter do.
type driver struct {
	t       *testing.T
	wheel   wheel.Wheel
	now     time.Time
	buckets map[wheel.Bucket][]record
}

func newDriver(t *testing.T, levels ...time.Duration) *driver {
	w, err := wheel.New(levels, lead)
	require.NoError(t, err)
	return &driver{t, w, start, map[wheel.Bucket][]record{}}
}

func (d *driver) add(r record) wheel.Bucket {
	b := d.wheel.Place(r.dueAt, d.now)
	holds := !r.dueAt.Before(b.StartAt) && r.dueAt.Before(b.EndAt())
	if overdue := r.dueAt.Before(d.now.Add(lead)); d.wheel.Closed(b, d.now) || !holds && !overdue {
		d.t.Fatalf("at %v, a record due at %v is placed in %v", d.now, r.dueAt, b)
	}
	d.buckets[b] = append(d.buckets[b], r)
	return b
}

// advance moves to a time, cascades what is ripe, and returns what is rewritten.
func (d *driver) advance(to time.Time) (rewritten []string) {
	d.now = to
	for _, b := range slices.Collect(maps.Keys(d.buckets)) {
		if b.Level > 0 && d.wheel.Ripe(b, to) {
			for _, r := range d.buckets[b] {
				if next := d.add(r); next.Level >= b.Level {
					d.t.Fatalf("at %v, %v cascades to %v", to, b, next)
				}
			}
			delete(d.buckets, b)
		}
	}
	for b, records := range d.buckets {
		if !d.wheel.Ripe(b, to) {
			continue
		}
		d.buckets[b] = slices.DeleteFunc(records, func(r record) bool {
			goes := !r.dueAt.After(to.Add(lead))
			if goes {
				rewritten = append(rewritten, r.name)
			}
			return goes
		})
		if len(d.buckets[b]) == 0 {
			delete(d.buckets, b)
		}
	}
	slices.Sort(rewritten)
	return rewritten
}

func TestTheWheelAgreesWithASortedSliceOverMonths(t *testing.T) {
	layouts := [][]time.Duration{
		{time.Minute, time.Hour, day, 30 * day}, {2 * time.Second, 8 * time.Second, 32 * time.Second}, {time.Hour}, {7 * time.Second, 7 * day},
	}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			random, d := rand.New(rand.NewPCG(seed, 0)), newDriver(t, layouts[seed%4]...)
			// Spans of every order of magnitude, up to 2^bits ms.
			span := func(bits int) time.Duration {
				return time.Duration(random.Int64N(2<<random.IntN(bits))) * time.Millisecond
			}
			var twin []record
			for step := 0; step < 1500 || len(twin) > 0; step++ {
				if step < 1500 {
					r := record{fmt.Sprint(step), d.now.Add(span(35) - span(18))}
					d.add(r)
					twin = append(twin, r)
					slices.SortFunc(twin, func(a, b record) int { return a.dueAt.Compare(b.dueAt) })
				}
				to := d.now.Add(span(29))
				// Often it stops at the very millisecond that a record goes, or the one before.
				if edge := twin[0].dueAt.Add(-lead - time.Duration(random.IntN(2))*time.Millisecond); edge.After(d.now) && (step%2 == 0 || step >= 1500) {
					to = edge
				}
				var want []string
				for len(twin) > 0 && !twin[0].dueAt.After(to.Add(lead)) {
					want, twin = append(want, twin[0].name), twin[1:]
				}
				slices.Sort(want)
				require.Equal(t, want, d.advance(to), "at %v", to)
			}
			require.Empty(t, d.buckets)
			require.Greater(t, d.now.Sub(start), 90*day)
		})
	}
}

func TestACoarseBucketIsEmptyBeforeTheLevelBelowIsRipe(t *testing.T) {
	d := newDriver(t, time.Minute, time.Hour, day, 30*day)
	for b := d.wheel.Place(start.Add(400*day), start); b.Level > 0; {
		ripeAt := d.wheel.RipeAt(b)
		below := d.wheel.Place(b.StartAt, ripeAt)
		require.Equal(t, b.Level-1, below.Level)
		require.WithinRange(t, d.wheel.CascadeBy(b), ripeAt.Add(1), d.wheel.RipeAt(below).Add(-1))
		b = below
	}
}

// A script's lines are "add NAME DELAY => BUCKET" and "advance SPAN => NAMES".
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		d := newDriver(t, time.Minute, time.Hour, day, 30*day)
		for n, line := range strings.Split(string(text), "\n") {
			command, want, isStep := strings.Cut(line, "=>")
			if !isStep {
				continue
			}
			words := strings.Fields(command)
			span, err := time.ParseDuration(words[len(words)-1])
			require.NoError(t, err)
			var got string
			if words[0] == "add" {
				got = d.add(record{words[1], d.now.Add(span)}).String()
			} else {
				got = strings.Join(d.advance(d.now.Add(span)), " ")
			}
			require.Equal(t, strings.TrimSpace(want), got, "%s:%d", file, n+1)
		}
	}
}

func TestNewNamesEveryLevelThatIsWrong(t *testing.T) {
	_, err := wheel.New([]time.Duration{time.Minute, 90 * time.Second, time.Minute, 1500 * time.Millisecond}, lead)
	require.EqualError(t, err, "1m30s is not a multiple of the level before it (1m)\n"+
		"1m is not wider than the level before it (1m30s)\n1.5s is not a whole number of seconds, at least 1s")
	_, err = wheel.New(nil, lead)
	require.Error(t, err)
}
