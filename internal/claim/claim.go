// Package claim takes originals out of the broker's hands, by acknowledging
// them on business subscriptions through a consumer that has no permits.
//
// The consumer is never sent a message, and stays attached only for the
// acknowledgement. Attaching would create a missing subscription and make an
// idle one Shared, so callers must name only those just seen to exist and known
// to be Shared. Claiming twice is harmless.
package claim

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"tarry/internal/cluster"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// Consumer is the name under which claims attach.
const Consumer = "tarry-claim"

const atOnce = 8

// ErrRefused means that a subscription will not take claims, now or on a retry:
// it has changed type, is full, or is closed to tarry's role.
var ErrRefused = errors.New("claims are refused")

// Claim acknowledges ids on each subscription. With no ids it only tries whether
// it could. It fails with ErrRefused only if all that could be claimed has been.
func Claim(ctx context.Context, c cluster.Cluster, topic string, subscriptions []string, ids []wire.ID) error {
	var g errgroup.Group
	g.SetLimit(atOnce)
	refusals := make([]error, len(subscriptions))
	for i, name := range subscriptions {
		g.Go(func() error {
			consumer, err := c.Subscribe(ctx, wire.Subscription{
				Topic: topic, Name: name, Consumer: Consumer, Type: pb.Subscribe_Shared, Lane: "claim",
			})
			if errors.Is(err, wire.ErrBusy) || errors.Is(err, wire.ErrDenied) || errors.Is(err, wire.ErrRefused) {
				refusals[i] = fmt.Errorf("%w on subscription %q: %w", ErrRefused, name, err)
				return nil
			} else if err != nil {
				return err
			}
			defer consumer.Close()
			if err := consumer.Ack(ctx, ids); err != nil {
				return fmt.Errorf("claim on subscription %q of %s: %w", name, topic, err)
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return errors.Join(refusals...)
}
