package cluster

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// adminTransport sends admin calls to whichever host of the admin URL answers,
// and reads the brokers' clock off the responses.
type adminTransport struct {
	next    http.RoundTripper
	hosts   []string
	current atomic.Int64
	clock   *clock
}

func (t *adminTransport) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	// The broker would read a plus in a name as a space.
	req.URL.RawPath = strings.ReplaceAll(req.URL.EscapedPath(), "+", "%2B")
	current := t.current.Load()
	redirected := original.Response != nil
	if !redirected {
		req.URL.Host, req.Host = t.hosts[int(current)%len(t.hosts)], ""
	}
	sentAt := time.Now()
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		if !redirected {
			t.current.CompareAndSwap(current, current+1)
		}
		return nil, err
	}
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		t.clock.observe(date, sentAt, time.Now())
	}
	return resp, nil
}
