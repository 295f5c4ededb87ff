package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/auth"
	"github.com/stretchr/testify/require"
)

func TestManyCallsAndRefusalsDoNotFloodTheIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issued := 0
		c, err := newCredentials(func() (auth.Provider, error) {
			return auth.NewAuthenticationTokenFromSupplier(func() (string, error) { issued++; return "token", nil }), nil
		})
		require.NoError(t, err)
		for range time.Minute / time.Millisecond {
			_, err := c.recent()
			require.NoError(t, err)
			c.Renew()
			time.Sleep(time.Millisecond)
		}
		require.GreaterOrEqual(t, issued, int(time.Minute/issuerRest))
		require.LessOrEqual(t, issued, 2*int(time.Minute/issuerRest)+1)
	})
}
