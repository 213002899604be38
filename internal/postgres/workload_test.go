package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// workloadTables has a table for each way in which rows are found, copied and
// written. All have the columns k, u, n and big.
var workloadTables = []string{"plain", "uniq", "descending", "keyless", "deferred", "guarded", "parted"}

const workloadSchema = `
	CREATE FUNCTION small(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 < 1000000; END';
	CREATE TABLE plain (k int PRIMARY KEY, u int, n int, big text);
	CREATE TABLE uniq (k numeric, u int UNIQUE, n int, big text, id int GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (k));
	CREATE TABLE descending (k int NOT NULL, u int, n int, big text);
	CREATE UNIQUE INDEX backwards ON descending (k DESC); ALTER TABLE descending REPLICA IDENTITY USING INDEX backwards;
	CREATE TABLE keyless (k int, u int, n int, big text);
	CREATE TABLE deferred (k int PRIMARY KEY DEFERRABLE, u int, n int, big text);
	CREATE TABLE guarded (k int PRIMARY KEY, u int, n int CHECK (small(n)), big text, twice int GENERATED ALWAYS AS (u * 2) STORED UNIQUE);
	CREATE TABLE parted (k int PRIMARY KEY, u int, n int, big text) PARTITION BY HASH (k);
	CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);`

// workload makes random changes to workloadTables.
type workload struct {
	t       *testing.T
	session pgtest.Session
	random  *rand.Rand
	keys    int
}

func newWorkload(t *testing.T, db database, seed uint64, keys int) *workload {
	w := &workload{t: t, session: db.Connect(t), random: rand.New(rand.NewPCG(seed, 0)), keys: keys}
	w.session.Run(t, "SET synchronous_commit = off;"+workloadSchema)
	for _, table := range workloadTables {
		w.session.Run(t, "ALTER TABLE "+table+" ALTER big SET STORAGE EXTERNAL;"+w.fill(table, 1))
	}
	return w
}

// fill leaves every other key free. One row in ten is TOASTed.
func (w *workload) fill(table string, first int) string {
	return fmt.Sprintf(`INSERT INTO %s (k, u, n, big) SELECT g, g, 0, repeat(md5(g::text), CASE WHEN g / 2 %% 10 = 0 THEN 100 ELSE 10 END)
		FROM generate_series(%d, %d, 2) g`, table, first, w.keys)
}

func (w *workload) statement() string {
	table := workloadTables[w.random.IntN(len(workloadTables))]
	a, b := w.random.IntN(w.keys), w.random.IntN(w.keys)
	return fmt.Sprintf([]string{
		"INSERT INTO %[1]s (k, u, n, big) VALUES (%[2]d, %[3]d, NULL, repeat('%[3]d', 1500))",
		"INSERT INTO %[1]s (k, u, n, big) SELECT k - 1, u - 1, n, big FROM %[1]s WHERE k = %[2]d OR k = %[3]d LIMIT 2",
		"UPDATE %[1]s SET n = coalesce(n, 0) + 1 WHERE k BETWEEN %[2]d AND %[2]d + 9 AND %[3]d >= 0",
		"UPDATE %[1]s SET big = repeat('%[3]d', 1200) WHERE k = %[2]d",
		"UPDATE %[1]s SET k = %[3]d WHERE k = %[2]d",
		"UPDATE %[1]s SET k = -1 WHERE k = %[2]d; UPDATE %[1]s SET k = %[2]d WHERE k = %[3]d; UPDATE %[1]s SET k = %[3]d WHERE k = -1",
		"UPDATE %[1]s SET u = -1 WHERE u = %[2]d; UPDATE %[1]s SET u = %[2]d WHERE u = %[3]d; UPDATE %[1]s SET u = %[3]d WHERE u = -1",
		"DELETE FROM %[1]s WHERE k IN (%[2]d, %[3]d)",
		"UPDATE uniq SET k = round(k, 1 - scale(k)), id = DEFAULT WHERE k = %[2]d AND '%[1]s%[3]d' <> ''",
		"UPDATE deferred SET k = %[2]d + %[3]d - k WHERE k IN (%[2]d, %[3]d) AND '%[1]s' <> ''",
		"INSERT INTO keyless SELECT * FROM keyless WHERE k = %[2]d LIMIT 1; DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless WHERE k = %[3]d AND '%[1]s' <> '')",
	}[w.random.IntN(11)], table, a, b)
}

// run commits small transactions, other than those that break a constraint.
func (w *workload) run(transactions int) {
	for range transactions {
		statements := make([]string, 1+w.random.IntN(3))
		for i := range statements {
			statements[i] = w.statement()
		}
		if _, err := w.session.Try(w.t.Context(), strings.Join(statements, ";")); err != nil {
			require.ErrorContains(w.t, err, "SQLSTATE 23505")
		}
	}
}

// upheave truncates or rewrites a table.
func (w *workload) upheave() {
	table := workloadTables[w.random.IntN(len(workloadTables))]
	if w.random.IntN(2) == 0 {
		w.session.Run(w.t, "VACUUM FULL "+table)
	} else {
		w.session.Run(w.t, "TRUNCATE "+table+";"+w.fill(table, w.random.IntN(2)))
	}
}

// forEachWorkload runs a subtest for each seed, on a rig whose primary has a workload of so many keys.
func forEachWorkload(t *testing.T, seeds uint64, keys int, test func(*testing.T, *rig, *workload)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			from := newDatabase(t)
			w := newWorkload(t, from, seed, keys)
			test(t, newRig(t, from, newDatabase(t)), w)
		})
	}
}

// storm is the most that may befall a copy.
type storm struct {
	// cuts has a number for each stage. One chunk in cutOdds draws one.
	cuts    []int
	cutOdds int
	// upheavals come in firstStage or later.
	upheavals, firstStage int
}

// sendThrough finishes a copy under a workload. Most cuts lose the snapshot too.
func (b *rig) sendThrough(s storm, w *workload) {
	for !b.send(func(stage int) bool {
		w.run(3)
		if s.upheavals > 0 && stage >= s.firstStage && w.random.IntN(15) == 0 {
			s.upheavals--
			w.upheave()
		}
		if s.cuts[stage] == 0 || w.random.IntN(s.cutOdds) != 0 {
			return false
		}
		s.cuts[stage]--
		return true
	}) {
		w.run(20)
		if w.random.IntN(4) != 0 {
			b.restartSource()
		}
	}
	require.NotZero(b.t, b.sent[transfer.MendStage])
}
