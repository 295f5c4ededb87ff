package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	Server         string            `json:"server,omitempty"` // of a peer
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

// setting says what the runs were made with.
func (s series) setting() string {
	r := s.runs[0]
	l, rate := r.Load, "at full speed"
	if l.Rate > 0 {
		rate = "at " + number(float64(l.Rate)) + "/s"
	}
	text := fmt.Sprintf("%s messages of %d B %s", number(float64(l.Count)), l.Payload, rate)
	if r.Scenario != midnight {
		text += fmt.Sprintf(", delays %s to %s", wheel.Width(l.MinDelay), wheel.Width(l.MaxDelay))
	}
	if l.Near > 0 {
		text += fmt.Sprintf(" but %s%% in seconds", number(100*l.Near))
	}
	text += fmt.Sprintf("; partitions %d, subscriptions %d, seed %s", l.Partitions, l.Subscriptions, strings.Trim(fmt.Sprint(s.Seeds), "[]"))
	text += "; " + cmp.Or(r.Server, "Pulsar "+r.Pulsar)
	for _, key := range slices.Sorted(maps.Keys(r.BrokerSettings)) {
		text += " " + key + "=" + r.BrokerSettings[key]
	}
	return text + "; " + r.Machine
}

// report is the results file. Targets and Summaries are worked out again at each writing.
type report struct {
	Format    int       `json:"format"`
	Targets   []verdict `json:"targets"`
	Summaries []series  `json:"summaries"`
	Runs      []result  `json:"runs"`
}

// add adds a run, and returns how many it replaced.
func (p *report) add(r result) (replaced int) {
	kept := slices.DeleteFunc(p.Runs, r.replaces)
	replaced = len(p.Runs) - len(kept)
	p.Runs = append(kept, r)
	return replaced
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

	series   []series
	verdicts []verdict
}

type targetRow struct{ Outcome, Subject, Text, Measured, Limit string }

func (p *report) sections() (all []section) {
	for _, s := range scenarios {
		runs := slices.DeleteFunc(slices.Clone(p.Runs), func(r result) bool { return r.Scenario != s.name })
		if len(runs) > 0 {
			all = append(all, newSection(s, runs))
		}
	}
	return all
}

func newSection(s *scenario, runs []result) section {
	sec := section{Name: s.name, Summary: s.summary, series: group(runs), verdicts: s.judge(runs)}
	users := map[string][]string{}
	var drawn []result
	counts := []string{"Runs"}
	for _, one := range sec.series {
		sec.Subjects = append(sec.Subjects, one.Subject)
		sec.Notes = append(sec.Notes, one.remarks()...)
		users[one.setting()] = append(users[one.setting()], one.Subject)
		drawn = append(drawn, one.counted()[0])
		counts = append(counts, strconv.Itoa(one.finished()))
	}
	sec.Charts = charts(s.name, drawn)
	several := len(runs) > len(sec.series)
	if several {
		sec.Figures = append(sec.Figures, counts)
	}
	for _, setting := range slices.Sorted(maps.Keys(users)) {
		if len(users) > 1 {
			setting = strings.Join(users[setting], ", ") + ": " + setting
		}
		sec.Settings = append(sec.Settings, setting)
	}
	for _, f := range figures {
		row, known := []string{f.label}, false
		for _, one := range sec.series {
			_, ok := one.median(f)
			row, known = append(row, one.cell(f)), known || ok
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
		measured := v.target.figure.format(v.Measured)
		if v.Worst && several {
			measured += " at worst"
		}
		sec.Targets = append(sec.Targets, targetRow{v.Outcome, v.Subject, v.Target, measured, limit})
	}
	return sec
}

// write writes the results file, the page and the charts.
func (p *report) write(dir string) error {
	sections := p.sections()
	p.Format, p.Targets, p.Summaries = format, []verdict{}, []series{}
	for _, s := range sections {
		p.Targets = append(p.Targets, s.verdicts...)
		p.Summaries = append(p.Summaries, s.series...)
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
