package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASlowAnswerShowsALargeSkewButNoSmallOne(t *testing.T) {
	answer := func(c *clock, behind, took time.Duration) {
		now := time.Now()
		c.observe(now.Add(-behind).Truncate(time.Second), now.Add(-took), now)
	}
	c := new(clock)
	answer(c, 0, 8*time.Second)
	require.Zero(t, c.Skew())

	c = new(clock)
	answer(c, 5*time.Minute, 8*time.Second)
	require.InDelta(t, 300, c.Skew().Seconds(), 5)
	answer(c, 5*time.Minute, 0)
	answer(c, 5*time.Minute, 20*time.Second)
	require.InDelta(t, 300, c.Skew().Seconds(), 1, "a slow answer does not replace a quick one")
}
