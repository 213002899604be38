package sqlitedb

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Workload draws statements that are valid for the tables it has made so far.
type Workload struct {
	random  *rand.Rand
	tables  []string
	counter int
}

// NewWorkload returns the workload of a seed, which has made no table yet.
func NewWorkload(seed uint64) *Workload { return &Workload{random: rand.New(rand.NewPCG(seed, 0))} }

func (w *Workload) name(kind string) string {
	w.counter++
	return fmt.Sprintf("%s%d", kind, w.counter)
}

// Pick returns one of the choices.
func (w *Workload) Pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *Workload) change() string {
	table, n := w.Pick(w.tables...), 1+w.random.IntN(300)
	return w.Pick(
		fmt.Sprintf("REPLACE INTO %s (id, v) SELECT value * %d, randomblob(%d) FROM generate_series(1, %d);", table, n, w.random.IntN(3000), n),
		fmt.Sprintf("REPLACE INTO %s (id, v) VALUES (%d, randomblob(%d));", table, n, w.random.IntN(200000)),
		fmt.Sprintf("UPDATE %s SET v = hex(randomblob(%d)) WHERE id %% %d = 0;", table, n, 1+n%9),
		fmt.Sprintf("DELETE FROM %s WHERE id %% %d = 0;", table, 1+n%5),
	)
}

func (w *Workload) statement() string {
	switch roll := w.random.IntN(20); {
	case len(w.tables) == 0 || roll == 0:
		w.tables = append(w.tables, w.name("t"))
		return fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY, v)%s;", w.tables[len(w.tables)-1], w.Pick("", " WITHOUT ROWID"))
	case roll == 1:
		table := w.tables[0]
		w.tables = w.tables[1:]
		return "DROP TABLE " + table + ";"
	case roll == 2:
		return fmt.Sprintf("CREATE INDEX %s ON %s (substr(v, 1, 20));", w.name("i"), w.Pick(w.tables...))
	case roll == 3:
		return fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s DEFAULT %d;", w.Pick(w.tables...), w.name("c"), w.counter)
	case roll == 4:
		return "PRAGMA auto_vacuum=" + w.Pick("NONE", "FULL", "INCREMENTAL") + ";" + w.Pick("VACUUM;", "PRAGMA incremental_vacuum;")
	case roll <= 6:
		return "PRAGMA wal_checkpoint(" + w.Pick("PASSIVE", "FULL", "RESTART", "TRUNCATE") + ");"
	case roll <= 8:
		return "BEGIN;" + w.change() + "SAVEPOINT s;" + w.change() + w.Pick("", "ROLLBACK TO s;") + w.change() + w.Pick("COMMIT;", "ROLLBACK;")
	}
	return w.change()
}

// Session is a script of so many statements for one connection. A small cache makes
// transactions spill frames that they go on to rewrite or roll back.
func (w *Workload) Session(statements int) string {
	lines := []string{
		"PRAGMA cache_size=" + w.Pick("5", "2000") + ";",
		"PRAGMA wal_autocheckpoint=" + w.Pick("0", "1", "20", "1000") + ";",
		"PRAGMA journal_size_limit=" + w.Pick("-1", "0") + ";",
		"PRAGMA synchronous=" + w.Pick("OFF", "NORMAL") + ";",
	}
	// An earlier session may have ended at an error.
	for _, table := range w.tables {
		lines = append(lines, "CREATE TABLE IF NOT EXISTS "+table+" (id INTEGER PRIMARY KEY, v);")
	}
	for range statements {
		lines = append(lines, w.statement())
	}
	return strings.Join(lines, "\n")
}
