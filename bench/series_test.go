package bench

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// seeded returns a run for each value of a figure, with seeds from 1.
func seeded(scenario, subject string, f *figure, values ...float64) (runs []result) {
	for i, n := range values {
		r := run(scenario, subject, map[string]float64{f.key: n})
		r.Load.Seed = uint64(1 + i)
		runs = append(runs, r)
	}
	return runs
}

// outcomeOf judges runs, and returns the outcome of the target whose text starts so.
func outcomeOf(text string, some ...[]result) string {
	var runs []result
	for _, more := range some {
		runs = append(runs, more...)
	}
	for _, v := range scenarioNamed(runs[0].Scenario).judge(runs) {
		if strings.HasPrefix(v.Target, text) {
			return v.Outcome
		}
	}
	return "no such target"
}

func TestTargetsTakeTheMedianOrTheWorstRun(t *testing.T) {
	memory, bucket := seeded("burst", "memory", figLastLate, 1, 20, 30), seeded("burst", "bucket", figLastLate, 14, 18)
	tarry := func(values ...float64) []result { return seeded("burst", "tarry", figLastLate, values...) }
	require.Equal(t, met, outcomeOf("The last is on time", memory, bucket, tarry(0, 16, 99)))
	require.Equal(t, missed, outcomeOf("The last is on time", memory, bucket, tarry(0, 16.5, 17)))
	require.Equal(t, met, outcomeOf("None ends", memory, bucket, tarry(0, 0, 17)))
	require.Equal(t, missed, outcomeOf("None ends", memory, bucket, tarry(0, 0, 17.1)))
	require.Equal(t, missed, outcomeOf("None lost", seeded("burst", "tarry", figWrong, 0, 0, 1)))

	broken := tarry(0, 0, 0)
	broken[1].Error = "it broke off"
	require.Equal(t, met, outcomeOf("The last is on time", memory, broken))
	require.Equal(t, unjudged, outcomeOf("None ends", memory, broken))
}

func TestTheTargetForAnEmptyDiskEndsAtTenMillion(t *testing.T) {
	const text = "From an empty disk, get and cancel answer within 30 s with all"
	runs := seeded("scale", "tarry", figRebuildAll, 31)
	require.Equal(t, missed, outcomeOf(text, runs))
	runs[0].Load.Count++
	require.Equal(t, "no such target", outcomeOf(text, runs))
}

func TestRunsAddUpUntilTheLoadChanges(t *testing.T) {
	var all report
	runs := seeded(midnight, "tarry", figDeliveryRate, 10, 40, 20)
	runs[2].Load.MinDelay = time.Minute
	for _, r := range append(runs, seeded(midnight, "memory", figDeliveryRate, 5)...) {
		require.Zero(t, all.add(r))
	}
	require.Equal(t, 1, all.add(seeded(midnight, "tarry", figDeliveryRate, 15)[0]))

	dir, table := t.TempDir(), new(strings.Builder)
	require.NoError(t, all.write(dir))
	require.NoError(t, all.print(table, dir, nil))
	require.Regexp(t, `\nRuns +1 +3\nDelivery rate +5/s +20/s \(15 to 40\)\n`, table.String())
	text, err := os.ReadFile(filepath.Join(dir, resultsFile))
	require.NoError(t, err)
	var written report
	require.NoError(t, json.Unmarshal(text, &written))
	require.Equal(t, []uint64{1, 2, 3}, written.Summaries[1].Seeds)
	require.Equal(t, spread{Median: 20, Lowest: 15, Highest: 40}, written.Summaries[1].Figures["delivery_rate"])

	smaller := runs[0]
	smaller.Load.Count, smaller.Load.Seed = 1000, 9
	require.Equal(t, 3, all.add(smaller))
	require.Len(t, all.Runs, 2)
}

func TestResultsWithoutSummariesAreRead(t *testing.T) {
	file, table := filepath.Join(t.TempDir(), resultsFile), new(strings.Builder)
	old := `{"format":1,"targets":[],"runs":[{"scenario":"scale","subject":"tarry","load":{"seed":1,"count":1000},"figures":{"resume_all_s":0.23},"curves":{}}]}`
	require.NoError(t, os.WriteFile(file, []byte(old), 0o644))
	require.NoError(t, Merge([]string{file}, t.TempDir(), table))
	require.Regexp(t, `\nmet +tarry +From an empty disk, delivery resumes .* all waiting +0.23 s`, table.String())
}
