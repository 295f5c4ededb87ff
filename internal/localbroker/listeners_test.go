package localbroker_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarry/internal/localbroker"
)

// requireLoopbackOnly checks the TCP listeners of every process that runs in
// b's directory. It reads /proc, so it checks nothing on macOS.
func requireLoopbackOnly(t *testing.T, b *localbroker.Broker, want int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		return
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(b.LogPath()))
	require.NoError(t, err)
	open := map[string]bool{}
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if cwd, _ := os.Readlink(process + "/cwd"); cwd != dir {
			continue
		}
		descriptors, _ := filepath.Glob(process + "/fd/*")
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(descriptor)
			open[target] = true
		}
	}

	const (
		local, state, inode = 1, 3, 9 // columns
		listen, loopback    = "0A", "0100007F:"
	)
	var listeners []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table) // the second is missing without IPv6
		for line := range strings.Lines(string(text)) {
			if row := strings.Fields(line); row[state] == listen && open["socket:["+row[inode]+"]"] {
				require.Contains(t, row[local], loopback)
				listeners = append(listeners, row[local])
			}
		}
	}
	require.Len(t, listeners, want)
}
