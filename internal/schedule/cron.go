package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for machines that have no zones of their own

	lru "github.com/hashicorp/golang-lru/v2"
	cron "github.com/netresearch/go-cron"
	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

const (
	mostText = 256
	// The rarest day that comes at all, 29 February on one weekday, does so within searchYears.
	searchYears = 40
)

var (
	// If both the day of the month and of the week are given, either will do, as in Unix.
	parser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
		cron.DowOrDom | cron.DomL | cron.DomW | cron.DowNth | cron.DowLast).WithMaxSearchYears(searchYears)
	calendars, _ = lru.New[[2]string, calendar](1000) // which fails only for a size of 0
)

// calendar is a cron expression in a zone.
type calendar struct {
	// clocks gives readings of a clock on the wall, as times in UTC.
	clocks cron.Schedule
	zone   *time.Location
}

func calendarOf(expression, zone string) (c calendar, err error) {
	if c, known := calendars.Get([2]string{expression, zone}); known {
		return c, nil
	}
	c.clocks, err = parseCron(expression)
	if err != nil {
		return c, fmt.Errorf("cron: %w", err)
	}
	c.zone, err = Zone(zone)
	if err != nil {
		return c, fmt.Errorf("zone: %w", err)
	}
	calendars.Add([2]string{expression, zone}, c)
	return c, nil
}

// tidyCron gives an expression single spaces, and takes off quotes that a shell has left.
func tidyCron(typed string) string {
	return strings.Trim(strings.Join(strings.Fields(typed), " "), `"'“”‘’ `)
}

func parseCron(expression string) (cron.Schedule, error) {
	lower, fields := strings.ToLower(expression), len(strings.Fields(expression))
	switch {
	case len(expression) > mostText:
		return nil, fmt.Errorf("it has over %d characters", mostText)
	case strings.Contains(lower, "tz="):
		return nil, fmt.Errorf("%q has a zone in it: give that as the zone", expression)
	case strings.HasPrefix(lower, "@every"):
		return nil, fmt.Errorf("%q is an interval: give that as every", expression)
	case strings.HasPrefix(lower, "@"):
		expression = lower
	case fields != 5 && fields != 6:
		return nil, fmt.Errorf("%q has %d fields, and wants minute, hour, day, month and weekday, perhaps after the second", expression, fields)
	}
	clocks, err := parser.Parse("TZ=UTC " + expression)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", expression, err)
	}
	return clocks, nil
}

// Zone reads a zone's name, in any letter case. "" is UTC.
func Zone(typed string) (*time.Location, error) {
	name := strings.Join(strings.Fields(typed), "_")
	if len(name) > mostText {
		return nil, fmt.Errorf("it has over %d characters", mostText)
	}
	if strings.EqualFold(name, "local") {
		return nil, errors.New(`"Local" differs from machine to machine: give a name such as Europe/Berlin`)
	}
	titled := strings.ReplaceAll(cases.Title(language.Und).String(strings.NewReplacer("_", " ").Replace(name)), " ", "_")
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is not the name of a zone, such as Europe/Berlin or UTC", typed)
}

// next returns the first time after another, or the zero time.
func (c calendar) next(after time.Time) time.Time {
	for clock := after.Add(c.offset(after)).UTC(); ; {
		clock = c.clocks.Next(clock)
		if clock.IsZero() {
			return clock
		}
		if at := c.first(clock); at.After(after) {
			return at
		}
	}
}

func (c calendar) offset(at time.Time) time.Duration {
	_, seconds := at.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// first returns when the zone's clocks first show a reading, or jump over it.
func (c calendar) first(clock time.Time) time.Time {
	const day = 24 * time.Hour
	before, after := c.offset(clock.Add(-day)), c.offset(clock.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if at := clock.Add(-offset); c.offset(at) == offset {
			return at
		}
	}
	jumpAt, _ := clock.Add(-before).In(c.zone).ZoneBounds()
	return jumpAt.UTC()
}
