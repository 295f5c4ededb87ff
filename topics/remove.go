package topics

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tarry/internal/cluster"
	"tarry/internal/wire"
	"tarry/wheel"
)

// Stored returns the layout of the index in a namespace, or wire.ErrNotFound.
func Stored(ctx context.Context, c cluster.Cluster, namespace string, lead time.Duration) (Layout, error) {
	l := Layout{Namespace: namespace}
	stored, err := l.stored(ctx, c)
	if err != nil {
		return Layout{}, err
	}
	var levels []time.Duration
	for text := range strings.SplitSeq(stored[propertyLevels], ",") {
		width, _ := time.ParseDuration(text) // wheel.New refuses 0
		levels = append(levels, width)
	}
	l.Wheel, err = wheel.New(levels, lead)
	if err == nil {
		l.Shards, err = strconv.Atoi(stored[propertyShards])
	}
	if err != nil {
		return Layout{}, fmt.Errorf("%w: the layout of the index in %s: %w", ErrDamaged, namespace, err)
	}
	return l, nil
}

// Remove deletes every topic of the index, and nothing else in its namespace.
// The first journal goes last, so that an interrupted call can be made again.
func (l Layout) Remove(ctx context.Context, c cluster.Cluster) error {
	all, err := c.Topics(ctx, l.Namespace)
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(topic string) bool { return !bucketName.MatchString(wire.LocalName(topic)) })
	cancels, _ := l.Cancels(0)
	notices, _ := l.Notices(0)
	all = append(all, notices, l.Seeks(), cancels, l.Members())
	for shard := l.Shards - 1; shard >= 0; shard-- {
		history, _ := l.History(shard)
		bans, _ := l.Bans(shard)
		all = append(all, history, bans, l.Inbox(shard), l.journal(shard))
	}
	for _, topic := range all {
		if err := c.DeleteTopic(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}
