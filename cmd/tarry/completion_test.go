package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestCompletion(t *testing.T) {
	sidecar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"topics": [{"topic": "persistent://public/default/orders-partition-0"},
			{"topic": "persistent://public/default/orders-partition-1"}, {"topic": "persistent://shop/eu/mail"}]}`)
	}))
	defer sidecar.Close()
	t.Setenv("TARRY_HTTP", sidecar.URL)
	offer := func(directive cobra.ShellCompDirective, words ...string) string {
		return strings.Join(append(words, fmt.Sprintf(":%d\n", directive)), "\n")
	}
	const noFiles = cobra.ShellCompDirectiveNoFileComp
	for typed, want := range map[string]string{
		"doc":                offer(noFiles, "doctor"),
		"run --tls-ce":       offer(noFiles, "--tls-cert"),
		"run --config ":      offer(cobra.ShellCompDirectiveDefault),
		"run --data-dir ":    offer(cobra.ShellCompDirectiveFilterDirs),
		"run --lead ":        offer(noFiles),
		"run --log-level ":   offer(noFiles, "debug", "info", "warn", "error"),
		"cancel ":            offer(noFiles, "orders", "shop/eu/mail"),
		"list pub":           offer(noFiles, "public/default/orders"),
		"get persistent://s": offer(noFiles, "persistent://shop/eu/mail"),
		"get orders ":        offer(noFiles),
	} {
		var out strings.Builder
		require.NoError(t, run(t.Context(), strings.Split(cobra.ShellCompNoDescRequestCmd+" "+typed, " "), nil, &out, io.Discard))
		require.Equal(t, want, out.String(), typed)
	}
}
