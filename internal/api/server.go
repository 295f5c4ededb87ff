// Package api is the sidecar's HTTP interface, and the client that the command
// line uses to reach it.
package api

import (
	"encoding/json"
	"fmt"
	"net/http"

	"tarry/internal/gateway"
	"tarry/internal/sidecar"
	"tarry/internal/version"
)

// headerForwarded marks a request from another instance, which is never passed on.
const headerForwarded = "Tarry-Forwarded"

// Handler serves the API of a sidecar, a gateway or both. Either may be nil.
func Handler(s *sidecar.Sidecar, g *gateway.Gateway) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if s != nil {
			if err := s.Ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) {
		status := Status{Status: sidecar.Status{Version: version.String(), Ready: true}}
		if s != nil {
			status.Status = s.Status()
		}
		if g != nil {
			status.Gateway = new(g.Stats())
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status) // fails only if the client has gone
	})
	return mux
}
