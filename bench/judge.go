package bench

import "slices"

// A target is a limit on one of tarry's figures.
type target struct {
	text    string
	figure  *figure
	atLeast bool
	limit   limit
	// worst holds every run to it, not only the median.
	worst bool
	// only, if set, are the subjects that it is for; else all with tarry.
	only []string
	// when, if set, says which loads it is for.
	when func(Load) bool
}

func (t target) isFor(subject string) bool {
	return isTarry(subject) && (t.only == nil || slices.Contains(t.only, subject))
}

// A limit is worked out from the medians of a series and its rivals, which had the
// same load without tarry. It is false if they lack what it needs.
type limit func(own series, rivals []series) (float64, bool)

func fixed(n float64) limit { return func(series, []series) (float64, bool) { return n, true } }

// ofOwn is a multiple of another figure of the same subject.
func ofOwn(factor float64, f *figure) limit {
	return func(own series, _ []series) (float64, bool) {
		n, ok := own.median(f)
		return factor * n, ok
	}
}

// above is another limit, and a margin.
func above(margin float64, l limit) limit {
	return func(own series, rivals []series) (float64, bool) {
		n, ok := l(own, rivals)
		return n + margin, ok
	}
}

// ofLowest is a multiple of the lowest of the stock rivals' figures, but at least floor.
func ofLowest(factor float64, f *figure, floor float64) limit {
	return func(_ series, rivals []series) (float64, bool) {
		all := stockFigures(rivals, f)
		if all == nil {
			return 0, false
		}
		return max(floor, factor*slices.Min(all)), true
	}
}

// ofHighest is a multiple of the highest of the stock rivals' figures.
func ofHighest(factor float64, f *figure) limit {
	return func(_ series, rivals []series) (float64, bool) {
		all := stockFigures(rivals, f)
		if all == nil {
			return 0, false
		}
		return factor * slices.Max(all), true
	}
}

// ofPeer is a figure of one peer.
func ofPeer(name string, f *figure) limit {
	return func(_ series, rivals []series) (float64, bool) {
		i := slices.IndexFunc(rivals, func(s series) bool { return s.Subject == name })
		if i < 0 {
			return 0, false
		}
		return rivals[i].median(f)
	}
}

func stockFigures(rivals []series, f *figure) (all []float64) {
	for _, s := range rivals {
		if n, ok := s.median(f); ok && !isPeer(s.Subject) {
			all = append(all, n)
		}
	}
	return all
}

// The outcomes of a target.
const (
	met      = "met"
	missed   = "missed"
	unjudged = "not judged"
)

// verdict is a target's outcome for one subject. A figure that is not known is nil.
type verdict struct {
	Scenario string   `json:"scenario"`
	Subject  string   `json:"subject"`
	Target   string   `json:"target"`
	Figure   string   `json:"figure"`
	Measured *float64 `json:"measured"`
	Limit    *float64 `json:"limit"`
	Outcome  string   `json:"outcome"`
	// Worst says that Measured is of the worst run, not the median.
	Worst bool `json:"worst_run,omitempty"`

	target target
}

// judge applies a scenario's targets to its runs.
func (s *scenario) judge(runs []result) (all []verdict) {
	grouped := group(runs)
	for _, own := range grouped {
		rivals := slices.DeleteFunc(slices.Clone(grouped), func(other series) bool {
			return isTarry(other.Subject) || other.finished() == 0 || !other.runs[0].comparableTo(own.runs[0])
		})
		for _, t := range s.targets {
			if t.isFor(own.Subject) && (t.when == nil || t.when(own.runs[0].Load)) {
				all = append(all, t.judge(own, rivals))
			}
		}
	}
	return all
}

func (t target) judge(own series, rivals []series) verdict {
	v := verdict{Scenario: own.Scenario, Subject: own.Subject, Target: t.text, Figure: t.figure.key, Outcome: unjudged, Worst: t.worst, target: t}
	if n, ok := own.Figures[t.figure.key]; ok {
		v.Measured = new(t.measure(n))
	}
	if n, ok := t.limit(own, rivals); ok {
		v.Limit = &n
	}
	switch {
	case v.Measured == nil || v.Limit == nil || own.finished() == 0:
	case t.atLeast && *v.Measured < *v.Limit, !t.atLeast && *v.Measured > *v.Limit:
		v.Outcome = missed
	case t.worst && own.Unfinished > 0: // which may have been the worst
	default:
		v.Outcome = met
	}
	return v
}

func (t target) measure(n spread) float64 {
	switch {
	case !t.worst:
		return n.Median
	case t.atLeast:
		return n.Lowest
	default:
		return n.Highest
	}
}
