package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarry/internal/doctor"
)

func TestDoctorExitsBySeverity(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer refusing.Close()
	args := []string{"doctor", "--json", "--admin-url", refusing.URL, "--service-url", "pulsar+ssl://" + refusing.Listener.Addr().String()}

	var out strings.Builder
	err := run(t.Context(), args, nil, &out, io.Discard)
	require.EqualError(t, err, "2 errors")
	require.Equal(t, 3, exitCode(err))
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(out.String()), &report))
	require.Equal(t, doctor.Error, report.Severity)
	require.Contains(t, report.Findings[0].Remedy, "auth-token-file")

	require.Equal(t, 1, exitCode(run(t.Context(), append(args, "--lead", "soon"), nil, io.Discard, io.Discard)))
}
