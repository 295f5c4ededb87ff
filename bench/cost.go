package bench

import (
	"os"

	"github.com/prometheus/procfs"
)

// ticksPerSecond is the unit of CPU times in /proc.
const ticksPerSecond = 100

// system returns the processes that hold and deliver the messages, by the figure of
// their CPU. It has no standby, and nothing of the load.
func (r *rig) system() map[*figure]int {
	pids := map[*figure]int{}
	if t := r.tarry(); t != nil && t.Process() != nil {
		pids[figTarryCPU] = t.Process().PID()
	}
	if b := r.broker(); b != nil {
		pids[figBrokerCPU] = b.PID()
	}
	if r.peer != nil {
		pids[figServerCPU] = r.peer.server.pid()
	}
	if r.subject.name == asynq { // whose consumer is also what moves due tasks
		pids[figWorkerCPU] = r.peer.receiver.pid()
	}
	return pids
}

// loadProcesses returns those that only produce and consume.
func (r *rig) loadProcesses() []int {
	pids := []int{os.Getpid()}
	if r.peer != nil {
		pids = append(pids, r.peer.sender.pid())
	}
	if r.subject.name == nats {
		pids = append(pids, r.peer.receiver.pid())
	}
	return pids
}

// seesSystem is false on an existing cluster, whose processes are elsewhere.
func (r *rig) seesSystem() bool { return !r.options.where().Existing() }

// countCPU returns a function that adds to the figures the CPU used since this call.
// It takes /proc, and no process may restart meanwhile.
func (r *rig) countCPU() (stop func()) {
	var load []func() (float64, bool)
	for _, pid := range r.loadProcesses() {
		load = append(load, cpuSince(pid))
	}
	system := map[*figure]func() (float64, bool){}
	for f, pid := range r.system() {
		system[f] = cpuSince(pid)
	}
	return func() {
		for _, used := range load {
			if seconds, ok := used(); ok {
				r.add(figOwnCPU, seconds)
			}
		}
		for f, used := range system {
			seconds, ok := used()
			if ok {
				r.add(f, seconds)
			}
			if ok && r.seesSystem() {
				r.add(figSystemCPU, seconds)
			}
		}
	}
}

// cpuSince returns a function that tells the seconds of CPU that a process has used since this call.
func cpuSince(pid int) func() (float64, bool) {
	before, _ := cpuSeconds(pid)
	return func() (float64, bool) {
		now, ok := cpuSeconds(pid)
		return now - before, ok
	}
}

func cpuSeconds(pid int) (float64, bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	stat, err := p.Stat()
	seconds := stat.CPUTime()
	if pid != os.Getpid() { // a server's children work for it, as when Redis rewrites its log
		seconds += float64(stat.CUTime+stat.CSTime) / ticksPerSecond
	}
	return seconds, err == nil
}

// setPerCPU sets how many of the load's messages tarry handled for each second of its CPU.
func (r *rig) setPerCPU() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if seconds := r.result.Figures[figTarryCPU.key]; seconds > 0 {
		r.result.Figures[figPerCPU.key] = float64(r.load.Count) / seconds
	}
}

// sampleMemory plots the memory of the largest instance of tarry, and of the whole system.
func (r *rig) sampleMemory() {
	var largest, whole float64
	for _, s := range r.instances() {
		if p := s.Process(); p != nil && !p.Exited() {
			largest = max(largest, anonymousMiB(p.PID()))
		}
	}
	if largest > 0 {
		r.plot(curveMemory, largest)
	}
	for _, pid := range r.system() {
		whole += anonymousMiB(pid)
	}
	if whole > 0 && r.seesSystem() {
		r.plot(curveSystem, whole)
	}
}

// anonymousMiB is a process's resident memory but for files, or 0 if that cannot be read.
func anonymousMiB(pid int) float64 {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := p.NewStatus() // which is zero after an error
	return float64(status.RssAnon) / (1 << 20)
}
