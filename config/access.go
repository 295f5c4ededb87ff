package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Access is who may use the HTTP API, and how it is reached.
type Access struct {
	// Advertise is this instance's URL as the others reach it, or "". It starts
	// with // if it was given with no scheme.
	Advertise string
	// TokensFile names the tokens that the server accepts; see Grants.
	TokensFile string
	// Token is what a command shows the server.
	Token                  Secret
	TLSCert, TLSKey, TLSCA string
	Pprof                  bool

	scheme string // of the HTTP address, if it was given as a URL
}

func accessSettings(c *Config) []setting {
	a := &c.Access
	// A command may share the sidecar's config file and yet be unable to read its
	// secrets, so these files are opened only by whoever needs them.
	path := func(s string) (string, error) { return expandHome(strings.TrimPrefix(s, "file://")), nil }
	return []setting{
		{"http", Remote, "ADDR", "127.0.0.1:7650", "the sidecar's HTTP address", one(&c.HTTP, a.address)},
		{"http-token", Remote, "TOKEN", "", "the token that commands show the sidecar, or file:PATH", one(&a.Token, bearer)},
		{"http-tls-ca", Remote, "FILE", "", "the certificates by which to trust a sidecar (default: the system's)", one(&a.TLSCA, optional(file))},
		{"http-tokens-file", 0, "FILE", "", "the tokens to accept, as lines of NAME ROLE TOKEN [topic=T] [namespace=N]; needed beyond loopback", one(&a.TokensFile, path)},
		{"http-tls-cert", 0, "FILE", "", "the certificate with which to serve HTTPS", one(&a.TLSCert, path)},
		{"http-tls-key", 0, "FILE", "", "the key of that certificate", one(&a.TLSKey, path)},
		{"http-advertise", 0, "URL", "", "where other instances reach this one (default: the HTTP address)", one(&a.Advertise, optional(advertised))},
		{"pprof", 0, "", "false", "serve Go's profiles to admins, under /debug/pprof/", one(&a.Pprof, boolean)},
	}
}

// Loopback reports whether a host name or address can only mean this machine.
func Loopback(host string) bool {
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// Scheme returns http or https.
func (a Access) Scheme() string {
	if a.scheme == "" && a.TLSCert != "" {
		return "https"
	}
	return cmp.Or(a.scheme, "http")
}

// URL returns where a command finds the sidecar.
func (c Config) URL() string {
	host, port, _ := net.SplitHostPort(c.HTTP) // which Load has checked
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return c.Access.Scheme() + "://" + net.JoinHostPort(host, port)
}

func (a *Access) address(s string) (string, error) {
	if !strings.Contains(s, "://") {
		return address(s)
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return "", errors.New("wants an address such as 127.0.0.1:7650 or https://tarry.example.com:7650, with no user or path")
	}
	a.scheme = u.Scheme
	return address(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])))
}

// checkAccess returns the problems of serving HTTP with these settings.
func (c Config) checkAccess(failed map[string]bool) (problems []error) {
	a := c.Access
	_, err := a.Grants()
	for _, err := range flatten(err) {
		problems = append(problems, fmt.Errorf("http-tokens-file: %w", err))
	}
	if host, _, _ := net.SplitHostPort(c.HTTP); !Loopback(host) && a.TokensFile == "" && !failed["http"] {
		problems = append(problems, fmt.Errorf("http: %s is not a loopback address, so it needs http-tokens-file", c.HTTP))
	}
	if u, _ := url.Parse(a.Advertise); a.Advertise != "" && !Loopback(u.Hostname()) && a.TokensFile == "" {
		problems = append(problems, fmt.Errorf("http-advertise: %s is not a loopback address, so it needs http-tokens-file", u.Host))
	}
	switch {
	case (a.TLSCert == "") != (a.TLSKey == ""):
		problems = append(problems, errors.New("http-tls-cert: it and http-tls-key must be given together"))
	case a.scheme == "https" && a.TLSCert == "":
		problems = append(problems, errors.New("http: an https address needs http-tls-cert and http-tls-key"))
	case a.scheme == "http" && a.TLSCert != "":
		problems = append(problems, errors.New("http: the address says http://, and yet http-tls-cert is given"))
	}
	return problems
}

// advertised takes a URL, or a host with or without a port, which becomes a URL with no scheme.
func advertised(s string) (string, error) {
	text := strings.TrimRight(s, "/")
	if ip, err := netip.ParseAddr(text); err == nil && ip.Is6() {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || !slices.Contains([]string{"", "http", "https"}, u.Scheme) {
		return "", errors.New("wants a URL such as http://10.0.0.5:7650")
	}
	return u.String(), nil
}

// bearer takes a token, or file:PATH for a file that holds one.
func bearer(s string) (_ Secret, err error) {
	if strings.HasPrefix(s, "file:") {
		s, err = tokenFile(s)
	}
	s = strings.TrimPrefix(strings.TrimSpace(s), "Bearer ")
	if len(strings.Fields(s)) > 1 {
		return "", errors.New("wants one token, with no spaces in it")
	}
	return Secret(s), err
}

func tokenFile(path string) (string, error) {
	content, err := ReadText(expandHome(strings.TrimPrefix(strings.TrimPrefix(path, "file:"), "//")))
	if err != nil {
		return "", fmt.Errorf("cannot read the file that it names: %w", cmp.Or(errors.Unwrap(err), err)) // the name may be a token, given by mistake
	}
	return content, nil
}
