package replication_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
)

func TestAVoterThatWasRestoredFromABackupStopsAndSaysWhy(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		path := c.Options.Dir + "/cluster.json"
		c.Stop()
		backup, err := os.ReadFile(path)
		require.NoError(t, err)
		r.after(30 * time.Second)
		c.Start()
		d := r.Add(enginetest.NewMemory()) // which adds to the log
		d.Start()
		require.Len(t, r.after(30*time.Second).Members, 4)
		c.Stop()
		require.NoError(t, os.WriteFile(path, backup, 0o600))
		c.Start()
		require.ErrorIs(t, c.Failure(), ha.ErrForgotten)
	})
}

func TestAWipedFirstNodeNeverLeadsAndCanRejoin(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		require.NoError(t, commit(t, r.A, -1))
		r.A.Stop()
		r.A.Database, r.A.Options.Dir = enginetest.NewMemory(), t.TempDir()
		r.A.Start()
		requireHas(t, r.Writable(r.A), -1)
		status := r.A.Status()
		require.False(t, status.Writable)
		require.Contains(t, status.LastError, "another cluster lists this node")
		require.Error(t, commit(t, r.A, -2))

		r.A.Stop()
		require.NoError(t, replication.Forget(r.A.Options.Dir))
		r.A.Options.Follow = []string{enginetest.URL("b")}
		r.A.Start()
		requireHas(t, r.A, -1)
		r.after(time.Minute)
		require.Len(t, c.Status().Members, 3, "its former self is still a member")
		next := r.Writable()
		next.Stop()
		r.Writable(next)
	})
}

func TestAnotherClusterAtAMembersAddressIsNeverFollowed(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		c := r.Add(enginetest.NewMemory())
		r.B.Options.Overwrite = true
		r.Start()
		require.NoError(t, commit(t, r.A, -1))
		require.Len(t, r.after(5*time.Second).Members, 3)
		r.A.Stop()
		c.Stop()
		c.Database, c.Options.Dir, c.Options.Follow = enginetest.NewMemory(), t.TempDir(), nil
		c.Start()
		require.Equal(t, "a", r.after(2*time.Minute).Primary)
		r.A.Start()
		requireHas(t, r.B, -1)
	})
}

func TestARemovedMemberStopsAndCanJoinAgain(t *testing.T) {
	trio(t, false, func(t *testing.T, r *rig, c *enginetest.Member) {
		require.ErrorContains(t, r.B.Remove(t.Context(), "c"), `run it on "a"`)
		require.ErrorContains(t, r.A.Remove(r.bounded(), "a"), "is the primary")
		require.ErrorContains(t, r.A.Remove(r.bounded(), "z"), "no member")
		require.NoError(t, r.A.Remove(r.bounded(), "c"))
		require.ErrorContains(t, c.Failure(), "was removed")
		require.Len(t, r.after(time.Minute).Members, 2)
		require.Len(t, r.A.Status().Standbys, 1)
		require.NoError(t, commit(t, r.A, -1))

		c.Start()
		require.Len(t, r.after(time.Minute).Members, 3)
		r.A.Stop()
		requireHas(t, r.Writable(), -1)
	})
}

func TestRemovingTheLastOtherVoterDisarms(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, c *enginetest.Member) {
		for _, m := range []*enginetest.Member{c, r.B} {
			require.NoError(t, r.A.Remove(r.bounded(), m.Options.Name))
			require.Error(t, m.Failure())
		}
		time.Sleep(time.Minute)
		require.False(t, r.A.Status().Failover.Armed)
		require.NoError(t, commit(t, r.A, -1))
	})
}

func TestADamagedOrMissingClusterRecordIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.A.Start()
		r.A.Stop()
		opts, path := r.A.Options, r.A.Options.Dir+"/cluster.json"
		opts.Engine = r.source
		for contents, cause := range map[string]string{`{"version":2}`: "has format 2", `{"version":1,"state":{}}`: "is damaged"} {
			require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
			_, err := replication.New(opts)
			require.ErrorContains(t, err, cause)
		}
		require.NoError(t, os.Remove(path))
		_, err := replication.New(opts)
		require.ErrorContains(t, err, "has a journal but no cluster.json")
	})
}

var writeFixture = flag.Bool("write-fixture", false, "write testdata/armed-1 with this build")

func TestAVoteThatCouldNotBeCommittedOutlastsARestart(t *testing.T) {
	trio(t, true, func(t *testing.T, r *rig, c *enginetest.Member) {
		require.NoError(t, commit(t, r.A, -1))
		r.A.Stop()
		r.Writable()
		r.B.Stop()
		r.after(time.Minute)
		c.Stop()
		record, err := os.ReadFile(filepath.Join(c.Options.Dir, "cluster.json"))
		require.NoError(t, err)
		require.Contains(t, string(record), `"suspect":true`)
		if *writeFixture {
			require.NoError(t, os.WriteFile("testdata/armed-1/cluster.json", record, 0o644))
		}
		r.Start()
		requireHas(t, r.Writable(), -1)
	})
}
