package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"tarry/wheel"
)

const (
	resultsFile = "results.json"
	pageFile    = "report.html"
	chartsDir   = "charts"
	logsDir     = "logs"
	format      = 1
)

// result is what one run found.
type result struct {
	Scenario       string            `json:"scenario"`
	Subject        string            `json:"subject"`
	StartedAt      time.Time         `json:"started"`
	Load           Load              `json:"load"`
	Machine        string            `json:"machine"`
	Tarry          string            `json:"tarry"`
	Pulsar         string            `json:"pulsar"`
	BrokerSettings map[string]string `json:"broker_settings,omitempty"`
	TarryArgs      []string          `json:"tarry_args,omitempty"`

	Error   string             `json:"error,omitempty"`
	Notes   []string           `json:"notes,omitempty"`
	Figures map[string]float64 `json:"figures"`
	Faults  []fault            `json:"faults,omitempty"`
	Curves  map[string][]point `json:"curves"`
}

// failure is why the run is no good, or which promise tarry broke in it.
func (r result) failure() (err error) {
	if r.Error != "" {
		return errors.New(r.Error)
	}
	for f, what := range map[*figure]string{
		figWrong: "messages lost, early, damaged or under another ID", figUnexplained: "repeats unexplained", figCrashes: "instances that exited by themselves",
	} {
		if n := r.Figures[f.key]; n > 0 && isTarry(r.Subject) {
			err = errors.Join(err, fmt.Errorf("%s: %.0f", what, n))
		}
	}
	return err
}

// setting says what a run was made with.
func (r result) setting() string {
	l, rate := r.Load, "at full speed"
	if l.Rate > 0 {
		rate = "at " + number(float64(l.Rate)) + "/s"
	}
	text := fmt.Sprintf("%s messages of %d B %s, delays %s to %s", number(float64(l.Count)), l.Payload, rate, wheel.Width(l.MinDelay), wheel.Width(l.MaxDelay))
	if l.Near > 0 {
		text += fmt.Sprintf(" but %s%% in seconds", number(100*l.Near))
	}
	text += fmt.Sprintf("; partitions %d, subscriptions %d, seed %d; Pulsar %s", l.Partitions, l.Subscriptions, l.Seed, r.Pulsar)
	for _, key := range slices.Sorted(maps.Keys(r.BrokerSettings)) {
		text += " " + key + "=" + r.BrokerSettings[key]
	}
	return text + "; " + r.Machine
}

// report is the results file. Targets is worked out again at each writing.
type report struct {
	Format  int       `json:"format"`
	Targets []verdict `json:"targets"`
	Runs    []result  `json:"runs"`
}

func (p *report) add(r result) {
	p.Runs = append(slices.DeleteFunc(p.Runs, func(old result) bool { return old.Scenario == r.Scenario && old.Subject == r.Subject }), r)
}

// read adds the runs in a results file.
func (p *report) read(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var other report
	if err := json.Unmarshal(text, &other); err != nil {
		return fmt.Errorf("%s is not a results file: %w", path, err)
	}
	if other.Format != format {
		return fmt.Errorf("%s is not a results file in format %d", path, format)
	}
	for _, r := range other.Runs {
		p.add(r)
	}
	return nil
}

// section is one scenario, ready to show.
type section struct {
	Name, Summary string
	// Settings has a line for each way in which runs were made, and Notes their remarks and errors.
	Settings, Notes []string
	Subjects        []string
	Figures         [][]string // a label, then a value for each subject
	Targets         []targetRow
	Charts          []chart

	verdicts []verdict
}

type targetRow struct{ Outcome, Subject, Text, Measured, Limit string }

func (p *report) sections() (all []section) {
	for _, s := range scenarios {
		var runs []result
		for _, subject := range subjects {
			if i := slices.IndexFunc(p.Runs, func(r result) bool { return r.Scenario == s.name && r.Subject == subject.name }); i >= 0 {
				runs = append(runs, p.Runs[i])
			}
		}
		if runs != nil {
			all = append(all, newSection(s, runs))
		}
	}
	return all
}

func newSection(s *scenario, runs []result) section {
	sec := section{Name: s.name, Summary: s.summary, Charts: charts(s.name, runs), verdicts: s.judge(runs)}
	users := map[string][]string{}
	for _, r := range runs {
		sec.Subjects = append(sec.Subjects, r.Subject)
		users[r.setting()] = append(users[r.setting()], r.Subject)
		if r.Error != "" {
			sec.Notes = append(sec.Notes, r.Subject+" did not finish: "+r.Error)
		}
		for _, note := range r.Notes {
			sec.Notes = append(sec.Notes, r.Subject+": "+note)
		}
	}
	for _, setting := range slices.Sorted(maps.Keys(users)) {
		if len(users) > 1 {
			setting = strings.Join(users[setting], ", ") + ": " + setting
		}
		sec.Settings = append(sec.Settings, setting)
	}
	for _, f := range figures {
		row, known := []string{f.label}, false
		for _, r := range runs {
			if n, ok := r.Figures[f.key]; ok {
				row, known = append(row, f.format(&n)), true
			} else {
				row = append(row, unknown)
			}
		}
		if known {
			sec.Figures = append(sec.Figures, row)
		}
	}
	for _, v := range sec.verdicts {
		limit := v.target.figure.format(v.Limit)
		switch {
		case v.Limit == nil:
		case v.target.atLeast:
			limit = "≥ " + limit
		default:
			limit = "≤ " + limit
		}
		sec.Targets = append(sec.Targets, targetRow{v.Outcome, v.Subject, v.Target, v.target.figure.format(v.Measured), limit})
	}
	return sec
}

// write writes the results file, the page and the charts.
func (p *report) write(dir string) error {
	sections := p.sections()
	p.Format, p.Targets = format, []verdict{}
	for _, s := range sections {
		p.Targets = append(p.Targets, s.verdicts...)
	}
	results, err := json.Marshal(p)
	if err != nil {
		return err
	}
	// By way of another name, so that an interrupt cannot cost the earlier runs.
	path := filepath.Join(dir, resultsFile)
	if err := os.WriteFile(path+".new", append(results, '\n'), 0o644); err != nil {
		return err
	}
	render := func(path, template string, data any) error {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, template, data); err != nil {
			return err
		}
		return os.WriteFile(path, text.Bytes(), 0o644)
	}
	err = errors.Join(os.Rename(path+".new", path), os.MkdirAll(filepath.Join(dir, chartsDir), 0o755), render(filepath.Join(dir, pageFile), "page", sections))
	for _, s := range sections {
		for _, c := range s.Charts {
			err = errors.Join(err, render(filepath.Join(dir, chartsDir, c.file), "chart", c))
		}
	}
	return err
}

// print prints the table of some scenarios, or of all if only is nil.
func (p *report) print(out io.Writer, dir string, only []string) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(w, strings.Join(cells, "\t")) } // Flush reports errors
	for _, s := range p.sections() {
		if only != nil && !slices.Contains(only, s.Name) {
			continue
		}
		row("\n" + strings.ToUpper(s.Name) + ": " + s.Summary + "\n" + strings.Join(s.Settings, "\n") + "\n")
		row(append([]string{""}, s.Subjects...)...)
		for _, cells := range s.Figures {
			row(cells...)
		}
		row()
		for _, t := range s.Targets {
			row(t.Outcome, t.Subject, t.Text, t.Measured, t.Limit)
		}
		for _, note := range s.Notes {
			row(strings.ReplaceAll(note, "\t", " "))
		}
	}
	row("\nThe report is " + filepath.Join(dir, pageFile) + ", and its data " + filepath.Join(dir, resultsFile) + ".")
	return w.Flush()
}
