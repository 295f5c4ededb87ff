package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tarry/internal/message"
	"tarry/internal/wire"
)

// Idle says how long a topic may be unused before tarry lets go of it.
type Idle struct {
	Default time.Duration
	ByTopic map[string]time.Duration
}

// After returns a whole topic's time, or 0 for never.
func (i Idle) After(topic string) time.Duration {
	if d, own := i.ByTopic[topic]; own {
		return d
	}
	return i.Default
}

var span = duration(0, message.MaxDelay)

// fields stores each key of an entry through its value, and names all that is wrong.
func fields(entry map[string]any, known map[string]value, required ...string) (problems []error) {
	given := map[string]bool{}
	for _, typed := range slices.Sorted(maps.Keys(entry)) {
		key := strings.ToLower(strings.TrimSpace(typed))
		if v, exists := known[key]; !exists {
			problems = append(problems, fmt.Errorf("%s: unknown key; the keys are %s", typed, strings.Join(slices.Sorted(maps.Keys(known)), ", ")))
		} else if err := v.set(entry[typed]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", key, err))
		}
		given[key] = true
	}
	for _, key := range required {
		if !given[key] {
			problems = append(problems, fmt.Errorf("%s: it is missing", key))
		}
	}
	return problems
}

func inEntry(n int, problems []error) (all error) {
	for _, err := range problems {
		all = errors.Join(all, fmt.Errorf("entry %d: %w", n+1, err))
	}
	return all
}

// entries is elements, for a list whose elements may be maps.
func entries(raw any) []any {
	if entry, is := raw.(map[string]any); is {
		return []any{entry}
	}
	return elements(raw)
}

// topicEntries takes names, and maps that say more of a topic.
func (c *Config) topicEntries() value {
	c.Expiry, c.Idle.ByTopic = message.Expiries{}, map[string]time.Duration{}
	c.intakes = map[string]intake{}
	return value{list: true, set: func(raw any) (problems error) {
		described := map[string]bool{}
		for n, element := range entries(raw) {
			entry, isMap := element.(map[string]any)
			if !isMap {
				problems = errors.Join(problems, many(&c.Selection.Topics, businessTopic).set(element))
				continue
			}
			name, rule, idle := "", message.Expiry{}, time.Duration(-1)
			own := noIntake
			known := own.fields()
			maps.Copy(known, map[string]value{
				"name": one(&name, businessTopic), "ttl": one(&rule.TTL, duration(time.Millisecond, message.MaxDelay)),
				"dead-letter": one(&rule.DeadLetter, deadLetter), "idle-after": one(&idle, span),
			})
			wrong := fields(entry, known, "name")
			if name != "" && described[name] {
				wrong = append(wrong, fmt.Errorf("name: an earlier entry describes %s too", name))
			} else if name != "" && name == rule.DeadLetter {
				wrong = append(wrong, errors.New("dead-letter: it is the topic itself"))
			}
			described[name] = true
			if wrong != nil {
				problems = errors.Join(problems, inEntry(n, wrong))
				continue
			}
			c.Selection.Topics = append(c.Selection.Topics, name)
			if rule != (message.Expiry{}) {
				c.Expiry[name] = rule
			}
			if own != noIntake {
				c.intakes[name] = own
			}
			if idle >= 0 {
				c.Idle.ByTopic[name] = idle
			}
		}
		return problems
	}}
}

// routeEntries takes maps, or their like as text: from=wait,to=jobs. Routes in
// one text are parted by semicolons.
func (c *Config) routeEntries() value {
	c.Routes = message.Routes{}
	return value{list: true, set: func(raw any) (problems error) {
		var all []map[string]any
		for _, element := range entries(raw) {
			if entry, isMap := element.(map[string]any); isMap {
				all = append(all, entry)
				continue
			}
			s, err := text(element)
			problems = errors.Join(problems, err)
			for part := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ';' || r == '\n' }) {
				entry := map[string]any{}
				for field := range strings.FieldsFuncSeq(strings.TrimSpace(part), func(r rune) bool { return r == ',' }) {
					key, value, _ := strings.Cut(field, "=")
					entry[key] = value
				}
				if len(entry) > 0 {
					all = append(all, entry)
				}
			}
		}
		for n, entry := range all {
			from, r := "", message.Route{}
			wrong := fields(entry, map[string]value{
				"from": one(&from, businessTopic), "to": one(&r.To, destination),
				"delay": one(&r.Delay, span), "dead-letter": one(&r.DeadLetter, deadLetter),
			}, "from", "to")
			if _, taken := c.Routes[from]; taken {
				wrong = append(wrong, fmt.Errorf("from: an earlier route starts from %s too", from))
			}
			problems = errors.Join(problems, inEntry(n, wrong))
			if wrong == nil {
				c.Routes[from] = r
				if !slices.Contains(c.Selection.Topics, from) {
					c.Selection.Topics = append(c.Selection.Topics, from)
				}
			}
		}
		return problems
	}}
}

func destination(typed string) (string, error) {
	topic, err := wire.ParseAnyTopic(typed)
	if err != nil {
		return "", err
	}
	_, err = businessTopic(strings.TrimPrefix(topic, "non-"))
	return topic, err
}

func deadLetter(typed string) (string, error) {
	if topic, err := wire.ParseAnyTopic(typed); err == nil && !wire.IsPersistent(topic) {
		return "", fmt.Errorf("%q is not a persistent topic, so it would not keep dead letters", typed)
	}
	return businessTopic(typed)
}

// checkRoutes returns the problems that span routes and topics.
func (c Config) checkRoutes() (problems []error) {
	reserved := func(key, topic string) {
		if topic != "" && wire.NamespaceOf(topic) == c.IndexNamespace {
			problems = append(problems, fmt.Errorf("%s: %s is in the index namespace, which is reserved for tarry", key, topic))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(c.Expiry)) {
		reserved("topic", c.Expiry[topic].DeadLetter)
	}
	looped := map[string]bool{}
	for _, from := range slices.Sorted(maps.Keys(c.Routes)) {
		reserved("route", c.Routes[from].To)
		reserved("route", c.Routes[from].DeadLetter)
		if c.Idle.ByTopic[from] > 0 {
			problems = append(problems, fmt.Errorf("topic: %s is a route's source, so it cannot have idle-after: its messages would be missed", from))
		}
		if loop := c.loop([]string{from}); loop != nil && !looped[from] {
			for _, topic := range loop {
				looped[topic] = true
			}
			problems = append(problems, fmt.Errorf("route: messages would go round for ever: %s", strings.Join(loop, " → ")))
		}
	}
	return problems
}

// loop returns a way that goes on from path and back to its start, or nil.
func (c Config) loop(path []string) []string {
	last := path[len(path)-1]
	r, routed := c.Routes[last]
	if !routed {
		return nil
	}
	for _, next := range []string{r.To, r.DeadLetter, c.Expiry[last].DeadLetter} {
		if next == path[0] {
			return append(path, next)
		}
		if !slices.Contains(path, next) {
			if loop := c.loop(append(slices.Clip(path), next)); loop != nil {
				return loop
			}
		}
	}
	return nil
}
