package deploy

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"tarry/internal/brokertest"
)

func TestTheReleaseArchiveRunsOutsideTheCheckout(t *testing.T) {
	brokertest.Slow(t)
	dist := t.TempDir()
	t.Setenv("DIST", dist)
	run := func(dir, program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	read := func(path ...string) string {
		content, err := os.ReadFile(filepath.Join(dist, filepath.Join(path...)))
		require.NoError(t, err)
		return string(content)
	}
	run(".", "./release.sh", "1.2.3-test", runtime.GOOS+"/"+runtime.GOARCH)

	name := "tarry-1.2.3-test-" + runtime.GOOS + "-" + runtime.GOARCH
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(name+".tar.gz"))), name), read("SHA256SUMS"))
	run(dist, "tar", "-xzf", name+".tar.gz")
	binary := filepath.Join(dist, name, "tarry")
	require.Equal(t, "tarry v1.2.3-test\n", run(dist, binary, "version"))
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	require.Contains(t, info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})

	require.Contains(t, run(dist, "bash", "-c", "source "+name+"/completions/tarry.bash && complete -p tarry"), "__start_tarry")
	require.Contains(t, read(name, "completions", "_tarry"), "#compdef tarry")
	require.Contains(t, read(name, "THIRD-PARTY-NOTICES"), "pulsar-client-go: NOTICE")
	require.Equal(t, run(".", "cat", "tarry.yaml"), read(name, "deploy", "tarry.yaml"))
}
