package brokertest

import (
	"os"
	"testing"
)

// Slow skips a test unless TARRY_TEST_SLOW is set, as it is in CI.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("TARRY_TEST_SLOW") == "" {
		t.Skip("slow: set TARRY_TEST_SLOW=1 to run it")
	}
}
