package scenario

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

const (
	// The agent leaves a twentieth of a disk to the application, and looks once in a megabyte.
	diskSize, diskFloor, overshoot = 160 << 20, 8 << 20, 3 << 20
	// bulk is more than a disk at its floor can take.
	bulk = 5 << 20
)

func newDisk(t *testing.T) *harness.Disk {
	disk := harness.NewDisk(t, diskSize)
	if disk == nil {
		t.Skip("this user may not mount: " + harness.MountHint)
	}
	return disk
}

// crowd fills a disk down to the agent's floor with a file of someone else's.
func crowd(t *testing.T, disk *harness.Disk) (free func()) {
	file, err := os.CreateTemp(disk.Dir, "ballast")
	require.NoError(t, err)
	defer file.Close()
	_, room := disk.Usage()
	require.NoError(t, unix.Fallocate(int(file.Fd()), 0, 0, room-diskFloor))
	return func() { require.NoError(t, os.Remove(file.Name())) }
}

// requireWaitsForRoom requires that an agent names the cause, and tries again no faster than its backoff.
func requireWaitsForRoom(t *testing.T, agent *harness.Agent) {
	t.Helper()
	agent.AwaitStatus("an error about the disk", func(s replication.Status) bool {
		return strings.Contains(s.LastError, "space") || strings.Contains(s.LastError, "disk is full")
	})
	// Each attempt logs, and all but the first few are a tenth of a second or more apart.
	const linesPerAttempt, firstAttempts = 8, 10
	began, before := time.Now(), strings.Count(agent.Log(), "\n")
	harness.Throughout(t, time.Second/2, func() {
		lines := strings.Count(agent.Log(), "\n") - before
		require.Less(t, lines, linesPerAttempt*(firstAttempts+int(time.Since(began)/(100*time.Millisecond))), "a busy loop")
	})
}

func (e Engine) fullDataDirectoryStopsAndResumes(t *testing.T) {
	source, disks := e.New(t), []*harness.Disk{newDisk(t), newDisk(t)}
	source.Fill(Small)
	startOn := func(disk *harness.Disk, agent *harness.Agent) {
		require.NoError(t, os.Symlink(disk.Dir, agent.DataDir))
		agent.Start()
		agent.AwaitReady()
	}
	primary := harness.NewPrimary(t, harness.Options{DB: source.Address(), Plain: true, Settings: GuardsOutOfReach()})
	startOn(disks[0], primary)
	p := (&Pair{engine: e, Source: source, App: NewApplication(t, source), Primary: primary}).Another(t, "standby")
	startOn(disks[1], p.Standby)

	for i, agent := range []*harness.Agent{p.Primary, p.Standby} {
		free := crowd(t, disks[i])
		source.Bulk(bulk)
		requireWaitsForRoom(t, agent)
		_, room := disks[i].Usage()
		require.Greater(t, room, int64(diskFloor-overshoot), "the room that is left for the application")
		p.App.Commit(1)

		// It can even be restarted without one free byte.
		agent.Stop()
		disks[i].Fill(0)
		agent.Start()
		requireWaitsForRoom(t, agent)

		disks[i].Free()
		free()
		p.awaitArrival()
		p.Converge()
	}
	p.requireOneCopy()
}

func (e Engine) fullDiskUnderTheReplicaStopsAndResumes(t *testing.T) {
	p, disk := e.NewPair(t, 2<<20, harness.Options{Plain: true, Settings: GuardsOutOfReach()}), newDisk(t)
	p.Replica = e.NewIn(t, disk.Dir)
	p.Standby.Options.DB = p.Replica.Address()

	// A quarter of a megabyte into the copy, and then in the stream.
	awaitHold := HoldAfter(t, p.Link, 256<<10)
	p.Standby.Start()
	awaitHold()
	for _, write := range []func(){func() { p.Link.HoldDownstream(false) }, func() { p.Source.Bulk(bulk / 4) }} {
		disk.Fill(0)
		write()
		requireWaitsForRoom(t, p.Standby)
		disk.Free()
		p.Converge()
	}
	p.requireOneCopy()
}
