package journal

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/replication/stream"
)

const memoryDir = "/journal"

func openOn(d *disktest.Disk, hook disktest.Hook) (*Journal, error) {
	return Open(Options{Dir: memoryDir, Files: d.Mount(hook), MaxSize: 8 * minSegment, Logger: slog.New(slog.DiscardHandler)})
}

// requireSurvives requires the history up to a position on a disk that has lost its power.
func requireSurvives(t *testing.T, d *disktest.Disk, durable stream.Position) {
	t.Helper()
	j, err := openOn(d, nil)
	require.NoError(t, err)
	require.NoError(t, j.Contains(durable))
	_, _, err = readAll(j, origin())
	require.NoError(t, err)
}

// work writes over the ends of segments until a call fails. After each step,
// what the journal calls durable must be so.
func work(t *testing.T, d *disktest.Disk, j *Journal) (err error) {
	t.Helper()
	if j.Err() != nil {
		err = j.Reset(origin())
	}
	for i := 0; i < 4 && err == nil; i++ {
		requireSurvives(t, d.Synced(), j.Durable())
		var at stream.Position
		if _, err = j.Write(noise(byte(i), []int{10, minSegment}[i%2])); err == nil && i%3 == 0 {
			if at, err = j.CommitDurably([]byte("m")); err == nil {
				require.Equal(t, at, j.Durable())
			}
		} else if err == nil {
			_, err = j.Commit([]byte("m"))
		}
	}
	if err == nil {
		requireSurvives(t, d.Synced(), j.Durable())
	}
	return err
}

func TestWhatIsDurableSurvivesAKillAtAnyCallAndAPowerLossAfterIt(t *testing.T) {
	for fatal, finished := 1, false; !finished; fatal++ {
		d, calls := disktest.New(), 0
		j, err := openOn(d, func(disktest.Op, string) error {
			if calls++; calls == fatal {
				d.Kill()
			}
			return nil
		})
		finished = err == nil && work(t, d, j) == nil && calls < fatal
		d.Kill()

		j, err = openOn(d, nil)
		require.NoError(t, err)
		require.NoError(t, work(t, d, j))
		_, err = j.Write(noise(9, 2*maxBody))
		require.NoError(t, err)
		d.LosePower(rand.New(rand.NewPCG(uint64(fatal), 0)))
		requireSurvives(t, d, j.Durable())
	}
}

func TestAFailedSyncCostsOnlyWhatWasNotDurable(t *testing.T) {
	d, failing := disktest.New(), disktest.Op("")
	j, err := openOn(d, func(op disktest.Op, _ string) error {
		if op == failing {
			return errors.New("the disk refuses")
		}
		return nil
	})
	require.NoError(t, err)
	require.NoError(t, j.Reset(origin()))
	kept := commit(t, j, []byte("acknowledged"), "kept")
	failing = disktest.OpGrow
	require.NoError(t, j.Sync(), "the note of what is synced is not worth a failure")
	failing = disktest.OpSync
	commit(t, j, []byte("in doubt"), "lost")
	require.ErrorIs(t, j.Sync(), ErrSyncFailed)
	require.Error(t, j.Rewind())

	failing = ""
	require.ErrorIs(t, j.Sync(), ErrSyncFailed, "a second sync proves nothing")
	require.NoError(t, j.Rewind())
	require.Equal(t, kept, j.Tail())
	require.Equal(t, "kept", string(j.Head().Mark))
	next := commit(t, j, []byte("next"), "m")
	require.NoError(t, j.Sync())
	requireSurvives(t, d.Synced(), next)
}
