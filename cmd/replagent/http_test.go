package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
)

func fetch(t *testing.T, agent *harness.Agent, path string) (code int, body string) {
	t.Helper()
	response, err := http.Get("http://" + agent.AwaitLogged("serving http", 1).Text("address") + path)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func awaitAnswer(t *testing.T, agent *harness.Agent, path string, code int, pattern string) {
	t.Helper()
	harness.Until(t, path+" to show "+pattern, func() bool {
		got, body := fetch(t, agent, path)
		return got == code && regexp.MustCompile(pattern).MatchString(body)
	})
}

func TestEachStallShowsOverHTTP(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fault, guard, cause, says string }{
		{"copy-stall:1", "timeouts.copy_stall", "copy_stall", "Nothing has been copied"},
		{"copy-silence:1", "timeouts.copy_idle", "idle", "Nothing has been copied"},
		{"session-silence:1", "heartbeat.timeout", "heartbeat", "Nothing has been copied"},
		{"stream-stall", "timeouts.stream_stall", "stream_stall", "nothing has been applied"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			source := filledDB(t)
			settings := harness.Settings{"http": "127.0.0.1:0", "heartbeat.interval": "100ms", "heartbeat.timeout": "10h"}
			primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Fault: c.fault, Settings: settings})
			standby := harness.StartStandby(t, primary, harness.Options{DB: sqlitedb.New(t).Path, Settings: settings.With(harness.Settings{c.guard: "10h"})})
			if strings.HasPrefix(c.fault, "stream") {
				standby.AwaitReady()
				require.NoError(t, source.Write(t.Context(), 1))
				awaitAnswer(t, standby, "/metrics", http.StatusOK, `\nreplagent_lag_seconds [1-9]`)
			} else {
				awaitAnswer(t, standby, "/readyz", http.StatusServiceUnavailable, `"copying"`)
			}
			awaitAnswer(t, standby, "/", http.StatusOK, c.says)
			awaitAnswer(t, standby, "/replica?lag=1s", http.StatusServiceUnavailable, "")
			awaitAnswer(t, standby, "/livez", http.StatusOK, "")
			awaitAnswer(t, primary, "/primary", http.StatusOK, "")

			standby.Reload(harness.Settings{c.guard: "2s"})
			awaitAnswer(t, standby, "/replica?lag=1s", http.StatusOK, "")
			awaitAnswer(t, standby, "/metrics", http.StatusOK, `replagent_reconnects_total{cause="`+c.cause+`"} [1-9]`)
			awaitAnswer(t, standby, "/", http.StatusOK, `(?s)<h1>Healthy.*reconnected.*\(`+c.cause+`\)`)
			standby.Stop()
		})
	}
}
