package lockfile

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSecondIsToldWhoHoldsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	require.NoError(t, Probe(path))
	require.NoFileExists(t, path)

	first, err := Acquire(path, "/first")
	require.NoError(t, err)
	want := &HeldError{Version: version, PID: os.Getpid(), DataDir: "/first"}
	_, err = Acquire(path, "/second")
	require.Equal(t, want, err)
	require.Equal(t, want, Probe(path))

	require.NoError(t, first.Release())
	require.NoFileExists(t, path)
}

func TestFileLeftByAKilledAgentIsNoLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	require.NoError(t, os.WriteFile(path, []byte(`{"version":1,"pid":1,"data_dir":"/a/much/longer/name/than/the/next"}`), 0o600))
	require.NoError(t, Probe(path))
	lock, err := Acquire(path, "/b")
	require.NoError(t, err)
	require.ErrorContains(t, Probe(path), "data directory /b)")
	require.NoError(t, lock.Release())
}

func TestLinkInPlaceOfTheLockIsNotWrittenThrough(t *testing.T) {
	dir := t.TempDir()
	other := filepath.Join(dir, "other")
	require.NoError(t, os.WriteFile(other, []byte("kept"), 0o600))
	require.NoError(t, os.Symlink(other, filepath.Join(dir, "lock")))
	_, err := Acquire(filepath.Join(dir, "lock"), dir)
	require.Error(t, err)
	text, err := os.ReadFile(other)
	require.NoError(t, err)
	require.Equal(t, "kept", string(text))
}

func TestOneHolderAtATimeThoughReleaseRemovesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var holders atomic.Int32
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for won := 0; won < 200; {
				lock, err := Acquire(path, "/d")
				if err != nil {
					if !assert.ErrorAs(t, err, new(*HeldError)) {
						return
					}
					continue
				}
				won++
				assert.Equal(t, int32(1), holders.Add(1))
				assert.Error(t, Probe(path))
				holders.Add(-1)
				assert.NoError(t, lock.Release())
			}
		})
	}
	group.Wait()
}
