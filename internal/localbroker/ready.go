package localbroker

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const probeTimeout = 10 * time.Second

// brokerReady reports whether the broker has started and public/default, which
// a standalone creates last, exists.
func brokerReady(ctx context.Context, adminURL string, settings map[string]string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	get := func(path string) (ok bool) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, adminURL+path, nil)
		if err != nil {
			return false
		}
		req.Close = true
		// With token authentication on, borrow the token that the broker uses itself.
		if token, found := strings.CutPrefix(settings["brokerClientAuthenticationParameters"], "token:"); found {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
		// Under any other authentication, a refusal is the only sign of life.
		return resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusUnauthorized
	}
	return get("/admin/v2/brokers/ready") && get("/admin/v2/namespaces/public/default")
}

func listening(port int) func(context.Context) bool {
	return func(ctx context.Context) bool {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(port))
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
}
