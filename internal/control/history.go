package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"tarry/internal/partition"
	"tarry/internal/store"
	"tarry/internal/wire"
)

// Event is one thing that happened to a message. Fields that are not known are zero.
type Event struct {
	What string    `json:"what"`
	At   time.Time `json:"at,omitzero"`
	// By is a producer's name, a token's, or the ID of the message that replaced it.
	By string `json:"by,omitempty"`
	// DueAt is the due time that it was sent with, or moved to.
	DueAt time.Time `json:"due,omitzero"`
}

var events = map[store.Status]string{
	store.Left: "left_to_broker", store.Cancelled: "cancelled", store.Superseded: "moved", store.Replaced: "replaced",
	store.Rewritten: "written", store.Expired: "expired", store.Skipped: "skipped",
}

// TimeOf returns the time of some Unix milliseconds. 0 is the zero time.
func TimeOf(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// trace is describe, with the message's history.
func (s *Shard) trace(p *partition.Partition, last store.Entry) (Message, error) {
	m := s.describe(p, last)
	all, err := s.Lookups.Generations(p.Name, last.ID, last.Item)
	// What has happened since last was read is for the next answer.
	all = append(slices.DeleteFunc(all, func(e store.Entry) bool { return e.Generation >= last.Generation }), last)
	head, _ := wire.Inspect(last.Metadata)
	sent := Event{What: "sent", At: TimeOf(head.PublishTime), By: string(head.Producer)}
	if all[0].Generation == 0 {
		sent.DueAt = TimeOf(all[0].DueAt)
	}
	m.History = []Event{sent}
	for i, e := range all {
		if e.Status == store.Waiting {
			continue
		}
		event := Event{What: events[e.Status], At: TimeOf(e.OverAt)}
		if e.Status == store.Cancelled || e.Status == store.Superseded || e.Status == store.Replaced {
			event.At, event.By = TimeOf(e.Change.At), e.Change.By
		}
		if i+1 < len(all) && all[i+1].Generation == e.Generation+1 {
			event.DueAt = TimeOf(all[i+1].DeliverAt())
		}
		m.History = append(m.History, event)
	}
	return m, err
}

// GetKey implements Partitions.
func (s *Shard) GetKey(ctx context.Context, name, key string, limit int) ([]Message, error) {
	return call(ctx, s, name, func(ctx context.Context, p *partition.Partition) (found []Message, _ error) {
		if err := s.current(ctx, p, everything); err != nil {
			return nil, err
		}
		if err := soon(ctx, s.recalled); err != nil {
			return nil, err
		}
		all, err := s.Lookups.LatestWithKey(p.Name, key, limit)
		if err != nil {
			return nil, err
		}
		all = slices.DeleteFunc(all, isParked)
		slices.SortFunc(all, func(a, b store.Entry) int {
			return cmp.Or(cmp.Compare(b.Sending().PublishTime, a.Sending().PublishTime), b.ID.Compare(a.ID), cmp.Compare(b.Item, a.Item))
		})
		size := 0
		for _, e := range all[:min(len(all), limit)] {
			m, err := s.trace(p, e)
			if err != nil {
				return nil, err
			}
			found, size = append(found, m), size+len(e.Metadata)
			if size > PageBytes {
				break
			}
		}
		return found, nil
	})
}
