package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/schedule"
)

var now = time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)

func preview(t *testing.T, in schedule.Input, from string, count int) string {
	t.Helper()
	p, err := in.Preview(from, count, now)
	require.NoError(t, err)
	var times []string
	for _, at := range p.Times {
		times = append(times, at.Format(time.RFC3339))
	}
	return strings.Join(times, " ")
}

func TestWhenAnExpressionFires(t *testing.T) {
	for _, c := range []struct{ what, cron, zone, from, want string }{
		{"monthly, across a change", "0 9 1 * *", "Europe/Berlin", "2030-02-15T00:00:00Z", "2030-03-01T09:00:00+01:00 2030-04-01T09:00:00+02:00"},
		{"a skipped time, at the jump", "30 2 * * *", "Europe/Berlin", "2030-03-30T12:00:00Z", "2030-03-31T03:00:00+02:00 2030-04-01T02:30:00+02:00"},
		{"several skipped times, once", "*/20 2,3 * * *", "Europe/Berlin", "2030-03-30T12:00:00Z", "2030-03-31T03:00:00+02:00 2030-03-31T03:20:00+02:00"},
		{"a repeated time, once", "30 2 * * *", "Europe/Berlin", "2030-10-26T12:00:00Z", "2030-10-27T02:30:00+02:00 2030-10-28T02:30:00+01:00"},
		{"from within the repeat", "30 2 * * *", "Europe/Berlin", "2030-10-27T02:10:00+01:00", "2030-10-28T02:30:00+01:00"},
		{"hourly through the repeat", "@hourly", "America/New_York", "2030-11-03T00:30:00-04:00", "2030-11-03T01:00:00-04:00 2030-11-03T02:00:00-05:00"},
		{"a skipped midnight", "@DAILY", "america/santiago", "2022-09-10T12:00:00Z", "2022-09-11T01:00:00-03:00 2022-09-12T00:00:00-03:00"},
		{"a jump of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2030-10-05T00:00:00Z", "2030-10-06T02:30:00+11:00 2030-10-07T02:15:00+11:00"},
		{"a skipped day", "0 12 * * *", "Pacific/Apia", "2011-12-29T23:00:00Z", "2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		{"seconds first", "*/30 0 9 * * *", "", "2030-01-31T09:00:00Z", "2030-01-31T09:00:30Z 2030-02-01T09:00:00Z"},
		{"names, as typed", " '0  9\t* JAN,feb Mon-TUE' ", " utc ", "2030-01-31T00:00:00Z", "2030-02-04T09:00:00Z 2030-02-05T09:00:00Z"},
		{"Sunday as 7", "0 0 * * 7", "", "2030-01-31T00:00:00Z", "2030-02-03T00:00:00Z"},
		{"either kind of day", "0 0 2 * mon", "", "2030-01-31T00:00:00Z", "2030-02-02T00:00:00Z 2030-02-04T00:00:00Z"},
		{"the last day", "0 0 L * *", "", "2030-01-31T00:00:00Z", "2030-02-28T00:00:00Z 2030-03-31T00:00:00Z"},
		{"a leap day, over a century's end", "0 0 29 2 *", "", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00Z"},
	} {
		assert.Equal(t, c.want, preview(t, schedule.Input{Cron: c.cron, Zone: c.zone}, c.from, len(strings.Fields(c.want))), c.what)
	}
}

func TestAnIntervalAndItsBounds(t *testing.T) {
	assert.Equal(t, "2030-01-31T09:01:30Z 2030-01-31T09:03:00Z", preview(t, schedule.Input{Every: "90 s"}, "", 2))
	assert.Equal(t, "2030-01-31T10:00:00Z 2030-01-31T11:00:00Z", preview(t, schedule.Input{Every: "1h", Start: "+1h", End: "+2h"}, "", 9))
	assert.Equal(t, "2030-01-31T09:45:00Z", preview(t, schedule.Input{Every: "1h", Start: "2020-01-01T00:45:00Z"}, "", 1))
}

func TestWhatIsRefusedAndWhy(t *testing.T) {
	for cause, in := range map[string]schedule.Input{
		"either cron or every":       {},
		"has 4 fields":               {Cron: "0 9 * *"},
		"has 7 fields":               {Cron: "0 0 9 * * * 2031"},
		"61":                         {Cron: "61 * * * *"},
		"@reboot":                    {Cron: "@reboot"},
		"give that as every":         {Cron: "@every 5m"},
		"give that as the zone":      {Cron: "CRON_TZ=Asia/Tokyo 0 9 * * *"},
		"names no day that exists":   {Cron: "0 0 30 2 *"},
		`"Mars/Base" is not`:         {Cron: "@daily", Zone: "Mars/Base"},
		`"../etc/passwd" is not`:     {Cron: "@daily", Zone: "../etc/passwd"},
		"from machine to machine":    {Cron: "@daily", Zone: "local"},
		"between a second and ten":   {Every: "10ms"},
		"has no unit":                {Every: "90"},
		"no notice of clock changes": {Every: "24h", Zone: "Europe/Berlin"},
		"before its next time":       {Cron: "@daily", End: "+1h"},
		"over ten years from now":    {Cron: "@daily", Start: "2050-01-01T00:00:00Z"},
		"has no offset from UTC":     {Cron: "@daily", Start: "2031-01-01 09:00"},
		"is negative":                {Cron: "@daily", Count: -1},
		"not all, last or none":      {Cron: "@daily", Missed: "some"},
	} {
		r, err := in.Rule(now)
		if err == nil {
			_, err = r.First(now.UnixMilli())
		}
		assert.ErrorContains(t, err, cause)
	}
}

// Each minute of the clock on the wall fires when that is first shown or passed.
func TestFiringsAreThoseOfAWalkThroughTheMinutes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, name := range []string{"Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll"} {
		zone, err := schedule.Zone(name)
		require.NoError(t, err)
		for change, n := now, 0; n < 4; n++ {
			_, change = change.In(zone).ZoneBounds()
			step := 1 + random.IntN(45)
			r, err := schedule.Input{Cron: fmt.Sprintf("*/%d * * * *", step), Zone: name}.Rule(now)
			require.NoError(t, err)
			clock := func(at time.Time) int64 { _, offset := at.In(zone).Zone(); return (at.Unix() + int64(offset)) / 60 }
			last := change.Add(-4 * time.Hour)
			for at, shown := last, clock(last); at.Before(change.Add(4 * time.Hour)); at = at.Add(time.Minute) {
				fires := false
				for ; shown < clock(at); shown++ {
					fires = fires || (shown+1)%60%int64(step) == 0
				}
				if fires {
					next, err := r.Next(last.UnixMilli())
					require.NoError(t, err)
					require.Equal(t, at.UTC(), time.UnixMilli(next).UTC(), "every %d minutes in %s", step, name)
					last = at
				}
			}
		}
	}
}

func TestWhatFollowsAnOutage(t *testing.T) {
	const hour = int64(time.Hour / time.Millisecond)
	for missed, want := range map[string][]int64{"all": {1, 2, 3, 4}, "LAST": {3, 4}, "none": {4}} {
		for _, in := range []schedule.Input{{Cron: "@hourly"}, {Every: "1h"}} {
			in.Missed, in.End = missed, "+4h"
			r, err := in.Rule(now)
			require.NoError(t, err)
			var written []int64
			for dueAt := now.UnixMilli() + hour; dueAt != 0; {
				write, after, next, err := r.Turn(dueAt, now.UnixMilli()+3*hour+hour/2)
				require.NoError(t, err)
				if write {
					written = append(written, (dueAt-now.UnixMilli())/hour)
				}
				r, dueAt = after, next
			}
			assert.Equal(t, want, written, missed)
			assert.EqualValues(t, len(want), r.Fired)
		}
	}
}

func TestGoldenRule(t *testing.T) {
	const golden = `{"name":"bill","cron":"0 9 1 * *","zone":"Europe/Berlin","every":1,"anchor":2,"start":3,"end":4,"count":5,"missed":"all","paused":true,"fired":6,"last":7,"set":8}`
	r := schedule.Rule{
		Name: "bill", Cron: "0 9 1 * *", Zone: "Europe/Berlin", Every: 1, Anchor: 2, Start: 3, End: 4, Count: 5, Missed: schedule.All, Paused: true, Fired: 6, LastAt: 7, SetAt: 8,
	}
	assert.JSONEq(t, golden, string(r.Encode()))
	got, err := schedule.Decode([]byte(golden))
	require.NoError(t, err)
	assert.Equal(t, r, got)
}
