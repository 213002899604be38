package sqlite_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/internal/sqlite/sys"
	"github.com/replagent/replagent/replication"
)

func TestRootGivesANewReplicaToTheApplicationsUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	for name, want := range map[string]int{"directory": 1234, "replaced file": 2345} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			require.NoError(t, os.Chown(filepath.Dir(p.standby.path), 1234, 1234))
			if name == "replaced file" {
				require.NoError(t, os.WriteFile(p.standby.path, []byte("notes"), 0o600))
				require.NoError(t, os.Chown(p.standby.path, want, want))
				p.B.Options.Overwrite = true
			}
			p.Start()
			p.Wait()
			for _, suffix := range []string{"", "-wal", "-shm"} {
				info, err := os.Stat(p.standby.path + suffix)
				require.NoError(t, err)
				require.Equal(t, [2]int{want, want}, [2]int{sys.InodeOf(info).UID, sys.InodeOf(info).GID}, suffix)
			}
		})
	}
}

func TestThirdDivergenceRaisesTheFence(t *testing.T) {
	p := newPair(t)
	p.Start()
	p.Wait()
	for round := 1; round <= 3; round++ {
		p.standby.exec("DELETE FROM kv WHERE key = ?", round)
		p.Until(func(s replication.Status) bool { return len(s.SetAside) == round && s.Ready })
		p.requireEqual()
	}
	stop := intrude(t, p.standby)
	p.primary.exec("DELETE FROM kv WHERE key = 9")
	p.requireEqual()
	stop()
}

func TestForeignDatabaseIsNoProblemWithOverwrite(t *testing.T) {
	d := newDatabase(t)
	require.NoError(t, d.Create(t.Context()))
	opts := d.options(nil)
	opts.Overwrite = true
	require.NoError(t, check.Err(sqlite.Check(t.Context(), opts, ha.RoleStandby)))
}
