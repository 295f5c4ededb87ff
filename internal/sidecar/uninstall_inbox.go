package sidecar

import (
	"context"
	"time"

	"tarry/internal/control"
	"tarry/internal/loop"
)

// inboxTimeout bounds one try at an inbox, since its shard may be lost meanwhile.
const inboxTimeout = 15 * time.Second

// eachInbox does something to every shard that has an inbox, once this instance owns it.
func (s *Sidecar) eachInbox(ctx context.Context, do func(context.Context, *shard) error) error {
	for n := range s.layout.Shards {
		err := loop.Retry(ctx, s.log, "an inbox is not filed yet", func() error {
			if _, _, err := survey(ctx, s); err != nil {
				return err
			}
			sh := s.shard(n)
			if sh == nil {
				return control.ErrNotOwner
			}
			soon, cancel := context.WithTimeout(ctx, inboxTimeout)
			defer cancel()
			return do(soon, sh)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkDrains fails if handing the messages of some partitions back would end schedules or,
// unless it is forced, bring any early.
func (s *Sidecar) checkDrains(ctx context.Context, partitions []string, force bool) error {
	for _, name := range partitions {
		_, err := on(owned{s}, name, func(c *control.Shard) (none struct{}, _ error) { return none, c.CheckDrain(ctx, name, force) })
		if err != nil {
			return err
		}
	}
	return nil
}
