package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMaxLeadIsZeroOrFromTheLeadToAnHour(t *testing.T) {
	for typed, want := range map[string]time.Duration{"0": 0, "10s": 10 * time.Second, "1h": time.Hour} {
		require.Equal(t, want, parseArgs(t, "--topic", "a", "--max-lead", typed).MaxLead)
	}
	for typed, want := range map[string]string{"9s": "max-lead: 9s is less than the lead, 10s", "61m": "max-lead: "} {
		_, err := Parse("--topic", "a", "--max-lead", typed)
		require.ErrorContains(t, err, want)
	}
}
