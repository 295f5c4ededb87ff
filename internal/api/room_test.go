package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestUploadsThatStallShutOutOnlyLargeRequests(t *testing.T) {
	g := newGroup(t)
	h := Handler(Options{Sidecar: g.nodes[0], Log: zap.NewNop(), Now: time.Now})
	post := func(body io.Reader) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		h.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/v1/cancel", body))
		return answer
	}
	cancel := func(padding int) *httptest.ResponseRecorder {
		return post(strings.NewReader(`{"topic": "orders", "ids": ["10:0:0"]}` + strings.Repeat(" ", padding)))
	}
	var stalled sync.WaitGroup
	var uploads []*io.PipeWriter
	for range bodyRoom / MaxBody {
		body, upload := io.Pipe()
		stalled.Go(func() { post(body) })
		_, err := upload.Write(make([]byte, MaxBody))
		require.NoError(t, err)
		_, err = upload.Write(nil) // which waits for the next read, and so for the last to have taken its room
		require.NoError(t, err)
		uploads = append(uploads, upload)
	}
	refused := cancel(1 << 20)
	assert.Equal(t, http.StatusServiceUnavailable, refused.Code)
	assert.Equal(t, "1", refused.Header().Get("Retry-After"))
	assert.Equal(t, http.StatusOK, cancel(0).Code)

	for _, upload := range uploads {
		require.NoError(t, upload.Close())
	}
	stalled.Wait()
	for range 4 {
		assert.Equal(t, http.StatusOK, cancel(MaxBody-100).Code)
	}
}

func TestABodyOfTooManyValuesIsRefusedUndecoded(t *testing.T) {
	g := newGroup(t)
	status, answer := g.nodes[0].raw(http.MethodPost, "/v1/cancel", `{"topic": "orders", "ids": [`+strings.Repeat(`"",`, 1_000_000)+`""]}`)
	assert.Equal(t, http.StatusRequestEntityTooLarge, status, answer)
	assert.Contains(t, answer, "and this has more")

	status, answer = g.nodes[0].raw(http.MethodPost, "/v1/cancel", `{"topic": "orders", "ids": [`+strings.Repeat(`"(10,0,0,-1)",`, MaxCancels-1)+`"10:0:0"]}`)
	assert.Equal(t, http.StatusOK, status, answer)
}
