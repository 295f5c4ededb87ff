package indexer

import (
	"time"

	"tarry/internal/copies"
	"tarry/internal/wire"
)

const (
	// nearMargin is the time, beyond the lead, that filing and claiming may take.
	nearMargin = 5 * time.Second
	farLimit   = 3653 * 24 * time.Hour // ten years
)

// The reasons for leaving a message to the broker.
const (
	leftNotDelayed = "not_delayed"
	leftNear       = "near"
	leftFar        = "too_far"
	leftCopy       = "copy"
	leftChunk      = "chunk"
	leftTooBig     = "too_big"
	leftDamaged    = "damaged"
	leftDeclined   = "declined"
)

// leave returns why m is for the broker to deliver, or "" if it may be filed.
func leave(m wire.Message, now time.Time, lead time.Duration) string {
	switch {
	case m.Damaged:
		return leftDamaged
	case copies.IsCopy(m.Producer):
		return leftCopy
	case m.DeliverAt <= 0:
		return leftNotDelayed
	case m.Chunk:
		return leftChunk
	case m.DeliverAt <= now.UnixMilli()+(lead+nearMargin).Milliseconds():
		return leftNear
	case m.DeliverAt > now.UnixMilli()+farLimit.Milliseconds():
		return leftFar
	}
	return ""
}
