package daemon

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarry/config"
)

func TestTheAdvertisedURLIsOneThatOthersCanUse(t *testing.T) {
	name, err := os.Hostname()
	require.NoError(t, err)
	for _, c := range []struct{ given, cert, host, want string }{
		{"", "", "127.0.0.1", "http://127.0.0.1:7650"},
		{"", "", "0.0.0.0", "http://" + name + ":7650"},
		{"", "cert.pem", "", "https://" + name + ":7650"},
		{"//[2001:db8::7]", "", "::", "http://[2001:db8::7]:7650"},
		{"//a.example:80", "", "", "http://a.example:80"},
		{"https://a.example", "", "", "https://a.example"},
	} {
		got, err := advertise(config.Access{Advertise: c.given, TLSCert: c.cert}, c.host, "7650")
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}
