package sidecar

import "tarry/internal/shard"

// Members returns the instances that are alive, this one included, oldest first.
func (s *Sidecar) Members() []shard.Member { return s.shards.Members() }
