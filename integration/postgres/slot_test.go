package postgres_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// makeNoise writes several segments of WAL in another database.
func makeNoise(t *testing.T, server *pgtest.Server) {
	t.Helper()
	server.Admin().Script(t, "CREATE TABLE IF NOT EXISTS noise(a int);"+
		strings.Repeat("INSERT INTO noise SELECT generate_series(1, 1000); SELECT pg_switch_wal();", 4)+"CHECKPOINT;")
}

// stopPrimary returns once the server, too, knows that the slot is free.
func (p *pair) stopPrimary() {
	p.t.Helper()
	p.primary.Stop()
	awaitRows(p.t, p.source, "SELECT active"+ownSlot, "f")
}

func TestIdleDatabaseAndAbsentStandbyPinNoWAL(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t)).replicate(keyed)
	p.standby.Stop()
	p.source.Exec(t, "INSERT INTO t VALUES (1)")

	makeNoise(t, p.source.Server)

	end := p.source.Query(t, "SELECT pg_current_wal_lsn()")
	awaitRows(t, p.source, "SELECT confirmed_flush_lsn >= '"+end+"'"+ownSlot, "t")
	// A slot can restart only from a list of running transactions, which a checkpoint writes.
	awaitRows(t, p.source, "CHECKPOINT; SELECT restart_lsn >= '"+end+"'"+ownSlot, "t")
	p.standby.Start()
	p.requireIDs("1")
	p.requireOneCopy()
}

func TestGapInTheSlotLeadsToANewCopy(t *testing.T) {
	t.Parallel()
	const (
		missed   = "INSERT INTO t VALUES (99);"
		dropSlot = "SELECT pg_drop_replication_slot(slot_name)" + ownSlot + ";"
		nameSlot = "SELECT slot_name AS slot" + ownSlot + " \\gset\n"
		namePub  = "SELECT pubname AS pub, obj_description(oid) AS comment FROM pg_publication \\gset\n"
	)
	for name, script := range map[string]string{
		"dropped":                        dropSlot + missed,
		"made again under the same name": nameSlot + dropSlot + missed + "SELECT pg_create_logical_replication_slot(:'slot', 'pgoutput');",
		"advanced by someone else":       missed + "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())" + ownSlot + ";",
		"publication dropped":            namePub + `DROP PUBLICATION :"pub";` + missed,
		"publication younger than it":    namePub + `DROP PUBLICATION :"pub";` + missed + `CREATE PUBLICATION :"pub" FOR TABLE t; COMMENT ON PUBLICATION :"pub" IS :'comment';`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t).replicate(keyed + "INSERT INTO t VALUES (1);")
			p.stopPrimary()
			p.source.Script(t, script)
			p.primary.Start()

			p.requireIDs("1 99")
			p.source.Exec(t, "INSERT INTO t VALUES (100)")
			p.requireIDs("1 99 100")
			require.Equal(t, "1", p.source.Query(t, "SELECT count(*)"+ownSlot))
		})
	}
}

func TestInvalidatedSlotIsReportedAndLeadsToANewCopy(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t, "max_slot_wal_keep_size = 16MB"), sharedTarget(t)).replicate(keyed)
	p.stopPrimary()
	p.source.Exec(t, "INSERT INTO t VALUES (99)")
	makeNoise(t, p.source.Server)
	require.Equal(t, "lost", p.source.Query(t, "SELECT wal_status"+ownSlot))

	p.primary.Start()

	p.requireIDs("99")
	require.Regexp(t, `"level":"(WARN|ERROR)".*(lost|invalidated)`, p.primary.Log())
}

func TestSlotCreationNamesTheTransactionItWaitsFor(t *testing.T) {
	t.Parallel()
	const supervisor = 2 * time.Second
	p := newPairOn(t, ownServer(t), sharedTarget(t))
	p.source.Exec(t, keyed)
	open := p.source.Connect(t)
	pid := open.Run(t, "SELECT pg_backend_pid()")
	open.Run(t, "BEGIN; INSERT INTO t VALUES (1)")
	p.primary = harness.NewPrimary(t, p.primaryOptions)
	p.primary.Start()
	p.start()

	p.primary.AwaitStatus("the blocking pid", waitingOn(pid))
	creator := p.source.Query(t, "SELECT active_pid"+ownSlot)
	harness.Throughout(t, supervisor, func() {
		require.Equal(t, creator, p.source.Query(t, "SELECT active_pid"+ownSlot), "the process that creates the slot")
	})
	open.Run(t, "COMMIT")

	p.requireIDs("1")
}

func TestSourceShutsDownWithOrWithoutAStandby(t *testing.T) {
	t.Parallel()
	// With no timeout, a walsender that waits for the agent waits for ever.
	p := newPairOn(t, ownServer(t, "wal_sender_timeout = 0"), sharedTarget(t)).replicate(keyed)
	p.source.Server.Admin().Exec(t, "CREATE TABLE unpublished AS SELECT 1")
	p.source.Server.Restart(t)
	p.source.Exec(t, "INSERT INTO t VALUES (1)")
	p.requireIDs("1")

	p.standby.Kill()
	p.source.Exec(t, "INSERT INTO t VALUES (2)")
	p.source.Server.Admin().Exec(t, "INSERT INTO unpublished VALUES (2)")
	p.source.Server.Restart(t)

	p.standby.Start()
	p.requireIDs("1 2")
	p.requireOneCopy()
}
