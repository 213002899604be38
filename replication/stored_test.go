package replication

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
)

func TestAVotersStoredRecordLosesNothingInThisBuild(t *testing.T) {
	const fixture = "testdata/armed-1"
	s, err := readStored(disk.System(), fixture)
	require.NoError(t, err)
	machine, err := ha.NewMachine(s.Stored, DefaultTuning().Heartbeat, func(ha.Stored) error { return nil }, time.Now())
	require.NoError(t, err)
	require.True(t, machine.Record().Armed() && machine.Suspecting())

	dir := t.TempDir()
	require.NoError(t, s.write(disk.System(), dir))
	before, err := os.ReadFile(filepath.Join(fixture, clusterName))
	require.NoError(t, err)
	after, err := os.ReadFile(filepath.Join(dir, clusterName))
	require.NoError(t, err)
	require.JSONEq(t, string(before), string(after))
}
