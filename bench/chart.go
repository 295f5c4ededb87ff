package bench

import (
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strings"
)

//go:embed page.html
var pageText string

var templates = template.Must(template.New("").Parse(pageText))

// The plot's edges, within the 560 by 280 of the template.
const (
	plotLeft, plotRight = 64, 540
	plotTop, plotBottom = 56, 244
)

// colours are by a subject's place in subjects. They are Okabe and Ito's, which
// the colour-blind can tell apart, and then three of Tol's.
var colours = []string{"#d55e00", "#e69f00", "#cc79a7", "#666666", "#0072b2", "#56b4e9", "#009e73", "#000000", "#332288", "#882255", "#999933"}

// chart is one curve of a scenario, with a line for each subject.
type chart struct {
	Title          string
	Lines          []line
	XTicks, YTicks []tick

	file string
}

type line struct {
	Subject, Colour, Points string
	LegendAt                int
}

type tick struct {
	At    int
	Label string
}

func charts(scenario string, runs []result) (all []chart) {
	for _, c := range curves {
		var longest, lowest, highest float64
		for _, r := range runs {
			for _, p := range r.Curves[c.key] {
				longest, lowest, highest = max(longest, p[0]), min(lowest, p[1]), max(highest, p[1])
			}
		}
		if longest == 0 {
			continue
		}
		x, xTicks := axis(0, longest, plotLeft, plotRight)
		y, yTicks := axis(lowest, highest, plotBottom, plotTop)
		one := chart{Title: scenario + ": " + c.label, XTicks: xTicks, YTicks: yTicks, file: scenario + "-" + c.key + ".svg"}
		legendAt := plotLeft
		for _, r := range runs {
			var points strings.Builder
			for _, p := range r.Curves[c.key] {
				fmt.Fprintf(&points, "%.1f,%.1f ", x(p[0]), y(p[1]))
			}
			if points.Len() > 0 {
				colour := colours[slices.IndexFunc(subjects, func(s subject) bool { return s.name == r.Subject })]
				one.Lines = append(one.Lines, line{r.Subject, colour, points.String(), legendAt})
				legendAt += 32 + 7*len(r.Subject)
			}
		}
		all = append(all, one)
	}
	return all
}

// axis widens a range to round numbers, and lays it between two coordinates.
func axis(low, high, from, to float64) (place func(float64) float64, ticks []tick) {
	const mostSteps = 6
	high = max(high, low+1)
	step := 1.0
	for i := 0; (high-low)/step > mostSteps; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	low, high = math.Floor(low/step)*step, math.Ceil(high/step)*step
	place = func(v float64) float64 { return from + (v-low)/(high-low)*(to-from) }
	for v := low; v <= high; v += step {
		ticks = append(ticks, tick{int(math.Round(place(v))), number(v)})
	}
	return place, ticks
}
