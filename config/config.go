// Package config is tarry's settings: their names, defaults and rules.
//
// Each setting is a flag, a key of the config file and a TARRY_ variable. A flag
// beats a variable, which beats the file. Load either returns a Config that is
// valid as a whole, or an error with one line for every problem.
//
// The exported names here serve tarry's other packages.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"tarry/internal/cluster"
	"tarry/internal/message"
	"tarry/internal/wire"
	"tarry/topics"
	"tarry/wheel"
)

// Config is every setting, parsed.
type Config struct {
	ServiceURL, AdminURL wire.URL
	Security             Security

	Selection           cluster.Selection
	SharedSubscriptions []string
	// IgnoredSubscriptions get both original and copy, whatever their type.
	IgnoredSubscriptions []string
	Expiry               message.Expiries
	// ExpiryConfiguredOnly spares the topics that have no rule in Expiry.
	ExpiryConfiguredOnly bool
	Routes               message.Routes
	Idle                 Idle
	intake               intake
	intakes              map[string]intake // by whole topic

	IndexNamespace string
	Levels         []time.Duration
	Lead           time.Duration
	Shards         int
	// MaxLead is how early the copies of a large burst may be written. 0 is no earlier than Lead.
	MaxLead time.Duration

	// History is how long what became of a message is kept in Pulsar. 0 is not at all.
	History time.Duration

	DataDir     string
	CatchUpRate int
	UnloadAbove int

	HTTP    string
	Access  Access
	Gateway Gateway

	LogLevel zapcore.Level
	LogJSON  bool
}

// Gateway is the gateway's settings. It is off if Listen is empty.
type Gateway struct {
	Listen, Advertise            string
	Only                         bool
	TLSCert, TLSKey              string
	MaxConnections, MaxMappedIDs int
	HandshakeTimeout             time.Duration
}

// Layout returns the shape of the index.
func (c Config) Layout() topics.Layout {
	w, _ := wheel.New(c.Levels, c.Lead) // which Load has checked
	return topics.Layout{Namespace: c.IndexNamespace, Wheel: w, Shards: c.Shards}
}

// check applies the rules that span settings. failed has those whose own
// problems are already named.
func (c Config) check(use Use, failed map[string]bool) (problems []error) {
	problem := func(key, format string, args ...any) {
		problems = append(problems, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
	}
	for _, topic := range c.Selection.Topics {
		if wire.NamespaceOf(topic) == c.IndexNamespace {
			problem("topic", "%s is in the index namespace, which is reserved for tarry", topic)
		}
	}
	if slices.Contains(c.Selection.Namespaces, c.IndexNamespace) {
		problem("namespace", "%s is the index namespace, which is reserved for tarry", c.IndexNamespace)
	}
	if len(c.Selection.Include)+len(c.Selection.Exclude) > 0 && len(c.Selection.Namespaces) == 0 && !failed["namespace"] {
		problem("namespace", "none is given, and include and exclude choose only among a namespace's topics")
	}
	for _, name := range c.IgnoredSubscriptions {
		if slices.Contains(c.SharedSubscriptions, name) {
			problem("ignore-subscription", "%q is a shared-subscription too: give it in one of them", name)
		}
	}
	if c.MaxLead != 0 && c.MaxLead < c.Lead {
		problem("max-lead", "%v is less than the lead, %v: give at least that, or 0", c.MaxLead, c.Lead)
	}
	if (c.Gateway.TLSCert == "") != (c.Gateway.TLSKey == "") {
		problem("gateway-tls-cert", "it and gateway-tls-key must be given together")
	}
	problems = append(problems, c.checkRoutes()...)
	problems = append(problems, c.checkIntakes()...)
	if !failed["intake"] {
		problems = append(problems, c.checkBatching()...)
	}
	problems = append(problems, c.checkSecurity(failed)...)
	if use != Run {
		return problems
	}
	problems = append(problems, c.checkAccess(failed)...)
	if c.Gateway.Only && c.Gateway.Listen == "" && !failed["gateway"] {
		problem("gateway", "gateway-only needs an address to listen on, such as 127.0.0.1:7651")
	}
	if !c.Gateway.Only && len(c.Selection.Topics)+len(c.Selection.Namespaces) == 0 && !failed["topic"] && !failed["namespace"] && !failed["route"] {
		problem("topic", "nothing to serve: give at least one topic or namespace")
	}
	return problems
}

func businessTopic(typed string) (string, error) {
	topic, err := wire.ParseTopic(typed)
	if err != nil {
		return "", err
	}
	if wire.IsSystem(topic) {
		return "", fmt.Errorf("%q is reserved for the broker", typed)
	}
	if whole, index := wire.SplitPartition(topic); index >= 0 {
		return "", fmt.Errorf("%q is one partition: name the whole topic, %s", typed, whole)
	}
	return topic, nil
}

func businessNamespace(typed string) (string, error) {
	namespace, err := wire.ParseNamespace(typed)
	if namespace == "pulsar/system" {
		return "", fmt.Errorf("%q is reserved for the broker", typed)
	}
	return namespace, err
}

// indexNamespace refuses the namespaces whose policies tarry must not change.
func indexNamespace(typed string) (string, error) {
	namespace, err := businessNamespace(typed)
	if namespace == "public/default" || namespace == "public/functions" {
		return "", fmt.Errorf("%q is reserved: the index needs a namespace of its own, whose policies tarry sets", typed)
	}
	return namespace, err
}

func subscriptionName(typed string) (string, error) {
	if message.IsOwnSubscription(typed) {
		return "", fmt.Errorf("%q is reserved: it is one of tarry's own", typed)
	}
	return typed, nil
}

// configuredOnly reads the expiry setting.
func configuredOnly(typed string) (bool, error) {
	switch strings.ToLower(typed) {
	case "all":
		return false, nil
	case "configured":
		return true, nil
	}
	return false, fmt.Errorf("%q is neither all nor configured", typed)
}

func checkLevels(levels []time.Duration) error {
	_, err := wheel.New(levels, 0)
	if len(levels) > 8 {
		err = errors.Join(err, errors.New("at most 8 levels are allowed"))
	}
	return err
}
