package postgres_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

func TestCopyIsExactThroughLostSnapshotsUnderRandomWrites(t *testing.T) {
	forEachWorkload(t, 3, 1200, func(_ *testing.T, b *rig, w *workload) {
		b.sendThrough(storm{cuts: []int{0, 5, 3}, cutOdds: 6, upheavals: 6, firstStage: transfer.RangeStage}, w)
		b.requireSame()
	})
}

const (
	wideRows  = `INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 2000) g;`
	keyedRows = "CREATE TABLE t (k int PRIMARY KEY, v text);" + wideRows
)

func TestOnlyChangedRowsAreSentAgainAfterALostSnapshot(t *testing.T) {
	b := rigOf(t, keyedRows)
	require.False(t, b.send(cutAfter(transfer.RangeStage, 15)))

	b.restartSource()
	b.from.Script(t, "UPDATE t SET v = upper(v) WHERE k = 1; UPDATE t SET k = 0 WHERE k = 2000; VACUUM FULL t;")
	require.True(t, b.send(never))

	const rowBytes = 2 + 4 + 4 + 4 + 960
	require.InDelta(t, 1999*rowBytes, b.sent[transfer.RangeStage], rowBytes/2)
	require.InDelta(t, 2*rowBytes, b.sent[transfer.MendStage], rowBytes/2)
	b.requireSame()
}

func TestKeylessTableStartsAgainOnlyIfItsSnapshotIsLost(t *testing.T) {
	for _, lost := range []bool{false, true} {
		b := rigOf(t, "CREATE TABLE t (k int, v text);"+wideRows)
		require.False(t, b.send(cutAfter(transfer.RangeStage, 15)))

		b.from.Exec(t, "UPDATE t SET k = -k WHERE k IN (1, 2000)")
		if lost {
			b.restartSource()
		}
		require.True(t, b.send(never))

		require.Equal(t, lost, b.sent[transfer.RangeStage] > 2100*974)
		b.requireSame()
	}
}

func TestLargeTableIsSplitByItsOwnCollation(t *testing.T) {
	b := rigOf(t, `CREATE TABLE t (a text COLLATE "en-x-icu", b int, v text, PRIMARY KEY (a, b)); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
		INSERT INTO t SELECT (ARRAY['', 'a', 'B', 'c', 'D'])[g % 5 + 1], g, repeat('v', 100000) FROM generate_series(1, 700) g`)
	require.Greater(t, len(b.cursor().Parts), 3, "the schema, the mend, and more than one range")

	require.True(t, b.send(never))
	b.requireSame()
}

func TestCopyHoldsNoLockWhileItWaitsForTheLink(t *testing.T) {
	b := rigOf(t, keyedRows)
	var failures []error
	require.True(t, b.send(func(int) bool {
		_, err := b.from.Try(t.Context(), "BEGIN; SET LOCAL lock_timeout = '30s'; LOCK t; COMMIT")
		failures = append(failures, err)
		return err != nil
	}))
	require.NoError(t, errors.Join(failures...))
}

func TestSchemaChangeEndsThePlan(t *testing.T) {
	b := rigOf(t, keyedRows)
	require.False(t, b.send(cutAfter(transfer.RangeStage, 1)))

	b.from.Exec(t, "ALTER TABLE t ALTER v TYPE text USING upper(v)")

	_, err := copy.Send(t.Context(), b.source, b.cursor(), nil, func(copy.Chunk) error { return nil }, &b.work)
	require.ErrorIs(t, err, copy.ErrStalePlan)
}

func TestCopyWaitsForACommitThatIsJournaledAndNotYetVisible(t *testing.T) {
	server := pgtest.Start(t, pgtest.Options{Settings: []string{"synchronous_standby_names = 'absent'", "synchronous_commit = local"}})
	from := databaseOf(t, server.CreateDatabase(t))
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
	b := rigOf(t, `CREATE TABLE t (k int PRIMARY KEY, v text);
		INSERT INTO t SELECT g, repeat('a', CASE WHEN g > 100 THEN 500000 ELSE 1 END) FROM generate_series(1, 140) g`)
	require.False(t, b.send(cutAfter(transfer.RangeStage, 30)))

	b.restartSource()
	b.from.Exec(t, "UPDATE t SET v = upper(v)")
	require.True(t, b.send(never))

	require.Equal(t, []int{40, 40}, []int{b.sent[transfer.RangeStage] / 500_000, b.sent[transfer.MendStage] / 500_000})
	b.requireSame()
}

func TestFinishGoesOnFromWhereItFailed(t *testing.T) {
	b := rigOf(t, `CREATE TABLE t (k int PRIMARY KEY, v text, u int, UNIQUE NULLS NOT DISTINCT (k, u) INCLUDE (v) WITH (fillfactor = 70));
		CREATE TABLE child (k int REFERENCES t); CREATE INDEX ON t (u);
		INSERT INTO t SELECT g, repeat('v', 1000) FROM generate_series(1, 9000) g; INSERT INTO child VALUES (1)`)
	require.False(t, b.send(cutAfter(transfer.RangeStage, 1)))
	// This row fails the foreign key, which comes after the indexes and the replay.
	b.to.Script(t, tamper+"INSERT INTO child VALUES (-1);")
	b.from.Exec(t, "INSERT INTO child VALUES (2)")
	_, err := b.try(never)
	require.ErrorContains(t, err, "child_k_fkey")
	const indexes = "SELECT indexrelid FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1"
	built := b.to.Query(t, indexes)

	b.to.Script(t, tamper+"DELETE FROM child WHERE k = -1;")
	b.from.Exec(t, "INSERT INTO child VALUES (3)")
	require.True(t, b.send(never))

	require.Equal(t, built, b.to.Query(t, indexes))
	b.requireSameSchema()
}
