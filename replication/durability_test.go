package replication_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// memberDisk is a disk in memory under a member.
type memberDisk struct {
	*disktest.Disk
	t      *testing.T
	member *enginetest.Member
	// refused is a kind of call that fails, or the name of a file on which all do.
	refused atomic.Value
}

func (r *rig) disk(m *enginetest.Member) *memberDisk {
	d := &memberDisk{Disk: disktest.New(), t: r.t, member: m}
	m.Options.UseFiles(d.Mount(func(op disktest.Op, path string) error {
		if refused := d.refused.Load(); refused == op || refused == disktest.Op(filepath.Base(path)) {
			return errInjected
		}
		return nil
	}))
	return d
}

// assertSynced checks that a power loss would leave the journal as it is on another node.
func (d *memberDisk) assertSynced(like *enginetest.Member) {
	synced, err := syncedHead(d.Disk, d.member.Options.Dir)
	assert.NoError(d.t, err)
	assert.Equal(d.t, like.Head(), synced)
}

func TestAStandbyAcknowledgesOnlyWhatItHasSynced(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.B)
		r.Start()
		r.Wait()
		r.write(0, 10)
		require.NoError(t, r.A.WaitStandbys(r.bounded(), 1))
		d.assertSynced(r.A)
	})
}

func TestAStandbyThatCannotStoreItsRecordStillAcknowledges(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.B)
		r.Start()
		r.Wait()
		d.refused.Store(disktest.Op("cluster.json"))
		tuning := r.B.Options.Tuning
		tuning.Heartbeat.Timeout *= 2 // which it stores before it promises as much
		r.B.Retune(tuning)
		r.after(time.Minute)
		r.write(0, 10)
		require.NoError(t, r.A.WaitStandbys(r.bounded(), 1))
	})
}

func TestWhatAFailedSyncTookFromTheJournalIsSentAgainUnprompted(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.B)
		r.Start()
		r.Wait()
		r.after(time.Minute)
		r.target.On(enginetest.StepApply, func(context.Context, *watchdog.Work) error { return errInjected })
		d.refused.Store(disktest.OpSync)
		r.write(0, 10)
		r.after(5 * time.Second)
		r.target.On(enginetest.StepApply, nil)
		d.refused.Store(disktest.Op(""))
		require.Equal(t, r.A.Status().Position, r.after(30*time.Second).Position)
	})
}

func TestACopyIsFinishedOnlyFromAJournalThatIsSynced(t *testing.T) {
	simulate(t, func(_ *testing.T, r *rig) {
		d := r.disk(r.B)
		once(r.source, enginetest.StepEnd, func(context.Context, *watchdog.Work) error { r.write(0, 10); return nil })
		once(r.target, enginetest.StepFinish, func(context.Context, *watchdog.Work) error { d.assertSynced(r.A); return nil })
		r.Start()
		r.requireEqual()
	})
}

func TestADatabaseIsPromotedOnlyOnAJournalThatIsSynced(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		d := r.disk(r.B)
		once(r.target, enginetest.StepPromote, func(context.Context, *watchdog.Work) error { d.assertSynced(r.A); return nil })
		r.Start()
		r.after(time.Second)
		r.write(0, 10)
		r.after(0)
		r.A.Stop()
		r.after(0)
		_, err := r.B.Promote(r.bounded(), true)
		require.NoError(t, err)
	})
}

func TestAFailedSyncOrAFullDiskOnEitherNodeCostsNoCopy(t *testing.T) {
	for _, op := range []disktest.Op{disktest.OpSync, disktest.OpGrow} {
		simulate(t, func(t *testing.T, r *rig) {
			disks := []*memberDisk{r.disk(r.A), r.disk(r.B)}
			for _, d := range disks {
				r.Start()
				r.Wait()
				d.refused.Store(op)
				r.write(0, 10)
				require.NotEmpty(t, r.after(time.Minute).LastError)
				d.refused.Store(disktest.Op(""))
				r.requireEqual()
			}
			r.requireCopiedOnce()
		})
	}
}

func TestARecordIsSyncedBeforeANodeStartsOnIt(t *testing.T) {
	opts, d := replication.Options{Token: replication.NewToken(), Dir: simDir, Engine: enginetest.NewMemory(), Follow: []string{"a"}}, disktest.New()
	var replaced bool
	opts.UseFiles(d.Mount(func(op disktest.Op, _ string) error {
		if replaced {
			return errors.New("killed before the folder was synced")
		}
		replaced = op == disktest.OpGrow
		return nil
	}))
	_, err := replication.New(opts)
	require.Error(t, err)

	opts.UseFiles(d.Mount(nil))
	_, err = replication.New(opts)
	require.NoError(t, err)
	_, err = d.Synced().Mount(nil).Open(filepath.Join(simDir, "cluster.json"), os.O_RDONLY)
	require.NoError(t, err)
}
