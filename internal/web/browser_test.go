package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

// browse returns the page's document after a few seconds of the browser's own
// clock, which stands still while a request is under way.
func browse(t *testing.T, handler http.Handler) string {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip(err)
	}
	server := httptest.NewServer(http.StripPrefix("/prefix", handler))
	defer server.Close()
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --virtual-time-budget=3500 --dump-dom`)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	// The browser's own look-ups must stay on this host.
	args = append(args, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), server.URL+"/prefix/")
	document, err := exec.CommandContext(t.Context(), chromium, args...).Output()
	require.NoError(t, err)
	return string(document)
}

func TestPageRefreshesInABrowserAndKeepsNamesAsText(t *testing.T) {
	const name = `<img src=x onerror="document.title='run'">`
	var asked atomic.Int32
	document := browse(t, newHandler(func() replication.Status {
		return replication.Status{
			Name: name, Role: ha.RolePrimary, State: replication.StateStreaming, Position: fmt.Sprint("1/", asked.Add(1)),
			Standbys: []replication.StandbyStatus{{Name: name, State: replication.StateConnecting, WaitingOn: name}},
		}
	}, new(history)))
	require.Regexp(t, `<dd>1/[2-9]</dd>`, document)
	require.Contains(t, document, `role="alert" hidden`)
	require.Contains(t, document, "Waiting on: &lt;img")
	require.NotContains(t, document, "<img")
}

func TestPageSaysWhenTheAgentStopsAnswering(t *testing.T) {
	healthy := fixed(replication.Status{Role: ha.RoleStandby, Ready: true})
	var pages atomic.Int32
	document := browse(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" && pages.Add(1) > 1 {
			http.Error(w, "bad gateway", http.StatusBadGateway)
			return
		}
		healthy.ServeHTTP(w, r)
	}))
	require.Contains(t, document, `role="alert">The agent does not answer`)
	require.Contains(t, document, "<title>No answer")
}
