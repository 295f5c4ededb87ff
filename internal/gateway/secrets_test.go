package gateway_test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/wire"
)

// A certificate is self-signed, for 127.0.0.1.
type certificate struct {
	pair          tls.Certificate
	file, keyFile string
}

func newCertificate(t testing.TB) certificate {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	dir := t.TempDir()
	c := certificate{file: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
	require.NoError(t, os.WriteFile(c.file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.NoError(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	c.pair, err = tls.LoadX509KeyPair(c.file, c.keyFile)
	require.NoError(t, err)
	return c
}

func (c certificate) serving() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.pair}}
}

func (c certificate) trusting() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.pair.Leaf)
	return &tls.Config{RootCAs: roots}
}

func fixed(c *tls.Config) wire.TLSSource {
	return func() (*tls.Config, error) { return c, nil }
}

// bearer is a token, as tarry's own client takes it.
type bearer string

func (bearer) Name() string               { return "token" }
func (b bearer) GetData() ([]byte, error) { return []byte(b), nil }
func (bearer) Renew()                     {}

// An issuer is the secret key of a broker's token authentication.
type issuer string

func newIssuer() issuer { return issuer(rand.Text() + rand.Text()) }

func (i issuer) setting() string {
	return "data:;base64," + base64.StdEncoding.EncodeToString([]byte(i))
}

func (i issuer) token(role string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, role, time.Now().Add(life).Unix()))
	mac := hmac.New(sha256.New, []byte(i))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}
