package bench

import (
	"encoding/xml"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func run(scenario, subject string, figures map[string]float64) result {
	return result{Scenario: scenario, Subject: subject, Load: scenarioNamed(scenario).load, Figures: figures}
}

func outcomes(runs ...result) map[string]string {
	all := map[string]string{}
	for _, v := range scenarioNamed(runs[0].Scenario).judge(runs) {
		all[v.Figure] = v.Outcome
	}
	return all
}

func TestTargetsCompareWithTheBetterTrackerOfTheSameLoad(t *testing.T) {
	tarry := run("backlog", "tarry", map[string]float64{"wrong": 0, "repeated": 1, "rest_holes": 100, "after_unload_s": 0.5})
	memory := run("backlog", "memory", map[string]float64{"after_unload_s": 100})
	bucket := run("backlog", "bucket", map[string]float64{"after_unload_s": 40})

	require.Equal(t, map[string]string{"wrong": met, "repeated": missed, "rest_holes": met, "after_unload_s": unjudged, "lateness_p99_ms": unjudged}, outcomes(tarry))
	require.Equal(t, met, outcomes(tarry, memory)["after_unload_s"])
	require.Equal(t, missed, outcomes(tarry, memory, bucket)["after_unload_s"])
	bucket.Load.Count /= 2
	require.Equal(t, unjudged, outcomes(tarry, bucket)["after_unload_s"])
	tarry.Error = "it broke off"
	require.Equal(t, unjudged, outcomes(tarry)["wrong"])

	bare := run("intake", "bare", map[string]float64{"intake_rate": 1000})
	require.Equal(t, met, outcomes(bare, run("intake", "tarry", map[string]float64{"intake_rate": 900}))["intake_rate"])
	require.Equal(t, missed, outcomes(bare, run("intake", "tarry", map[string]float64{"intake_rate": 899}))["intake_rate"])
}

func TestOnlyTarrysBrokenPromisesFailARun(t *testing.T) {
	require.NoError(t, run("backlog", "memory", map[string]float64{"wrong": 1}).failure())
	require.NoError(t, run("backlog", "tarry", map[string]float64{"rest_holes": 1e6}).failure())
	require.ErrorContains(t, run("backlog", "tarry", map[string]float64{"wrong": 2}).failure(), "lost, early, damaged or under another ID: 2")
	require.ErrorContains(t, run("chaos", "tarry", map[string]float64{"repeated_unexplained": 1}).failure(), "unexplained")
}

func TestMergeMakesOneReport(t *testing.T) {
	var files []string
	for _, r := range []result{
		run("steady", "tarry", map[string]float64{"peak_holes": 99_999}),
		run("steady", "memory", map[string]float64{"peak_holes": 123_456}),
		run("steady", "tarry", map[string]float64{"peak_holes": 42}),
	} {
		r.Curves, r.Notes = map[string][]point{"holes": {{1, 0}, {2, r.Figures["peak_holes"]}}}, []string{"<script>alert(1)</script>"}
		dir := t.TempDir()
		require.NoError(t, (&report{Runs: []result{r}}).write(dir))
		files = append(files, filepath.Join(dir, resultsFile))
	}
	dir, table := t.TempDir(), new(strings.Builder)
	require.NoError(t, Merge(files, dir, table))
	require.Regexp(t, `Holes at peak +123,456 +42\n`, table.String())
	require.Regexp(t, `\nmet +tarry +Peak holes .* 42 +≤ 12,346\n`, table.String())

	page, err := os.ReadFile(filepath.Join(dir, pageFile))
	require.NoError(t, err)
	require.Equal(t, 2, strings.Count(string(page), "<polyline"))
	require.NotRegexp(t, `<script|<link|src=|ZgotmplZ`, string(page))
	svg, err := os.ReadFile(filepath.Join(dir, chartsDir, "steady-holes.svg"))
	require.NoError(t, err)
	var chart struct {
		Lines []struct {
			Points string `xml:"points,attr"`
		} `xml:"polyline"`
	}
	require.NoError(t, xml.Unmarshal(svg, &chart))
	require.Equal(t, "302.0,244.0 540.0,89.3 ", chart.Lines[0].Points, "on axes to 2 s and 150,000")

	require.ErrorContains(t, Merge([]string{filepath.Join(dir, pageFile)}, dir, table), "is not a results file")
}

func TestNumbersKeepThreeFigures(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 0.08123: "0.081", 1.234: "1.23", -674.4: "-674", 160131: "160,131", -0.0001: "0"} {
		require.Equal(t, want, number(n))
	}
}

func TestCascadeWaitsLittleForItsBucket(t *testing.T) {
	for i := range 1000 {
		openUntil := time.Unix(1_800_000_000+int64(i)*7919, 0)
		w, b := soonestBucket(openUntil, 10*time.Second)
		require.Equal(t, b, w.Place(b.StartAt.Add(b.Width/2), openUntil))
		require.Less(t, w.CascadeBy(b).Sub(openUntil), 75*time.Second)
	}
}

func TestGatewayTargetsCompareWithTheBetterTrackerAndWithDirect(t *testing.T) {
	memory := run("backlog", "memory", map[string]float64{"send_rate": 100, "broker_cpu_s": 80, "peak_holes": 1000, "lateness_p99_ms": 50})
	bucket := run("backlog", "bucket", map[string]float64{"send_rate": 150, "broker_cpu_s": 40, "peak_holes": 900, "lateness_p99_ms": 70})
	sends := map[string]float64{"send_direct_p99_ms": 4, "undelayed_direct_rate": 1000}
	for _, c := range []struct {
		scenario, figure string
		met, missed      float64
	}{
		{"backlog", "filed_rate", 300, 299}, {"backlog", "broker_cpu_s", 10, 11}, {"backlog", "peak_holes", 9, 10},
		{"backlog", "lateness_p99_ms", 50, 51}, {"sends", "send_gateway_p99_ms", 5, 5.1}, {"sends", "undelayed_gateway_rate", 950, 949},
	} {
		for want, n := range map[string]float64{met: c.met, missed: c.missed} {
			own := run(c.scenario, tarryGateway, maps.Clone(sends))
			own.Figures[c.figure] = n
			require.Equal(t, want, outcomes(own, memory, bucket)[c.figure], c.figure)
		}
	}
}
