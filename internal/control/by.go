package control

import (
	"context"

	"tarry/internal/message"
)

type byKey struct{}

// By returns a context whose changes the history gives to someone.
func By(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, byKey{}, name)
}

// change returns the note of a tombstone that is made now.
func (s *Shard) change(ctx context.Context) message.Change {
	by, _ := ctx.Value(byKey{}).(string)
	return message.Change{At: s.Cluster.Now().UnixMilli(), By: by}
}
