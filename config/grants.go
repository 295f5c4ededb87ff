package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarry/internal/wire"
)

// minToken is the length below which a token could be guessed.
const minToken = 16

// Grant is a token, with the name under which its changes are logged.
type Grant struct {
	Name  string
	Role  Role
	Token Secret

	limits *limits // nil for none
}

// limits are the whole topics and the namespaces that a token reaches.
type limits struct{ topics, namespaces []string }

// Limited reports whether the token is for some topics only.
func (g Grant) Limited() bool { return g.limits != nil }

// Reaches reports whether the token is for a topic or partition, which is named in full.
func (g Grant) Reaches(topic string) bool {
	whole, _ := wire.SplitPartition(topic)
	return g.limits == nil || slices.Contains(g.limits.topics, whole) || slices.Contains(g.limits.namespaces, wire.NamespaceOf(whole))
}

// Role is what a token may do. See Includes for their order.
type Role int

// The roles. The zero Role needs no token.
const (
	RoleRead Role = iota + 1
	RoleCancel
	RoleAdmin
	RoleSend
)

var (
	roles = []string{"none", "read", "cancel", "admin", "send"}
	ranks = []Role{0, RoleRead, RoleCancel, RoleSend, RoleAdmin}
)

func (r Role) String() string { return roles[r] }

// Includes reports whether r may do all that another may: each of read, cancel, send
// and admin includes those before it.
func (r Role) Includes(other Role) bool { return slices.Index(ranks, r) >= slices.Index(ranks, other) }

// Grants reads the tokens file, whose lines are "NAME ROLE TOKEN", and then any limits.
// With no file, anyone on the machine is an admin. Its errors quote nothing from the
// file, since any word there may be a token out of place.
func (a Access) Grants() (all []Grant, problems error) {
	path := a.TokensFile
	if path == "" {
		return nil, nil
	}
	content, err := tokenFile(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(content, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		g, err := grantOf(words)
		if err == nil && slices.ContainsFunc(all, func(o Grant) bool { return o.Token == g.Token }) {
			err = errors.New("an earlier line has the same token")
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s, line %d: %w", path, i+1, err))
			continue
		}
		all = append(all, g)
	}
	if len(all) == 0 && problems == nil {
		problems = fmt.Errorf("%s has no token", path)
	}
	return all, problems
}

var errGrantForm = errors.New("wants a name, a role and a token, with spaces between, and then only topic=NAME or namespace=NAME")

func grantOf(words []string) (g Grant, err error) {
	if len(words) < 3 {
		return g, errGrantForm
	}
	g = Grant{Name: words[0], Role: Role(slices.Index(roles, strings.ToLower(words[1]))), Token: Secret(words[2])}
	g.limits, err = limitsOf(words[3:])
	switch {
	case err != nil:
		return g, err
	case g.Role < RoleRead:
		return g, errors.New("the second word must be read, cancel, send or admin")
	case len(g.Token) < minToken:
		return g, fmt.Errorf("a token needs at least %d characters", minToken)
	}
	return g, nil
}

// limitsOf reads the words after a token, up to a comment.
func limitsOf(words []string) (*limits, error) {
	if comment := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "#") }); comment >= 0 {
		words = words[:comment]
	}
	if len(words) == 0 {
		return nil, nil
	}
	l := new(limits)
	for n, word := range words {
		kind, names, _ := strings.Cut(strings.TrimRight(word, ","), "=")
		list, read := &l.topics, businessTopic
		switch strings.TrimSuffix(strings.ToLower(kind), "s") {
		case "topic":
		case "namespace":
			list, read = &l.namespaces, businessNamespace
		default:
			return nil, errGrantForm
		}
		for name := range strings.SplitSeq(names, ",") {
			full, err := read(name)
			if err != nil {
				return nil, fmt.Errorf("word %d does not name a whole topic, or a namespace as tenant/namespace", n+4)
			}
			*list = append(*list, full)
		}
	}
	return l, nil
}
