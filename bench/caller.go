package bench

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// A caller makes requests over one connection of its own. It leaves more of the CPU to
// tarry than an http.Client, which passes each request between three goroutines.
type caller struct {
	conn    net.Conn
	in      *bufio.Reader
	host    string
	request []byte
	answer  bytes.Buffer
}

// dialCaller returns a caller of a sidecar, which is closed when ctx ends.
func dialCaller(ctx context.Context, url string) (*caller, error) {
	host := strings.TrimPrefix(url, "http://")
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return &caller{conn: conn, in: bufio.NewReader(conn), host: host}, nil
}

func (c *caller) post(path string, request, answer any) error {
	const form = "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	c.request = fmt.Appendf(c.request[:0], form, path, c.host, len(body), body)
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.answer.Reset()
	if _, err := c.answer.ReadFrom(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s: %.200s", path, resp.Status, &c.answer)
	}
	return json.Unmarshal(c.answer.Bytes(), answer)
}
