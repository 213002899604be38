package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var sqliteSeeds = flag.Int("sqlite-seeds", 3, "how many random SQLite workloads to replicate")

// workload draws statements that are valid for the tables it has made so far.
type workload struct {
	random  *rand.Rand
	tables  []string
	counter int
}

func (w *workload) name(kind string) string {
	w.counter++
	return fmt.Sprintf("%s%d", kind, w.counter)
}

func (w *workload) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *workload) change() string {
	table, n := w.pick(w.tables...), 1+w.random.IntN(300)
	return w.pick(
		fmt.Sprintf("REPLACE INTO %s (id, v) SELECT value * %d, randomblob(%d) FROM generate_series(1, %d);", table, n, w.random.IntN(3000), n),
		fmt.Sprintf("REPLACE INTO %s (id, v) VALUES (%d, randomblob(%d));", table, n, w.random.IntN(200000)),
		fmt.Sprintf("UPDATE %s SET v = hex(randomblob(%d)) WHERE id %% %d = 0;", table, n, 1+n%9),
		fmt.Sprintf("DELETE FROM %s WHERE id %% %d = 0;", table, 1+n%5),
	)
}

func (w *workload) statement() string {
	switch roll := w.random.IntN(20); {
	case len(w.tables) == 0 || roll == 0:
		w.tables = append(w.tables, w.name("t"))
		return fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY, v)%s;", w.tables[len(w.tables)-1], w.pick("", " WITHOUT ROWID"))
	case roll == 1:
		table := w.tables[0]
		w.tables = w.tables[1:]
		return "DROP TABLE " + table + ";"
	case roll == 2:
		return fmt.Sprintf("CREATE INDEX %s ON %s (substr(v, 1, 20));", w.name("i"), w.pick(w.tables...))
	case roll == 3:
		return fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s DEFAULT %d;", w.pick(w.tables...), w.name("c"), w.counter)
	case roll == 4:
		return "PRAGMA auto_vacuum=" + w.pick("NONE", "FULL", "INCREMENTAL") + ";" + w.pick("VACUUM;", "PRAGMA incremental_vacuum;")
	case roll <= 6:
		return "PRAGMA wal_checkpoint(" + w.pick("PASSIVE", "FULL", "RESTART", "TRUNCATE") + ");"
	case roll <= 8:
		return "BEGIN;" + w.change() + "SAVEPOINT s;" + w.change() + w.pick("", "ROLLBACK TO s;") + w.change() + w.pick("COMMIT;", "ROLLBACK;")
	}
	return w.change()
}

// session is one connection's worth. A small cache makes transactions spill
// frames that they go on to rewrite or roll back.
func (w *workload) session() string {
	lines := []string{
		"PRAGMA cache_size=" + w.pick("5", "2000") + ";",
		"PRAGMA wal_autocheckpoint=" + w.pick("0", "1", "20", "1000") + ";",
		"PRAGMA journal_size_limit=" + w.pick("-1", "0") + ";",
		"PRAGMA synchronous=" + w.pick("OFF", "NORMAL") + ";",
	}
	for range 25 {
		lines = append(lines, w.statement())
	}
	return strings.Join(lines, "\n")
}

func TestRandomWorkloadsReplicateExactly(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*sqliteSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &workload{random: rand.New(rand.NewPCG(seed, 0))}
			p := startFilePair(t, "PRAGMA page_size="+w.pick("512", "4096", "32768")+"; PRAGMA journal_mode=WAL;")
			for range 8 {
				switch p.source.Shell(w.session()); w.random.IntN(6) {
				case 0:
					p.primary.Kill()
					p.source.Shell(w.session())
					p.primary.Start()
				case 1:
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
