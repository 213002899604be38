package terminal

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication"
)

const hostile = "é\x1b[2J\n\t\u009b\x7f\u202e"

func TestCleanEscapesEveryControl(t *testing.T) {
	require.Equal(t, `é\u001b[2J\u000a\u0009\u009b\u007f\u202e`, Clean(hostile))
	require.Equal(t, "\uFFFD", Clean("\x9b"))
}

func TestCleanedJSONKeepsItsMeaning(t *testing.T) {
	var out strings.Builder
	require.NoError(t, json.NewEncoder(Lines(&out)).Encode(hostile))
	require.NotContains(t, out.String(), "\u009b")
	var back string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
	require.Equal(t, hostile, back)
}

func TestStyleChangesLoggersAlreadyInUse(t *testing.T) {
	var out strings.Builder
	var style LogStyle
	logger := style.Logger(&out).With("peer", "b")
	logger.Debug("hidden")
	logger.Info("one")
	style.Set(slog.LevelDebug, true)
	logger.Debug("two")
	require.NotContains(t, out.String(), "hidden")
	require.Contains(t, out.String(), "msg=one peer=b\n")
	require.Contains(t, out.String(), `"msg":"two","peer":"b"}`)
}

func TestBarShowsRateAndETAAndMakesWayForLogs(t *testing.T) {
	var out strings.Builder
	screen := NewScreen(&out)
	screen.Show("b\x1b", replication.CopyStatus{DoneBytes: 4 << 20, TotalBytes: 8 << 20, BytesPerSecond: 1 << 20, ETASeconds: 4.1})
	require.Contains(t, out.String(), "50%")
	require.Contains(t, out.String(), `b\u001b 4.0 MiB of 8.0 MiB, 1.0 MiB/s, ETA 4s`)

	out.Reset()
	for range 2 {
		_, err := screen.Write([]byte("line\n"))
		require.NoError(t, err)
	}
	require.Equal(t, eraseLine+"line\nline\n", out.String())
}
