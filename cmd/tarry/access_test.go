package main

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/internal/api"
)

func saved(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestTokensAndTLSBetweenCommandAndInstances(t *testing.T) {
	s := newShop(t, 2)
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	cert := saved(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	const reader, shop = "token-of-a-reader", "token-of-the-shop"
	s.remote = []string{"--http-tls-ca", cert, "--http-token", "file:" + saved(t, []byte(shop+"\n"))}
	s.start("--http-tls-cert", cert, "--http-tls-ca", cert, "--http-tls-key", saved(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"--http-tokens-file", saved(t, []byte("# name role token\r\nprometheus read "+reader+"\r\nshop Cancel "+shop+"\r\n")))

	var id string
	for range 4 { // two on each partition, so that each is passed on once
		id = javaID(s.send("order", "", fromNow(time.Hour)))
		for n := range 2 {
			ask[api.Cancels](t, s, n, "cancel", s.topic, id)
		}
	}
	assert.ErrorContains(t, s.tarry(0, "", "get", s.topic, id, "--payload").err, "needs the admin role")
	assert.ErrorContains(t, s.tarry(0, "", "drain", s.topic).err, "needs the admin role")
	assert.Regexp(t, `(?s)is ready.*INSTANCE.*https://.*https://.*orders-partition-0 +served.*orders-partition-1 +served`, s.tarry(0, "", "status").out)
	s.remote = s.remote[:2]
	assert.ErrorContains(t, s.tarry(0, "", "status").err, "--http-token")
	s.remote = nil
	assert.ErrorContains(t, s.tarry(0, "", "status").err, "certificate")

	scrape, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.instances[0].URL()+"/metrics", nil)
	require.NoError(t, err)
	scrape.Header.Set("Authorization", "Bearer "+reader)
	resp, err := lender.Client().Do(scrape)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\ntarry_cancelled_total\{topic="[^"]+orders-partition-\d"\} 2\n.*tarry_lateness_seconds_count`, string(text))
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	// A server that hangs up at once stands for a sidecar that is not there.
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			_ = c.Close()
		}
	}()
	for cause, args := range map[string][]string{
		"write tarry get TOPIC ID":      {"get", "orders"},
		"write tarry list TOPIC":        {"list", "orders", "more"},
		"nothing to cancel":             {"cancel", "orders"},
		"not a message ID":              {"cancel", "orders", "order-7"},
		"is empty":                      {"cancel", "orders", "--key", ""},
		"either IDs or keys":            {"cancel", "orders", "-", "--key", "-"},
		"either --at TIME or --after":   {"reschedule", "orders", "1:2"},
		"is negative":                   {"list", "orders", "--limit", "-1"},
		"is tarry running, and is --ht": {"drain", "orders"},
	} {
		r := command(t.Context(), "", append(args, "--http", l.Addr().String())...)
		assert.ErrorContains(t, r.err, cause)
		assert.Equal(t, 1, r.code, cause)
	}
	assert.Equal(t, ran{}, command(t.Context(), "\n", "cancel", "orders", "-", "--http", l.Addr().String()), "an empty list is nothing to do")
}
