package integration

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/internal/testrun"
)

func TestCommitIntoReusedWALSpaceArrives(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	app := p.source.Open("busy_timeout(60000)")
	mustExec(t, app, "INSERT INTO t SELECT 2, randomblob(400000)")
	size := walSize(p.source)
	for round := range 5 {
		require.Zero(t, checkpoint(t, app, "RESTART"))
		mustExec(t, app, fmt.Sprintf("UPDATE t SET v = %d WHERE id = 1", round))
		require.Equal(t, size, walSize(p.source), "the commit did not reuse the WAL")
		p.requireExact()
	}
	p.requireOnlyStreamed()
}

// Older versions of the sqlite3 program commit frames with no checksum here.
func TestCommitAfterASpilledSavepointIsRolledBackArrives(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	for _, rows := range []int{1, 900} {
		p.source.Shell(fmt.Sprintf(`PRAGMA cache_size=5; BEGIN; UPDATE t SET v = randomblob(1000) WHERE id > 3900; SAVEPOINT s;
			UPDATE t SET v = randomblob(1000) WHERE id < 400; UPDATE t SET v = randomblob(1000) WHERE id BETWEEN 200 AND 400;
			ROLLBACK TO s; UPDATE t SET v = 'kept' WHERE id BETWEEN 2001 AND 2000 + %d; COMMIT;
			UPDATE t SET v = random() WHERE id = 1;`, rows))
		p.requireExact()
		require.Equal(t, fmt.Sprint(rows), p.replica.Shell("SELECT count(*) FROM t WHERE v = 'kept';"))
	}
	p.requireOnlyStreamed()
}

func TestFrozenAgentMissesNothing(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	app := p.source.Open("busy_timeout(0)", "wal_autocheckpoint(5)", "synchronous(off)")
	for round := range 3 {
		mustExec(t, app, "UPDATE t SET v = random()")
		p.standby.CatchUp()
		p.primary.Freeze()
		for range 20 + round {
			mustExec(t, app, "INSERT INTO t (v) VALUES (randomblob(5000))")
		}
		p.primary.Thaw()
		p.requireExact()
	}
	p.requireOnlyStreamed()
}

func TestWritesWhileTheAgentIsDownArriveAsADelta(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	before := p.standby.Status().Position
	p.whilePrimaryIsDown(func() {})
	p.standby.CatchUp()
	require.Equal(t, before, p.standby.Status().Position, "a restart with no change sent a transaction")

	for name, stop := range map[string]func(){"stopped": p.primary.Stop, "killed": func() { p.primary.Kill() }} {
		p.source.Shell("UPDATE t SET v = randomblob(1000) WHERE id = 7;")
		stop()
		p.source.Shell("UPDATE t SET v = randomblob(1000) WHERE id % 500 = 0; INSERT INTO t (v) VALUES ('" + name + "'); PRAGMA wal_checkpoint(TRUNCATE);")
		sent := p.sent(func() {
			p.primary.Start()
			p.requireExact()
		})
		require.Less(t, sent, int64(deltaBytes), name)
	}
	require.Len(t, p.standby.Logged("copy finished"), 1)
}

func TestCommitsStillInTheWALAfterARestartNeedNoUndo(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	app := p.source.Open("busy_timeout(60000)")
	mustExec(t, app, "INSERT INTO t (v) VALUES ('before')")
	p.standby.CatchUp()
	p.whilePrimaryIsDown(func() { mustExec(t, app, "INSERT INTO t (v) VALUES (randomblob(20000))") })
	p.requireExact()
	p.requireOnlyStreamed()
}

func TestLostPageHashesCostNoFullCopy(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	damage := func() { require.NoError(t, os.Truncate(engineFile(t, p.primary, "hashes"), 200)) }

	p.whilePrimaryIsDown(damage)
	p.requireExact()
	require.Len(t, p.standby.Logged("copy finished"), 1, "an unchanged database was copied again")

	sent := p.sent(func() {
		p.whilePrimaryIsDown(func() {
			damage()
			p.source.Shell("UPDATE t SET v = 'changed' WHERE id = 2000;")
		})
		p.requireExact()
	})
	require.Less(t, sent, int64(deltaBytes))
}

func TestFlatOutWriterIsNeverBusyAndItsWALStaysBounded(t *testing.T) {
	t.Parallel()
	for _, synchronous := range []string{"normal", "off"} {
		t.Run(synchronous, func(t *testing.T) {
			source := sqlitedb.New(t)
			source.Shell(smallTable)
			p := replicateFile(t, source, harness.Options{Plain: true})
			app := p.source.Open("busy_timeout(0)", "synchronous("+synchronous+")", "wal_autocheckpoint(200)")
			insert, err := app.PrepareContext(t.Context(), "INSERT INTO t (v) VALUES (randomblob(100))")
			require.NoError(t, err)
			defer insert.Close()
			// Each commit writes at least a page, so a WAL that never started again would have them all.
			const enough, giveUp = 5000, 200000
			for commits := int64(0); commits < enough || walSize(p.source) > commits*4096/4; commits++ {
				require.Less(t, commits, int64(giveUp), "the WAL grows with the commits")
				_, err := insert.ExecContext(context.Background())
				require.NoError(t, err)
			}
			p.requireExact()
		})
	}
}

func TestWALIsCheckpointedWhenTheApplicationNeverDoes(t *testing.T) {
	t.Parallel()
	source := sqlitedb.New(t)
	source.Shell(smallTable)
	p := replicateFile(t, source, harness.Options{Plain: !testrun.Long()})
	// While this connection is open, neither the writer's close nor the agent empties the WAL.
	mustExec(t, p.source.Open("busy_timeout(0)"), "SELECT count(*) FROM t")
	for range 12 {
		p.source.Shell(".timeout 0\nPRAGMA wal_autocheckpoint=0; PRAGMA synchronous=off; UPDATE t SET v = randomblob(4000000);")
		p.standby.CatchUp()
	}
	require.Less(t, walSize(p.source), int64(32<<20))
	p.requireExact()
	p.requireOnlyStreamed()
}

func TestIdleCheckpointsSendOnlyHeartbeats(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	app := p.source.Open("busy_timeout(60000)")
	mustExec(t, app, "UPDATE t SET v = 'last' WHERE id % 100 = 0")
	p.standby.CatchUp()
	position := p.primary.Status().Position
	harness.Throughout(t, time.Second, func() {
		for _, mode := range []string{"PASSIVE", "FULL", "RESTART", "TRUNCATE"} {
			require.Zero(t, checkpoint(t, app, mode), mode)
		}
	})
	p.requireExact()
	require.Equal(t, position, p.primary.Status().Position)
	p.requireOnlyStreamed()
}

func TestFileIsWholeOnItsOwnOnceTheApplicationHasClosedIt(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	p.source.Shell("INSERT INTO t (v) VALUES ('last');")
	p.standby.CatchUp()
	for _, db := range []*sqlitedb.DB{p.source, p.replica} {
		awaitEmptyWAL(t, db)
		backup := sqlitedb.New(t)
		copyFile(t, db.Path, backup.Path)
		require.Equal(t, "first\nlast", backup.Shell("SELECT v FROM t;"))
	}
	p.requireOnlyStreamed()
}

// The pauses straddle the moment at which the agent empties the WAL.
func TestConnectionPerRequestIsNeverBusy(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	app := p.source.Open("busy_timeout(0)", "synchronous(normal)")
	app.SetMaxIdleConns(0)
	for i := range 150 {
		mustExec(t, app, "INSERT INTO t (v) VALUES (randomblob(500))")
		time.Sleep(9*time.Millisecond + time.Duration(i)*50*time.Microsecond)
	}
	p.requireExact()
	p.requireOnlyStreamed()
}
