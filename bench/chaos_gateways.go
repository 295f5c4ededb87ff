package bench

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"tarry/internal/inbox"
	"tarry/internal/trial"
)

// failedSend is a batch that got no answer. Any of it may have been stored.
type failedSend struct {
	// via and partition are named as the targets of faults are.
	via, partition   string
	sentAt, failedAt time.Time
}

// brokenBy reports whether a fault struck the send's own way while it was unanswered.
func (s *failedSend) brokenBy(f fault) bool {
	// A gateway learns of a broken way to the inbox only after the fault.
	from := s.sentAt
	if triedAt := s.failedAt.Add(-inbox.OpenFor); triedAt.Before(from) && (f.Kind == faultBroker || f.Kind == faultUnloadIndex) {
		from = triedAt // the send may have joined a try to open the inbox, which then ran out
	}
	if !f.touches(from.Add(-slack), s.failedAt) {
		return false
	}
	switch f.Kind {
	case faultBroker, faultUnloadIndex:
		return true
	case faultUnload:
		return f.Target == s.partition
	case faultOutage:
		return s.via != loneGateway
	default:
		return f.Target == s.via
	}
}

// noteResend keeps the evidence that a batch is sent again.
func (r *rig) noteResend(batch []trial.Message, failed *failedSend) {
	for _, m := range batch {
		r.checker.Resending(m.Number)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range batch {
		r.failedSends[m.Number] = append(r.failedSends[m.Number], failed)
	}
	r.result.Figures[figResends.key] += float64(len(batch))
}

// sendToGateways gives each gateway a sender of its own and a share of the load,
// so that a fault meets one in use, and holds up no other.
func (s *storm) sendToGateways(ctx context.Context, w trial.Workload) error {
	s.enter("sending")
	s.set(figResends, 0)
	g, ctx := errgroup.WithContext(ctx)
	n, startedAt := len(s.instances), time.Now()
	for i, gateway := range s.instances {
		share := w
		share.Seed += uint64(i)
		share.Count = (w.Count + i) / n
		share.Rate = max(1, (w.Rate+i)/n)
		sender := &sender{rig: s.rig, to: s.partitions, via: s.gateways[i], resendTo: gateway.name}
		g.Go(func() error { return sender.play(ctx, share) })
	}
	err := g.Wait()
	s.set(figSendRate, float64(w.Count)/time.Since(startedAt).Seconds())
	return err
}

// countGatewayFaults counts faults of instances, each of which has a gateway.
func (s *storm) countGatewayFaults() {
	kinds := map[string]int{}
	for _, f := range s.faults {
		kinds[f.Kind]++
	}
	s.set(figGatewayKills, float64(kinds[faultKill]+kinds[faultWipe]+kinds[faultOutage]))
	s.set(figGatewayFreezes, float64(kinds[faultFreeze]))
	s.set(figGatewayCuts, float64(kinds[faultCut]+kinds[faultStall]))
}
