package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// adminCounter is a proxy of the admin API that keeps each request's first line.
type adminCounter struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
}

func (e *env) countAdmin() *adminCounter {
	target, err := url.Parse(e.broker.AdminURL())
	require.NoError(e, err)
	a, proxy := new(adminCounter), httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.requests = append(a.requests, r.Method+" "+r.URL.Path)
		a.mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	e.Cleanup(a.Close)
	return a
}

func (a *adminCounter) count(pattern string) (n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	match := regexp.MustCompile(pattern)
	for _, request := range a.requests {
		if match.MatchString(request) {
			n++
		}
	}
	return n
}

// network stands between a sidecar and the broker. While it is cut, connections
// stay open and no byte moves; what was held back arrives when it is mended.
type network struct {
	e    *env
	gate sync.RWMutex
	open atomic.Int64 // connections
	// args make a sidecar use the network.
	args []string
}

func (e *env) network(adminURL string) *network {
	n := &network{e: e}
	// Without a gateway, look-ups would name the broker's own address.
	gateway := e.start("--gateway-only", "--gateway", "127.0.0.1:0")
	admin, err := url.Parse(adminURL)
	require.NoError(e, err)
	n.args = []string{"--service-url", "pulsar://" + n.relay(gateway.GatewayAddr()), "--admin-url", "http://" + n.relay(admin.Host)}
	return n
}

func (n *network) cut() (mend func()) {
	n.gate.Lock()
	mend = sync.OnceFunc(n.gate.Unlock)
	n.e.Cleanup(mend)
	return mend
}

func (n *network) relay(to string) (address string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(n.e, err)
	n.e.Cleanup(func() { _ = l.Close() })
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			go n.join(near, to)
		}
	}()
	return l.Addr().String()
}

func (n *network) join(near net.Conn, to string) {
	defer near.Close()
	n.open.Add(1)
	defer n.open.Add(-1)
	distant, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	pump := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, gated{src, &n.gate})
		_ = dst.Close()
	}
	go pump(near, distant)
	pump(distant, near)
}

type gated struct {
	from io.Reader
	gate *sync.RWMutex
}

func (g gated) Read(b []byte) (int, error) {
	n, err := g.from.Read(b)
	g.gate.RLock()
	defer g.gate.RUnlock()
	return n, err
}
