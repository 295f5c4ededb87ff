package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/sidecar"
)

func TestHealthStatusVersionAndSIGTERM(t *testing.T) {
	e := newEnv(t, 0)
	e.shared("billing")
	p := e.spawn()
	require.Contains(t, e.subscriptions(), "tarry-tap", "ready means attached")
	p.awaitAnswer("/healthz", http.StatusOK)
	e.send(7, after(time.Hour))
	e.awaitWaiting(p, 7)

	out, code := command(t, "status", "--http", p.url)
	require.Zero(t, code, out)
	require.Regexp(t, e.topic+` +served +7 `, out)
	out, code = command(t, "status", "--json", "--http", p.url)
	require.Zero(t, code, out)
	var status sidecar.Status
	require.NoError(t, json.Unmarshal([]byte(out), &status))
	require.EqualValues(t, 7, status.Waiting)
	out, code = command(t, "version")
	require.Zero(t, code, out)
	require.Equal(t, "tarry "+status.Version+"\n", out)

	p.terminate()
	e.awaitWaiting(e.spawn(), 7)
}

func TestAnUnreachableBrokerIsRetried(t *testing.T) {
	e := newEnv(t, 0)
	network := e.network(e.broker.AdminURL())
	mend := network.cut()
	p := e.launch(network.args...)
	p.awaitLog("cannot reach the cluster")
	p.awaitAnswer("/healthz", http.StatusOK)
	p.awaitAnswer("/readyz", http.StatusServiceUnavailable)
	mend()
	p.awaitAnswer("/readyz", http.StatusOK)
}

func TestBadConfigNamesEveryProblemAndChangesNothing(t *testing.T) {
	e := newEnv(t, 0)
	file := filepath.Join(t.TempDir(), "tarry.yaml")
	require.NoError(t, os.WriteFile(file, []byte("colour: blue\n"), 0o600))
	out, code := command(t, e.runArgs("--config", file, "--levels", "2s,5s", "--shared-subscription", "tarry-tap",
		"--topic", "non-persistent://public/default/a", "--topic", "topic://public/default/b")...)
	require.NotZero(t, code)
	for _, problem := range []string{"colour: unknown key", "5s is not a multiple", `"tarry-tap" is reserved`, `/a" is not a persistent`, `/b" is not a persistent`} {
		require.Contains(t, out, problem)
	}
	require.Empty(t, e.indexTopics())
	require.Empty(t, e.subscriptions())
}

func TestLevelsOrShardsThatContradictTheIndexAreRefused(t *testing.T) {
	e := newEnv(t, 0)
	e.start().Stop()
	admin := e.countAdmin()
	before := e.indexTopics()
	out, code := command(t, e.runArgs("--levels", "2s,16s", "--shards", "3", "--admin-url", admin.URL)...)
	require.NotZero(t, code)
	require.Contains(t, out, "levels: 2s,16s contradicts")
	require.Contains(t, out, "shards: 3 contradicts")
	require.Equal(t, before, e.indexTopics())
	require.Zero(t, admin.count("^(PUT|POST|DELETE) "))
}

func TestRow22ADataDirectoryThatTakesNoWritesIsAClearError(t *testing.T) {
	e := newEnv(t, 0)
	wantError := func(dir, out string, code int) {
		t.Helper()
		require.Equal(t, 1, code, out)
		require.Contains(t, out, "data directory "+dir)
		require.Less(t, strings.Count(out, "\n"), 5, out)
	}
	dir := filepath.Join(t.TempDir(), "data")
	if os.Getuid() == 0 { // whom permissions do not stop
		require.NoError(t, os.WriteFile(dir, nil, 0o400))
	} else {
		require.NoError(t, os.Mkdir(dir, 0o500))
	}
	out, code := command(t, e.runArgs("--data-dir", dir)...)
	wantError(dir, out, code)

	// A limit on the size of files stands in for a full disk.
	dir = t.TempDir()
	out, code = runToEnd(t, "sh", append([]string{"-c", `ulimit -f 64 && exec "$@"`, "sh", binary(t)}, e.runArgs("--data-dir", dir)...)...)
	wantError(dir, out, code)
	require.Empty(t, e.subscriptions())
}
