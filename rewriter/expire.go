package rewriter

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"tarry/internal/batch"
	"tarry/internal/expiry"
	"tarry/internal/names"
	"tarry/internal/store"
	"tarry/internal/tally"
	"tarry/internal/wire"
	"tarry/topics"
)

// rule returns the partition's rule. On a route, those of both ends count.
func (p *partition) rule() expiry.Rule {
	whole, _ := names.Split(p.topic)
	own, far := p.Expiry[whole], p.Expiry[p.plan.Route]
	if own.TTL == 0 || far.TTL > 0 && far.TTL < own.TTL {
		own.TTL = far.TTL
	}
	own.DeadLetter = cmp.Or(own.DeadLetter, p.plan.DeadLetter, far.DeadLetter)
	return own
}

// messagesOf returns an item's messages. One that cannot be split is one message.
func messagesOf(item store.Item) []batch.Message {
	messages, err := batch.Split(item.Metadata, item.Payload)
	if err != nil || len(messages) == 0 {
		return []batch.Message{{Index: -1, Metadata: item.Metadata, Payload: item.Payload}}
	}
	return messages
}

// expired reports whether every message of an item has expired.
func (p *partition) expired(item store.Item, rule expiry.Rule, now time.Time) bool {
	messages := []batch.Message{{Metadata: item.Metadata}}
	if item.Due().Before(now) { // else none has, and a batch need not be opened
		messages = messagesOf(item)
	}
	for _, m := range messages {
		at, malformed := rule.At(m.Metadata)
		if malformed != nil {
			p.Tally.Update(p.topic, func(c *tally.Topic) { c.Malformed++ })
			p.complaints.Do(func() {
				p.log.Warn("a message's expiration is malformed", zap.Stringer("id", item.ID), zap.Error(malformed))
			})
		}
		if at.IsZero() || now.Before(at) {
			return false
		}
	}
	return true
}

// bury writes the dead letters of the expired items. An item whose letter cannot
// be written is held, so that the dead-letter topic delays no live message.
func (p *partition) bury(ctx context.Context, items []store.Item, expired []int, fates []fate) error {
	topic := p.rule().DeadLetter
	var letters []wire.Outgoing
	var of []int
	for _, i := range expired {
		if fates[i].Fate = store.Expired; topic == "" {
			continue
		}
		for _, m := range messagesOf(items[i]) {
			origin := expiry.Origin{Reason: expiry.ReasonExpired, Topic: p.topic, ID: items[i].ID, Batch: max(m.Index, int(items[i].Item)-1)}
			letters, of = append(letters, wire.Outgoing{Metadata: expiry.Letter(m.Metadata, origin), Payload: m.Payload}), append(of, i)
		}
	}
	if len(letters) == 0 {
		return nil
	}
	// The commit proves ownership, as it does before copies.
	if err := p.Index.Commit(func(*topics.State) {}); err != nil {
		return err
	}
	refusals, err := p.Letters.WriteEach(ctx, topic, letters)
	for n, i := range of {
		if err != nil || refusals[n] != nil {
			fates[i].Fate = store.Waiting
		}
	}
	if err = errors.Join(err, cmp.Or(refusals...)); err != nil && ctx.Err() == nil {
		p.log.Warn("could not write dead letters; their messages are held, and will be tried again", zap.Error(err))
	}
	return ctx.Err()
}
