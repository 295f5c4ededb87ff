package config

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBeyondLoopbackHTTPNeedsTokens(t *testing.T) {
	tokens := write(t, "tokens", "\ufeff# name role token\r\n\r\nshop  Cancel\t0123456789abcdef # since May\r\n")
	for _, args := range [][]string{{"--http", ":7650"}, {"--http", "0.0.0.0:7650"}, {"--http", "[::]:7650"}, {"--http", "host.example:80"}, {"--http-advertise", "10.0.0.5"}} {
		args = append(args, "--topic", "orders")
		_, err := Parse(args...)
		assert.ErrorContains(t, err, "needs http-tokens-file", args)
		c, err := Parse(append(args, "--http-tokens-file", tokens)...)
		require.NoError(t, err)
		grants, err := c.Access.Grants()
		require.NoError(t, err)
		assert.Equal(t, []Grant{{Name: "shop", Role: RoleCancel, Token: "0123456789abcdef"}}, grants)
		assert.NotContains(t, fmt.Sprint(grants), "0123")
	}
}

func TestABadTokensFileIsNamedAndNeverQuoted(t *testing.T) {
	const token = "s3cret-s3cret-s3cret"
	for text, cause := range map[string]string{
		token: "line 1: wants a name", "a " + token + " admin": "must be read, cancel, send or admin", "a none " + token: "must be read",
		"a read s3cret": "at least 16", "a read " + token + "\nb admin " + token: "line 2: an earlier line", "# nothing": "has no token",
		"a read " + token + " orders": "only topic=NAME", "a read " + token + " topic=": "word 4 does not name", "a read " + token + " namespace=" + token: "word 4",
	} {
		_, err := Parse("--topic", "orders", "--http-tokens-file", write(t, "tokens", text))
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "s3cret")
	}
	_, err := Parse("--topic", "orders", "--http-tokens-file", token)
	require.ErrorContains(t, err, "cannot read the file")
	assert.NotContains(t, err.Error(), "s3cret")
}

func TestHTTPAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"7650": "http://127.0.0.1:7650", ":7650": "http://127.0.0.1:7650", "[::]:1": "http://127.0.0.1:1", "[::1]:1": "http://[::1]:1",
		"HTTP://Localhost:7650/": "http://localhost:7650", "https://tarry.example": "https://tarry.example:443",
	} {
		var c Config
		var err error
		c.HTTP, err = c.Access.address(typed)
		require.NoError(t, err)
		assert.Equal(t, want, c.URL())
	}
	for typed, want := range map[string]string{"10.0.0.5": "//10.0.0.5", "2001:db8::7": "//[2001:db8::7]", "a:1": "//a:1", "https://a/": "https://a"} {
		got, err := advertised(typed)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
