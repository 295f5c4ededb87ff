package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	// driverDir is the module, in a checkout, that has the peers' clients.
	driverDir  = "bench/peers"
	natsModule = "github.com/nats-io/nats-server/v2"
)

// checkPeer says what this machine lacks to run a peer.
func checkPeer(name string) error {
	_, err := findDriver()
	if _, missing := exec.LookPath("go"); missing != nil {
		err = errors.Join(err, errors.New("asynq and nats need Go on the PATH, to build their driver"))
	}
	if _, missing := exec.LookPath("redis-server"); missing != nil && name == asynq {
		err = errors.Join(err, errors.New("asynq needs redis-server on the PATH: install the package of that name, from Debian or conda-forge"))
	}
	return err
}

// findDriver looks in the checkout that holds the working directory, and then in
// the one that this program was built from.
func findDriver() (string, error) {
	working, _ := os.Getwd() // without which it has the other
	_, source, _, _ := runtime.Caller(0)
	for _, from := range []string{working, source} {
		for dir := from; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			module, _ := os.ReadFile(filepath.Join(dir, driverDir, "go.mod"))
			if strings.HasPrefix(string(module), "module tarry/"+driverDir+"\n") {
				return filepath.Join(dir, driverDir), nil
			}
		}
	}
	return "", errors.New("asynq and nats need the source of their driver, " + driverDir + ": run this in a checkout of tarry")
}

// buildTool builds a package of the driver's module into the user's cache, and
// returns the program. That takes a moment once it is up to date.
func buildTool(ctx context.Context, name, pkg string) (string, error) {
	dir, err := findDriver()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	program := filepath.Join(cache, "tarry", "peers", name)
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", program, pkg)
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return program, nil
}

// serverCommand returns the command of a peer's server. Each writes a message to
// its file before it answers, and leaves the sync for later.
func serverCommand(ctx context.Context, name, host, port, dir string) ([]string, error) {
	if name == asynq {
		return []string{"redis-server", "--bind", host, "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes", "--appendfsync", "no"}, nil
	}
	program, err := buildTool(ctx, "nats-server", natsModule)
	return []string{program, "--addr", host, "--port", port, "--jetstream", "--store_dir", dir}, err
}

// serverVersion is what a server says that it is, less the details of its build.
func serverVersion(ctx context.Context, program string) (string, error) {
	out, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", program, err)
	}
	version, _, _ := strings.Cut(strings.TrimSpace(string(out)), " sha=")
	return version, nil
}
