package postgres_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/replication"
)

const (
	keyed = "CREATE TABLE t(id int PRIMARY KEY);"
	// ownSlot selects the agent's slot among those of a shared server.
	ownSlot = " FROM pg_replication_slots WHERE database = current_database() AND slot_name LIKE 'replagent%'"
)

func (p *pair) requireIDs(want string) {
	p.t.Helper()
	p.standby.CatchUp()
	require.Equal(p.t, want, p.target.Query(p.t, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM t"))
}

// lockTarget keeps the standby from writing to t until the returned function is called.
func (p *pair) lockTarget() (unlock func()) {
	p.t.Helper()
	session := p.target.Connect(p.t)
	session.Run(p.t, "BEGIN READ WRITE; LOCK t IN EXCLUSIVE MODE")
	return func() { session.Run(p.t, "ROLLBACK") }
}

// awaitLockWait waits until the standby names what holds it up.
func (p *pair) awaitLockWait() {
	p.t.Helper()
	p.standby.AwaitStatus("a wait on a lock", waitingOn("lock", "public.t", "pid"))
}

func waitingOn(words ...string) func(replication.Status) bool {
	return func(s replication.Status) bool { return containsAll(s.WaitingOn, words) }
}

func TestRowsThatShareALogPositionSurviveAKillInTheirMidst(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate("CREATE TABLE t(id int PRIMARY KEY, v text);")
	var rows strings.Builder
	for id := 1; id <= 50000; id++ {
		fmt.Fprintf(&rows, "%d\t%x\n", id, id*2654435761)
	}
	p.link.Throttle(50 << 10)
	before := p.link.Downstream()
	p.source.Script(t, "COPY t FROM STDIN;\n"+rows.String()+"\\.\n")
	harness.Until(t, "part of the transaction to arrive", func() bool { return p.link.Downstream() > before+40<<10 })

	restart(p.primary)
	restart(p.standby)
	p.link.Throttle(0)

	p.requireSameRows()
	p.requireOneCopy()
}

func TestCommitRightAfterAConfirmedOneSurvivesARestart(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed)
	p.source.Exec(t, "INSERT INTO t VALUES (1)")
	p.requireIDs("1")
	p.primary.Stop()
	p.source.Exec(t, "INSERT INTO t VALUES (2)")
	p.primary.Start()
	p.requireIDs("1 2")
	p.requireOneCopy()
}

func TestTransactionBegunBeforeARestartArrives(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t)).replicate(keyed)
	early := p.source.Connect(t)
	early.Run(t, "BEGIN; INSERT INTO t VALUES (10)")
	p.source.Exec(t, "INSERT INTO t VALUES (20)")
	p.requireIDs("20")

	restart(p.primary)
	p.primary.AwaitReady()
	early.Run(t, "COMMIT")

	p.requireIDs("10 20")
	p.requireOneCopy()
}

func TestChangesNotYetAppliedSurviveTheDeathOfBothAgents(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(numbers)
	unlock := p.lockTarget()
	end := p.source.Query(t, "BEGIN; UPDATE t SET v = 1; COMMIT; SELECT pg_current_wal_lsn()")
	p.awaitLockWait()
	awaitRows(t, p.source, "SELECT confirmed_flush_lsn >= '"+end+"'"+ownSlot, "t")

	p.primary.Kill()
	p.standby.Kill()
	unlock()
	p.primary.Start()
	p.standby.Start()

	p.requireSameRows()
	p.requireOneCopy()
}

func TestBlockedStandbyDoesNotStarveTheWalSender(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	p := newPairOn(t, ownServer(t, fmt.Sprint("wal_sender_timeout = ", timeout.Milliseconds())), sharedTarget(t)).replicate(numbers)
	sender := p.source.Query(t, "SELECT active_pid"+ownSlot)
	require.NotEmpty(t, sender)
	unlock := p.lockTarget()
	p.source.Exec(t, "UPDATE t SET v = 1")
	p.awaitLockWait()

	harness.Throughout(t, 2*timeout, func() { require.Equal(t, sender, p.source.Query(t, "SELECT active_pid"+ownSlot)) })
	unlock()

	p.requireSameRows()
	require.Empty(t, p.standby.Logged("reconnecting"))
}

func TestHalfOpenConnectionToTheSourceIsNoticed(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "wal_sender_timeout = 3s"), sharedTarget(t))
	toSource := proxy.Start(t, p.source.Server.Addr())
	p.primaryOptions.DB = strings.Replace(p.source.URL(), p.source.Server.Addr(), toSource.Addr(), 1)
	p.replicate(keyed)

	toSource.SetMode(proxy.BlackHole)
	p.source.Exec(t, "INSERT INTO t VALUES (7)")
	p.primary.AwaitStatus("the loss of the database", func(s replication.Status) bool { return !s.Ready })
	toSource.SetMode(proxy.Forward)

	p.requireIDs("7")
	p.requireOneCopy()
}

func TestLargeTransactionAppearsAtOnce(t *testing.T) {
	t.Parallel()
	const rows = "100000"
	p := newPair(t)
	p.primaryOptions.Plain, p.standbyOptions.Plain = true, true
	p.replicate("CREATE TABLE t(id int PRIMARY KEY, v text);")

	p.source.Exec(t, "INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, "+rows+") g")

	reader := p.target.Connect(t)
	harness.Until(t, "the transaction", func() bool {
		seen := reader.Run(t, "SELECT count(*) FROM t")
		require.Contains(t, []string{"0", rows}, seen)
		return seen == rows
	})
	p.requireSameRows()
}

func TestApplyDoesNotDeadlockOnANarrowConnection(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	toTarget := proxy.Start(t, p.target.Server.Addr())
	p.standbyOptions.DB = strings.Replace(p.target.URL(), p.target.Server.Addr(), toTarget.Addr(), 1)
	// A second unique index forbids merging changes, and each one draws a notice.
	p.replicate(numbers + `CREATE UNIQUE INDEX ON t(pad);
		CREATE FUNCTION noisy() RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE INFO ''checked''; RETURN true; END';
		ALTER TABLE t ADD CHECK (v = 0 OR public.noisy());`)
	toTarget.Throttle(8 << 20)

	p.source.Exec(t, "UPDATE t SET v = v + 1")

	p.requireSameRows()
}

func TestCrashOfEitherServerLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), ownServer(t)).replicate("CREATE TABLE t(id int);")
	p.source.Exec(t, "INSERT INTO t VALUES (1)")
	p.requireIDs("1")

	crash(t, p.source)
	p.source.Exec(t, "INSERT INTO t VALUES (2)")
	p.requireIDs("1 2")

	crash(t, p.target)
	p.requireIDs("1 2")
	p.source.Exec(t, "INSERT INTO t VALUES (3)")
	p.requireIDs("1 2 3")
	p.requireOneCopy()
}

func TestWaitCoversAsynchronousCommits(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "synchronous_commit = off", "wal_writer_delay = 10s"), sharedTarget(t)).replicate(keyed)
	p.source.Exec(t, "INSERT INTO t VALUES (1)")
	p.requireIDs("1")
}
