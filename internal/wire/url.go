package wire

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
)

// URL is a cluster address as Pulsar's clients take it: a scheme and one or
// more hosts, as in pulsar://h1:6650,h2:6650/.
type URL struct {
	Scheme string
	Hosts  []string // each host:port
}

var defaultPorts = map[string]string{"pulsar": "6650", "pulsar+ssl": "6651", "http": "80", "https": "443"}

// ParseServiceURL reads a pulsar:// or pulsar+ssl:// URL.
func ParseServiceURL(s string) (URL, error) { return parseURL(s, "pulsar", "pulsar+ssl") }

// ParseAdminURL reads an http:// or https:// URL.
func ParseAdminURL(s string) (URL, error) { return parseURL(s, "http", "https") }

func parseURL(s string, schemes ...string) (URL, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(s), "://")
	u := URL{Scheme: strings.ToLower(scheme)}
	if strings.Contains(s, "@") { // said first, and without quoting a password
		return URL{}, fmt.Errorf("a URL must not hold a user name or password")
	}
	if !slices.Contains(schemes, u.Scheme) {
		return URL{}, fmt.Errorf("%q must start with %s://", s, strings.Join(schemes, ":// or "))
	}
	for host := range strings.SplitSeq(rest, ",") {
		host = strings.TrimPrefix(strings.TrimSpace(host), scheme+"://")
		one, err := url.Parse("//" + strings.TrimRight(host, "/"))
		if err != nil || one.Hostname() == "" || one.Path != "" || one.RawQuery != "" {
			return URL{}, fmt.Errorf("%q: %q is not a host or host:port", s, host)
		}
		port := one.Port()
		if port == "" {
			port = defaultPorts[u.Scheme]
		}
		u.Hosts = append(u.Hosts, net.JoinHostPort(strings.ToLower(one.Hostname()), port))
	}
	return u, nil
}

// TLS reports whether the scheme asks for TLS.
func (u URL) TLS() bool { return u.Scheme == "pulsar+ssl" || u.Scheme == "https" }

func (u URL) String() string { return u.Scheme + "://" + strings.Join(u.Hosts, ",") }

// Dial connects to host, through TLS if u's scheme asks for it. A nil config
// trusts the system's roots.
func (u URL) Dial(ctx context.Context, host string, config *tls.Config) (net.Conn, error) {
	if u.TLS() {
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", host)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", host)
}

// TLSSource gives the TLS settings for one connection, so that rotated files
// take effect. A nil source trusts the system's roots.
type TLSSource func() (*tls.Config, error)

// DialFresh is Dial with what source gives now.
func (u URL) DialFresh(ctx context.Context, host string, source TLSSource) (net.Conn, error) {
	if source == nil || !u.TLS() {
		return u.Dial(ctx, host, nil)
	}
	config, err := source()
	if err != nil {
		return nil, err
	}
	return u.Dial(ctx, host, config)
}
