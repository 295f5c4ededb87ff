// Package bench measures tarry beside the broker's own delay trackers, and beside
// its peers, asynq and NATS.
//
// Each run is one scenario against one subject, on a new broker or in a new
// tenant, with tarry as a process of its own. Every message is checked. Runs are
// kept in one JSON file, so that those made at different times form one report;
// a target that compares subjects is judged only between runs of the same load.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tarry/internal/localbroker"
	"tarry/internal/trial"
)

// Options say what to run, and where.
type Options struct {
	// Scenarios and Subjects are names, as Describe lists them. Without any, each
	// scenario but chaos and repeats is run, against its usual subjects.
	Scenarios, Subjects []string
	// Adjust, if not nil, changes each scenario's load.
	Adjust func(*Load)
	// Runs is how many times each is run, with one seed after another; 0 is once.
	Runs int
	// Dir gets the report. Runs that it already holds stay, unless their scenario
	// and subject are run again with the same seed or another load.
	Dir string

	// ServiceURL and AdminURL name an existing cluster, and ClientConf its credentials.
	ServiceURL, AdminURL, ClientConf string
	// These describe the brokers that are started otherwise.
	PulsarVersion  string
	BrokerHeapMiB  int
	BrokerSettings map[string]string

	// Executable is the tarry command; empty means this program. TarryArgs are
	// added to its `run`.
	Executable string
	TarryArgs  []string
	// Profile saves CPU and heap profiles of tarry in Dir.
	Profile bool

	// Out gets the table, and Progress a line every few seconds.
	Out, Progress io.Writer
}

func (o Options) where() trial.Where {
	return trial.Where{ServiceURL: o.ServiceURL, AdminURL: o.AdminURL, ClientConf: o.ClientConf, Executable: o.Executable}
}

// Load is a scenario's size and shape.
type Load struct {
	Seed          uint64 `json:"seed"`
	Count         int    `json:"count"`
	Payload       int    `json:"payload_bytes"`
	Rate          int    `json:"rate"` // a second; 0 is as fast as the broker takes them
	Partitions    int    `json:"partitions"`
	Subscriptions int    `json:"subscriptions"`
	// Delays are spread evenly between these, but for the share Near, which is due in seconds.
	MinDelay time.Duration `json:"min_delay_ns"`
	MaxDelay time.Duration `json:"max_delay_ns"`
	Near     float64       `json:"near"`

	// tarry's settings.
	Levels string        `json:"levels"`
	Lead   time.Duration `json:"lead_ns"`
	Shards int           `json:"shards"`

	// Of chaos alone.
	Instances int `json:"instances,omitempty"`
	Faults    int `json:"faults,omitempty"`
}

const (
	mostMessages = 100_000_000
	mostPayload  = 256 << 10
	mostRuns     = 1000
)

func (l Load) check() (problems []error) {
	within := func(flag string, n, least, most int) {
		if n < least || n > most {
			problems = append(problems, fmt.Errorf("--%s: %d is not between %d and %d", flag, n, least, most))
		}
	}
	within("count", l.Count, 10, mostMessages)
	within("payload", l.Payload, trial.SmallestPayload, mostPayload)
	within("rate", l.Rate, 0, 10_000_000)
	within("partitions", l.Partitions, 1, 1000)
	within("subscriptions", l.Subscriptions, 1, 20)
	within("shards", l.Shards, 1, 256)
	within("instances", l.Instances, 0, 20)
	within("faults", l.Faults, 0, 100_000)
	if l.MinDelay < 0 || l.MaxDelay < l.MinDelay {
		problems = append(problems, fmt.Errorf("--min-delay and --max-delay: %s to %s is not a span of delays", l.MinDelay, l.MaxDelay))
	}
	if !(l.Near >= 0 && l.Near <= 1) {
		problems = append(problems, fmt.Errorf("--near: %v is not a share between 0 and 1", l.Near))
	}
	return problems
}

func (l Load) workload() trial.Workload {
	return trial.Workload{Seed: l.Seed, Count: l.Count, Rate: l.Rate, MinDelay: l.MinDelay, MaxDelay: l.MaxDelay, Near: l.Near}
}

// job is one run to make.
type job struct {
	scenario *scenario
	subject  subject
	load     Load
}

func (j job) name() string {
	name := j.scenario.name + "-" + j.subject.name
	if j.load.Seed != j.scenario.load.Seed {
		name += fmt.Sprint("-seed", j.load.Seed)
	}
	return name
}

// plan returns the runs to make, or every reason why not.
func (o Options) plan() (jobs []job, _ error) {
	chosen, problems := pick(o.Scenarios, "scenario", scenarios, func(s *scenario) string { return s.name })
	if len(o.Scenarios) == 0 {
		chosen = slices.DeleteFunc(slices.Clone(scenarios), func(s *scenario) bool { return s.byName })
	}
	asked, unknown := pick(o.Subjects, "subject", subjects, func(s subject) string { return s.name })
	problems = append(problems, unknown...)
	if o.Runs < 0 || o.Runs > mostRuns {
		problems = append(problems, fmt.Errorf("--runs: %d is not between 1 and %d", o.Runs, mostRuns))
		o.Runs = 1
	}
	existing := o.where().Existing()
	for _, s := range chosen {
		load := s.load
		if o.Adjust != nil {
			o.Adjust(&load)
		}
		if s.name == midnight { // which has one delay
			load.MaxDelay = load.MinDelay
		}
		problems = append(problems, load.check()...)
		if s.ownBroker && existing {
			if len(o.Scenarios) > 0 {
				problems = append(problems, fmt.Errorf("%s needs a broker of its own: leave out --service-url and --admin-url", s.name))
			}
			continue
		}
		if s.check != nil {
			problems = append(problems, s.check(load))
		}
		against := s.against(asked, existing)
		if len(against) == 0 && len(o.Scenarios) > 0 && len(unknown) == 0 {
			problems = append(problems, fmt.Errorf("%s has no such subject here: use %s", s.name, subjectNames(s.against(subjects, existing))))
		}
		for _, subject := range against {
			if isPeer(subject.name) {
				problems = append(problems, checkPeer(subject.name), checkPeerLoad(load))
			}
		}
		// Subjects take turns, so that a slow spell of the machine falls on all of them.
		for range max(1, o.Runs) {
			for _, subject := range against {
				jobs = append(jobs, job{s, subject, load})
			}
			load.Seed++
		}
	}
	if len(jobs) == 0 && errors.Join(problems...) == nil {
		problems = append(problems, errors.New("no scenario has such a subject here"))
	}
	return jobs, errors.Join(distinct(problems)...)
}

func pick[T any](typed []string, what string, all []T, name func(T) string) (found []T, problems []error) {
	var known []string
	for _, one := range all {
		known = append(known, name(one))
	}
	for _, word := range typed {
		if i := slices.Index(known, strings.ToLower(strings.TrimSpace(word))); i >= 0 {
			found = append(found, all[i])
		} else {
			problems = append(problems, fmt.Errorf("there is no %s %q: use %s", what, word, strings.Join(known, ", ")))
		}
	}
	return found, problems
}

func distinct(problems []error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(problems, func(err error) bool {
		if err == nil || seen[err.Error()] {
			return true
		}
		seen[err.Error()] = true
		return false
	})
}

// Run makes the runs, and writes the report after each. It fails if a run could
// not finish, or tarry broke a promise in one. A missed target is no error.
func Run(ctx context.Context, o Options) error {
	o.Out, o.Progress = cmp.Or(o.Out, io.Discard), cmp.Or(o.Progress, io.Discard)
	o.PulsarVersion = cmp.Or(o.PulsarVersion, localbroker.DefaultVersion)
	jobs, err := o.plan()
	if err != nil {
		return err
	}
	var all report
	if err := all.read(filepath.Join(o.Dir, resultsFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Join(o.Dir, logsDir), 0o755); err != nil {
		return err
	}
	var problems []error
	var ran []string
	for _, j := range jobs {
		r := perform(ctx, o, j)
		if ctx.Err() != nil {
			return errors.Join(append(problems, fmt.Errorf("%s was interrupted: %s", j.name(), r.Error))...)
		}
		if err := r.failure(); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", j.name(), err))
		}
		if n := all.add(r); n > 0 {
			fmt.Fprintf(o.Progress, "%s replaces %d of the report's runs, which had its seed or other settings\n", j.name(), n)
		}
		if err := all.write(o.Dir); err != nil {
			return err
		}
		ran = append(ran, j.scenario.name)
	}
	return errors.Join(append(problems, all.print(o.Out, o.Dir, ran))...)
}

// Merge writes one report into dir from the results files of earlier runs, and
// prints its table. A later file's runs add to or replace an earlier one's, as in Run.
func Merge(files []string, dir string, out io.Writer) error {
	var all report
	for _, file := range files {
		if err := all.read(file); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := all.write(dir); err != nil {
		return err
	}
	return all.print(out, dir, nil)
}
