package sidecar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"tarry/config"
	"tarry/internal/loop"
	"tarry/internal/message"
)

// digest sums up the settings that decide what becomes of a message. Their order
// does not count. One that is not given adds nothing, so releases can add more.
func digest(c config.Config) string {
	lines := []string{"lead " + c.Lead.String()}
	add := func(words ...any) { lines = append(lines, fmt.Sprintln(words...)) }
	for key, names := range map[string][]string{
		"topic": c.Selection.Topics, "namespace": c.Selection.Namespaces,
		"shared": c.SharedSubscriptions, "ignored": c.IgnoredSubscriptions,
	} {
		for _, name := range names {
			add(key, name)
		}
	}
	for _, pattern := range c.Selection.Include {
		add("include", pattern)
	}
	for _, pattern := range c.Selection.Exclude {
		add("exclude", pattern)
	}
	for from, r := range c.Routes {
		add("route", from, r.To, r.Delay, r.DeadLetter)
	}
	for topic, e := range c.Expiry {
		add("expiry", topic, e.TTL, e.DeadLetter)
	}
	for _, topic := range append([]string{""}, c.Selection.Topics...) {
		if intake := c.IntakeOf(topic); intake != (message.Intake{Way: message.ByTap}) {
			add("intake", topic, intake)
		}
	}
	if c.MaxLead > c.Lead {
		add("max-lead", c.MaxLead)
	}
	if c.ExpiryConfiguredOnly {
		add("expiry configured")
	}
	slices.Sort(lines)
	sum := sha256.Sum256(fmt.Append(nil, slices.Compact(lines)))
	return fmt.Sprintf("%x", sum[:6])
}

// differing returns the instances whose settings are known to differ from this one's.
func (s *Sidecar) differing() (ids []string) {
	for _, m := range s.Members() {
		if m.Settings != "" && m.Settings != s.self.Settings {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func (s *Sidecar) reportDiffering(ctx context.Context) error {
	for reported := []string(nil); ; {
		ids := s.differing()
		if len(ids) > 0 && !slices.Equal(ids, reported) {
			s.log.Warn("other instances have other topics, routes or rules, so a takeover would change what is served", zap.Strings("instances", ids))
		}
		reported = ids
		if err := loop.Sleep(ctx, 5*time.Second); err != nil {
			return err
		}
	}
}
