package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

func TestCopyIsExactThroughLostSnapshotsUnderRandomWrites(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			from := newDatabase(t)
			w := newWorkload(t, from, seed, 1200)
			b := newRig(t, from, newDatabase(t))
			cuts := []int{transfer.RangeStage: 5, transfer.MendStage: 3}
			upheavals := 6
			for !b.send(func(stage int) bool {
				w.run(3)
				if upheavals > 0 && stage != transfer.SchemaStage && w.random.IntN(15) == 0 {
					upheavals--
					w.upheave()
				}
				if cuts[stage] == 0 || w.random.IntN(6) != 0 {
					return false
				}
				cuts[stage]--
				return true
			}) {
				w.run(20)
				if w.random.IntN(4) != 0 {
					b.restartSource()
				}
			}
			require.NotZero(t, b.sent[transfer.MendStage])
			b.requireSame()
		})
	}
}

const wideRows = `INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 2000) g;`

func TestOnlyChangedRowsAreSentAgainAfterALostSnapshot(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, "CREATE TABLE t (k int PRIMARY KEY, v text);"+wideRows)
	b := newRig(t, from, newDatabase(t))
	require.False(t, b.send(cutAfter(transfer.RangeStage, 15)))

	b.restartSource()
	from.Script(t, "UPDATE t SET v = upper(v) WHERE k = 1; UPDATE t SET k = 0 WHERE k = 2000; VACUUM FULL t;")
	require.True(t, b.send(never))

	const rowBytes = 2 + 4 + 4 + 4 + 960
	require.InDelta(t, 1999*rowBytes, b.sent[transfer.RangeStage], rowBytes/2)
	require.InDelta(t, 2*rowBytes, b.sent[transfer.MendStage], rowBytes/2)
	b.requireSame()
}

func TestKeylessTableStartsAgainOnlyIfItsSnapshotIsLost(t *testing.T) {
	for _, lost := range []bool{false, true} {
		from := newDatabase(t)
		from.Exec(t, "CREATE TABLE t (k int, v text);"+wideRows)
		b := newRig(t, from, newDatabase(t))
		require.False(t, b.send(cutAfter(transfer.RangeStage, 15)))

		from.Exec(t, "UPDATE t SET k = -k WHERE k IN (1, 2000)")
		if lost {
			b.restartSource()
		}
		require.True(t, b.send(never))

		require.Equal(t, lost, b.sent[transfer.RangeStage] > 2100*974)
		b.requireSame()
	}
}

func TestLargeTableIsSplitByItsOwnCollation(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, `CREATE TABLE t (a text COLLATE "en-x-icu", b int, v text, PRIMARY KEY (a, b)); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
		INSERT INTO t SELECT (ARRAY['', 'a', 'B', 'c', 'D'])[g % 5 + 1], g, repeat('v', 100000) FROM generate_series(1, 700) g`)
	b := newRig(t, from, newDatabase(t))
	require.Greater(t, len(b.cursor().Parts), 3, "the schema, the mend, and more than one range")

	require.True(t, b.send(never))
	b.requireSame()
}

func TestCopyHoldsNoLockWhileItWaitsForTheLink(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, "CREATE TABLE t (k int PRIMARY KEY, v text);"+wideRows)
	b := newRig(t, from, newDatabase(t))
	var failures []error
	require.True(t, b.send(func(int) bool {
		_, err := from.Try(t.Context(), "BEGIN; SET LOCAL lock_timeout = '30s'; LOCK t; COMMIT")
		failures = append(failures, err)
		return err != nil
	}))
	require.NoError(t, errors.Join(failures...))
}

func TestSchemaChangeEndsThePlan(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, "CREATE TABLE t (k int PRIMARY KEY, v text);"+wideRows)
	b := newRig(t, from, newDatabase(t))
	require.False(t, b.send(cutAfter(transfer.RangeStage, 1)))

	from.Exec(t, "ALTER TABLE t ALTER v TYPE text USING upper(v)")

	_, err := copy.Send(t.Context(), b.source, b.cursor(), nil, func(copy.Chunk) error { return nil }, &b.work)
	require.ErrorIs(t, err, copy.ErrStalePlan)
}

func TestCopyWaitsForACommitThatIsJournaledAndNotYetVisible(t *testing.T) {
	server := pgtest.Start(t, pgtest.Options{Settings: []string{"synchronous_standby_names = 'absent'", "synchronous_commit = local"}})
	from := database{server.CreateDatabase(t), t.TempDir()}
	from.Exec(t, "CREATE TABLE t (k int)")
	b := newRig(t, from, newDatabase(t))
	head := b.journal.Head().Position
	var writer sync.WaitGroup
	writer.Go(func() { _, _ = from.Try(t.Context(), "SET synchronous_commit = on; INSERT INTO t VALUES (1)") }) // judged by the rows
	until(t, func() bool { return b.journal.Head().Position != head })
	b.restartSource()

	writer.Go(func() {
		until(t, func() bool { return strings.Contains(b.work.WaitingOn(), "to become visible") })
		_, _ = from.Try(t.Context(), "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	})
	require.True(t, b.send(never))

	require.Equal(t, "1", b.to.Query(t, "TABLE t"))
	writer.Wait()
}

func TestRowsFarLargerThanExpectedAreCopiedAndMendedInSmallerSlices(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, `CREATE TABLE t (k int PRIMARY KEY, v text);
		INSERT INTO t SELECT g, repeat('a', CASE WHEN g > 100 THEN 500000 ELSE 1 END) FROM generate_series(1, 140) g`)
	b := newRig(t, from, newDatabase(t))
	require.False(t, b.send(cutAfter(transfer.RangeStage, 30)))

	b.restartSource()
	from.Exec(t, "UPDATE t SET v = upper(v)")
	require.True(t, b.send(never))

	require.Equal(t, []int{40, 40}, []int{b.sent[transfer.RangeStage] / 500_000, b.sent[transfer.MendStage] / 500_000})
	b.requireSame()
}

func TestFinishGoesOnFromWhereItFailed(t *testing.T) {
	from := newDatabase(t)
	from.Exec(t, `CREATE TABLE t (k int PRIMARY KEY, v text, u int, UNIQUE NULLS NOT DISTINCT (k, u) INCLUDE (v) WITH (fillfactor = 70));
		CREATE TABLE child (k int REFERENCES t); CREATE INDEX ON t (u);
		INSERT INTO t SELECT g, repeat('v', 1000) FROM generate_series(1, 9000) g; INSERT INTO child VALUES (1)`)
	b := newRig(t, from, newDatabase(t))
	require.False(t, b.send(cutAfter(transfer.RangeStage, 1)))
	// This row fails the foreign key, which comes after the indexes and the replay.
	b.to.Script(t, tamper+"INSERT INTO child VALUES (-1);")
	from.Exec(t, "INSERT INTO child VALUES (2)")
	_, err := b.try(never)
	require.ErrorContains(t, err, "child_k_fkey")
	const indexes = "SELECT indexrelid FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1"
	built := b.to.Query(t, indexes)

	b.to.Script(t, tamper+"DELETE FROM child WHERE k = -1;")
	from.Exec(t, "INSERT INTO child VALUES (3)")
	require.True(t, b.send(never))

	require.Equal(t, built, b.to.Query(t, indexes))
	b.requireSameSchema()
}
