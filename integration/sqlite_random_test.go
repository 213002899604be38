package integration

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/sqlitedb"
)

var sqliteSeeds = flag.Int("sqlite-seeds", 3, "how many random SQLite workloads to replicate")

func TestRandomWorkloadsReplicateExactly(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*sqliteSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := sqlitedb.NewWorkload(seed)
			p := startFilePair(t, "PRAGMA page_size="+w.Pick("512", "4096", "32768")+"; PRAGMA journal_mode=WAL;")
			for range 8 {
				switch p.source.Shell(w.Session(25)); w.Pick("primary", "standby", "", "", "", "") {
				case "primary":
					p.primary.Kill()
					p.source.Shell(w.Session(25))
					p.primary.Start()
				case "standby":
					p.standby.Kill()
					p.standby.Start()
				}
				p.requireExact()
			}
			require.Len(t, p.standby.Logged("copy finished"), 1)
			require.Empty(t, p.primary.Logged(loggedFileChanged))
		})
	}
}
