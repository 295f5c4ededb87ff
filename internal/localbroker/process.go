package localbroker

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// stopTimeout is how long a JVM gets to shut down before it is killed.
const stopTimeout = 30 * time.Second

// tether runs its arguments in place of the shell, beside a watcher that kills
// the process group, itself included, once descriptor 3 reaches end of file.
// The kernel closes the other end however this program dies, so unlike a
// signal handler it covers SIGKILL, and unlike Pdeathsig it covers macOS.
const tether = `(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`

// A process is a child that cannot outlive this program. It has a process
// group of its own, so a Ctrl-C reaches only the caller, which can then stop
// things in order.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}

	// Set before done is closed.
	err      error
	exitedAt time.Time
}

// spawn runs argv in dir.
func spawn(dir string, out *os.File, argv ...string) (*process, error) {
	watched, held, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()

	cmd := exec.Command("/bin/sh", append([]string{"-c", tether, "tarry-tether"}, argv...)...)
	cmd.Dir = dir
	cmd.Stdout, cmd.Stderr = out, out
	cmd.ExtraFiles = []*os.File{watched}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		held.Close()
		return nil, err
	}

	p := &process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		p.exitedAt = time.Now()
		held.Close()
		close(p.done)
	}()
	return p, nil
}

// wait returns how the process exited. It kills the process if ctx ends first.
func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.kill()
		return context.Cause(ctx)
	}
}

// terminate asks the process to exit, and kills it after stopTimeout or once ctx ends.
func (p *process) terminate(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has exited
	_ = p.wait(ctx)
}

// kill sends SIGKILL and waits for the process to go.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.done
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
