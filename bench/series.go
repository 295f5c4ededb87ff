package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A series is a subject's runs of one scenario, which differ only in their seeds.
type series struct {
	Scenario string   `json:"scenario"`
	Subject  string   `json:"subject"`
	Seeds    []uint64 `json:"seeds"`
	// Unfinished runs are left out of Figures, unless there are no others.
	Unfinished int               `json:"unfinished"`
	Figures    map[string]spread `json:"figures"`

	runs []result // by seed
}

// spread is one figure over the runs that have it.
type spread struct {
	Median  float64 `json:"median"`
	Lowest  float64 `json:"lowest"`
	Highest float64 `json:"highest"`
}

func spreadOf(values []float64) spread {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Lowest: sorted[0], Highest: sorted[n-1]}
}

// group sorts a scenario's runs into series, in the order of the subjects.
func group(runs []result) (all []series) {
	for _, subject := range subjects {
		own := slices.DeleteFunc(slices.Clone(runs), func(r result) bool { return r.Subject != subject.name })
		if len(own) > 0 {
			all = append(all, newSeries(own))
		}
	}
	return all
}

func newSeries(runs []result) series {
	slices.SortFunc(runs, func(a, b result) int { return cmp.Compare(a.Load.Seed, b.Load.Seed) })
	s := series{Scenario: runs[0].Scenario, Subject: runs[0].Subject, Figures: map[string]spread{}, runs: runs}
	for _, r := range runs {
		s.Seeds = append(s.Seeds, r.Load.Seed)
		if r.Error != "" {
			s.Unfinished++
		}
	}
	values := map[string][]float64{}
	for _, r := range s.counted() {
		for key, n := range r.Figures {
			values[key] = append(values[key], n)
		}
	}
	for key, all := range values {
		s.Figures[key] = spreadOf(all)
	}
	return s
}

func (s series) finished() int { return len(s.runs) - s.Unfinished }

// counted returns the runs that its figures are of.
func (s series) counted() []result {
	if s.finished() == 0 {
		return s.runs
	}
	return slices.DeleteFunc(slices.Clone(s.runs), func(r result) bool { return r.Error != "" })
}

func (s series) median(f *figure) (float64, bool) {
	n, ok := s.Figures[f.key]
	return n.Median, ok
}

// cell is a figure's median, and its range if the runs differ.
func (s series) cell(f *figure) string {
	n, ok := s.Figures[f.key]
	switch {
	case !ok:
		return unknown
	case number(n.Lowest) == number(n.Highest):
		return f.format(&n.Median)
	default:
		return fmt.Sprintf("%s (%s to %s)", f.format(&n.Median), number(n.Lowest), number(n.Highest))
	}
}

// remarks has the runs' errors and notes.
func (s series) remarks() (all []string) {
	builds := map[string]bool{}
	for _, r := range s.runs {
		who := r.Subject
		if len(s.runs) > 1 {
			who += fmt.Sprintf(" (seed %d)", r.Load.Seed)
		}
		if r.Error != "" {
			all = append(all, who+" did not finish: "+r.Error)
		}
		for _, note := range r.Notes {
			all = append(all, who+": "+note)
		}
		builds[r.Tarry] = true
	}
	if len(builds) > 1 && isTarry(s.Subject) {
		all = append(all, fmt.Sprintf("%s: Its runs are of %d builds of tarry.", s.Subject, len(builds)))
	}
	return all
}

// compared is a run's load, less what may differ between runs that are compared.
func (r result) compared() Load {
	l := r.Load
	l.Seed = 0
	if r.Scenario == midnight { // where they only say how long to wait
		l.MinDelay, l.MaxDelay = 0, 0
	}
	return l
}

// comparableTo reports whether two runs had the same load on the same system.
func (r result) comparableTo(o result) bool {
	if r.compared() != o.compared() || r.Machine != o.Machine {
		return false
	}
	return isPeer(r.Subject) || isPeer(o.Subject) || r.Pulsar == o.Pulsar && maps.Equal(r.BrokerSettings, o.BrokerSettings)
}

// replaces reports whether an older run cannot stay in one series with r.
func (r result) replaces(old result) bool {
	if r.Scenario != old.Scenario || r.Subject != old.Subject {
		return false
	}
	otherFlags := isTarry(r.Subject) && !slices.Equal(r.TarryArgs, old.TarryArgs)
	return r.Load.Seed == old.Load.Seed || !r.comparableTo(old) || otherFlags
}
