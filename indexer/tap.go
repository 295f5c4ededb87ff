package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"tarry/internal/admit"
	"tarry/internal/cluster"
	"tarry/internal/copies"
	"tarry/internal/retry"
	"tarry/internal/tally"
	"tarry/internal/wire"
	"tarry/topics"
)

const (
	tapWindow = 10_000
	// linger is how long a tap gathers messages. Filing and claiming cost the
	// same for one message as for thousands.
	linger = 200 * time.Millisecond
	// tidyAfter is how long a tap is quiet before it finishes what it put off.
	tidyAfter = time.Second
	// claimMargin is how long before its due time an original must be committed,
	// so that the claim comes before the broker delivers it.
	claimMargin = 3 * time.Second
)

// tap reads one business partition.
type tap struct {
	*Indexer
	topic string
	// fromStart makes a new tap begin at the partition's start, not its end.
	fromStart bool

	// Of the current attachment.
	consumer    cluster.Consumer
	row         topics.Tap
	read, acked wire.ID
}

func (t *tap) run(ctx context.Context) {
	_ = retry.Do(ctx, t.Log.With(zap.String("topic", t.topic)), "the tap failed", func() error {
		err := t.follow(ctx)
		if errors.Is(err, wire.ErrNotFound) {
			t.fromStart = true
		}
		t.Tally.Update(t.topic, func(c *tally.Topic) {
			if c.Tapped, c.TapError = false, err; ctx.Err() != nil {
				c.TapError = nil
			}
		})
		return err
	})
}

// follow attaches and reads until something fails. It starts from the journal
// alone, so an error costs no more than a crash would.
func (t *tap) follow(ctx context.Context) (err error) {
	var known bool
	t.Index.View(func(s *topics.State) { t.row, known = s.Taps.Get(t.topic) })
	t.consumer, err = t.Cluster.Subscribe(ctx, wire.Subscription{
		Topic: t.topic, Name: admit.TapName, Consumer: admit.TapName, Window: tapWindow, Lane: "tap",
		FromEarliest: known || t.fromStart, // a tap that someone deleted goes on from the journal's position
	})
	if err != nil {
		return err
	}
	defer t.consumer.Close()
	if !known {
		if err := t.begin(ctx); err != nil {
			return err
		}
	}
	t.Watcher.Follow(t.topic)
	t.Tally.Update(t.topic, func(c *tally.Topic) { c.Tapped, c.TapError = true, nil })
	if len(t.row.Unclaimed) > 0 {
		if err := t.Gate.Claim(ctx, t.topic, t.row.Unclaimed.Unpack()); err != nil {
			return err
		}
	}
	t.read, t.acked = wire.Earliest, wire.Earliest
	for err == nil {
		err = t.pass(ctx)
	}
	return err
}

// begin records where a new tap starts.
func (t *tap) begin(ctx context.Context) error {
	cursors, err := t.Cluster.Cursors(ctx, t.topic)
	if err != nil {
		return err
	}
	cursor, ok := cursors[admit.TapName]
	if !ok {
		return fmt.Errorf("subscription %s has gone", admit.TapName)
	}
	t.row = topics.Tap{Start: cursor.Acked, Filed: cursor.Acked}
	return t.Index.Commit(t.save)
}

func (t *tap) save(s *topics.State) { s.Taps.Set(t.topic, t.row) }

// pass handles one batch of messages, or tidies up if none comes.
func (t *tap) pass(ctx context.Context) error {
	wait := ctx
	if t.read != t.acked || t.row.Unclaimed != nil {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, tidyAfter)
		defer cancel()
	}
	messages, err := t.consumer.Receive(wait, linger)
	switch {
	case err == nil:
		err = t.take(ctx, messages)
	case ctx.Err() != nil || wait.Err() == nil:
	case t.row.Unclaimed != nil:
		t.row.Unclaimed = nil
		err = t.Index.Commit(t.save)
	default:
		err = nil
	}
	if err != nil {
		return err
	}
	return t.advance()
}

// take files and claims what it can of messages, and leaves the rest to the broker.
func (t *tap) take(ctx context.Context, messages []wire.Message) error {
	now, left := t.Cluster.Now(), map[string]int64{}
	var records []topics.Record
	for _, m := range messages {
		if !m.ID.After(t.row.Filed) { // the broker's cursor was behind the journal
			continue
		}
		if reason := leave(m, now, t.Index.Wheel().Lead()); reason != "" {
			left[reason]++
			continue
		}
		if records == nil {
			records = make([]topics.Record, 0, len(messages))
		}
		records = append(records, topics.Record{
			Topic: t.topic, Key: topics.Key{DueAt: m.DeliverAt, ID: m.ID}, Metadata: m.Metadata, Payload: m.Payload,
		})
	}
	last := messages[len(messages)-1].ID
	if candidates := len(records); candidates > 0 {
		verdict, maxSize, err := t.Gate.Admit(ctx, t.topic)
		if err != nil {
			return err
		}
		reason := leftTooBig
		if !verdict.Served() {
			records, reason = nil, leftDeclined
		}
		records = slices.DeleteFunc(records, func(r topics.Record) bool {
			return len(r.Metadata)+len(r.Payload)+copies.Growth > maxSize || !t.Index.Fits(r)
		})
		if len(records) < candidates {
			left[reason] = int64(candidates - len(records))
		}
	}
	if len(records) > 0 {
		if err := t.file(ctx, records, last); err != nil {
			return err
		}
	}
	t.read = last
	t.Tally.Update(t.topic, func(c *tally.Topic) {
		for reason, n := range left {
			c.Left[reason] += n
		}
	})
	return nil
}

// file keeps to this order: file and commit, then claim. A crash before the
// commit leaves the originals with the broker. After it, the journal names them
// as unclaimed, and the next attachment claims them.
func (t *tap) file(ctx context.Context, records []topics.Record, through wire.ID) error {
	ids, first := make([]wire.ID, len(records)), records[0].DueAt
	for i, r := range records {
		ids[i], first = r.ID, min(first, r.DueAt)
	}
	t.row.Filed, t.row.Unclaimed = through, topics.PackIDs(ids)
	err := t.Index.File(topics.Filing{Records: records, NotAfter: time.UnixMilli(first).Add(-claimMargin), With: t.save})
	if err != nil {
		return err
	}
	t.Tally.Update(t.topic, func(c *tally.Topic) { c.Filed += int64(len(records)) })
	return t.Gate.Claim(ctx, t.topic, ids)
}

// advance acknowledges what has been read, but never a copy of an open burst:
// after a crash those are the only record of which were written.
func (t *tap) advance() error {
	through := t.read
	err := t.Index.Settle(func(s *topics.State) {
		if burst, open := s.Bursts.Get(t.topic); open {
			if after, writes := burst.After[t.topic]; writes && through.After(after) {
				through = after
			}
		}
	})
	if err != nil || !through.After(t.acked) {
		return err
	}
	t.acked = through
	return t.consumer.AckThrough(through)
}
