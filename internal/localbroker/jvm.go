package localbroker

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	defaultHeapMiB   = 1024
	zooKeeperHeapMiB = 256
	readyTimeout     = 3 * time.Minute
	pollEvery        = 100 * time.Millisecond
)

//go:embed log4j2.properties
var logConfig []byte

// A jvm says how to run one of Pulsar's main classes in a data directory.
type jvm struct {
	name     string // of its files: NAME.conf and NAME.log
	settings map[string]string
	heapMiB  int
	quick    bool
	main     []string // the class and its arguments
	ready    func(context.Context) bool
}

func (b *Broker) brokerJVM() (jvm, error) {
	settings, err := b.settings()
	main := []string{"org.apache.pulsar.PulsarStandaloneStarter", "-c", "broker.conf",
		"--no-functions-worker", "--no-stream-storage", "--bookkeeper-dir", "bookkeeper"}
	switch {
	case b.joined:
		main = []string{"org.apache.pulsar.PulsarBrokerStarter", "-c", "broker.conf"}
	case b.zooKeeperPort != 0:
		main = append(main, "--metadata-url", b.metadataURL())
	default:
		main = append(main, "--metadata-dir", "metadata")
	}
	return jvm{
		name:     "broker",
		settings: settings,
		heapMiB:  cmp.Or(b.opts.HeapMiB, defaultHeapMiB),
		quick:    b.opts.Quick,
		main:     main,
		ready:    func(ctx context.Context) bool { return brokerReady(ctx, b.AdminURL(), settings) },
	}, err
}

// zooKeeperJVM is separate because the ZooKeeper built into Pulsar standalone
// listens on every interface.
func (b *Broker) zooKeeperJVM() jvm {
	return jvm{
		name:     "zookeeper",
		settings: b.zooKeeperSettings(),
		heapMiB:  zooKeeperHeapMiB,
		quick:    b.opts.Quick,
		main:     []string{"org.apache.zookeeper.server.ZooKeeperServerMain", "./zookeeper.conf"},
		ready:    func(ctx context.Context) bool { return listening(ctx, b.zooKeeperPort) },
	}
}

func (j jvm) flags() []string {
	flags := []string{
		fmt.Sprintf("-Xmx%dm", j.heapMiB),
		"-XX:+ExitOnOutOfMemoryError",
		"-Djava.net.preferIPv4Stack=true",
		"-Djava.io.tmpdir=tmp", // a killed JVM leaves its unpacked native libraries there
		"-Dlog4j2.configurationFile=log4j2.properties",
		"-Dio.netty.tryReflectionSetAccessible=true",
		"--enable-native-access=ALL-UNNAMED",
	}
	for _, pkg := range []string{
		"java.base/java.io", "java.base/java.nio", "java.base/java.util.zip", "java.base/sun.net",
		"java.base/jdk.internal.misc", "java.base/jdk.internal.platform", "java.management/sun.management",
	} {
		flags = append(flags, "--add-opens="+pkg+"=ALL-UNNAMED")
	}
	if j.quick {
		return append(flags, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m")
	}
	return append(flags, "-XX:+UseG1GC")
}

// launch starts j and waits until it is ready. On failure nothing is left running.
func (b *Broker) launch(ctx context.Context, j jvm) (*process, error) {
	if err := errors.Join(
		os.MkdirAll(filepath.Join(b.dir, "tmp"), 0o755),
		os.WriteFile(filepath.Join(b.dir, "log4j2.properties"), logConfig, 0o644),
		writeProperties(filepath.Join(b.dir, j.name+".conf"), j.settings),
	); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(b.dir, j.name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	earlier, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}

	p, err := spawn(b.dir, log, slices.Concat([]string{b.java, "-cp", filepath.Join(b.jars, "*")}, j.flags(), j.main)...)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, readyTimeout, fmt.Errorf("not ready after %s", readyTimeout))
	defer cancel()
	for !j.ready(waiting) {
		if p.exited() {
			return nil, fmt.Errorf("%s ended (%s): %s", j.name, p.cmd.ProcessState, javaCause(log.Name(), earlier))
		}
		if err := pause(waiting); err != nil {
			p.kill()
			return nil, fmt.Errorf("wait for %s: %w; last logged: %s", j.name, err, javaCause(log.Name(), earlier))
		}
	}
	return p, nil
}

// pause waits between two polls.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollEvery):
		return nil
	}
}
