package inbox

import (
	"context"
	"fmt"

	"tarry/internal/cluster"
	"tarry/internal/loop"
	"tarry/internal/wire"
)

// IDs makes up those of the messages that a shard's owner files by itself. It writes
// a block with no sends to the inbox, and gives out that block's. It is safe for concurrent use.
type IDs struct {
	// Inbox is the shard's, which must have one.
	Inbox *cluster.Log

	lock  loop.Lock // held by whoever uses the rest
	block wire.ID
	left  int
}

// Latest returns an ID that comes after those of all sends that have been answered.
func (m *IDs) Latest(ctx context.Context) (wire.ID, error) {
	block, err := m.Inbox.Append(ctx, encodeBlock(nil))
	if err != nil {
		return block, fmt.Errorf("make up an ID: %w", err)
	}
	return wire.MakeUp(block, 0), nil
}

// Any returns an ID that has not been used. One write serves many.
func (m *IDs) Any(ctx context.Context) (wire.ID, error) {
	unlock, err := m.lock.Lock(ctx)
	if err != nil {
		return wire.ID{}, err
	}
	defer unlock()
	if m.left == 0 {
		first, err := m.Latest(ctx)
		if err != nil {
			return first, err
		}
		m.block, m.left = first.Block(), wire.MostPlaces
	}
	m.left--
	return wire.MakeUp(m.block, wire.MostPlaces-1-m.left), nil
}
