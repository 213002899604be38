package shell

import (
	"bufio"
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// run runs a line, and cancels it when it prints "stop me". It returns the rest
// of its output, which ends only when every process has gone.
func run(t *testing.T, line string, grace time.Duration) (string, error) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- Command{Line: line, Env: []string{"PATH=" + os.Getenv("PATH")}, Stdout: w, Grace: grace}.Run(ctx)
		w.Close()
	}()
	output := bufio.NewReader(r)
	if first, _ := output.ReadString('\n'); first == "stop me\n" {
		cancel()
	}
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	return string(rest), <-result
}

func TestExitEndsWhatWasLeftBehind(t *testing.T) {
	_, err := run(t, `sleep 3600 & echo; exit 3`, time.Hour)
	require.EqualError(t, err, "exit status 3")
}

func TestStopWaitsForAChildThatOutlivesItsShell(t *testing.T) {
	rest, err := run(t, `(trap 'sleep 0.1; echo tidied; exit' TERM; echo stop me; while :; do sleep 0.05; done); true`, time.Hour)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, "tidied\n", rest)
}

func TestStopKillsWhatIgnoresSIGTERM(t *testing.T) {
	_, err := run(t, `trap '' TERM; echo stop me; sleep 3600; true`, 50*time.Millisecond)
	require.ErrorIs(t, err, context.Canceled)
}
