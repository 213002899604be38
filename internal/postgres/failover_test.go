package postgres_test

import (
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// ownServer is for a database whose commits wait, which is set for a whole server.
func ownServer(t *testing.T, opts pgtest.Options) database {
	return databaseOf(t, pgtest.Start(t, opts).CreateDatabase(t))
}

func TestFailoverConformance(t *testing.T) {
	t.Parallel()
	enginetest.FailoverConformance(t, true, func(t *testing.T) enginetest.Database { return ownServer(t, pgtest.Options{}) })
}

// quorum holds as much as the test says.
type quorum struct {
	held  atomic.Uint64
	moved wake.Signal
}

func (q *quorum) Held() stream.Offset    { return stream.Offset(q.held.Load()) }
func (q *quorum) Moved() <-chan struct{} { return q.moved.Next() }

func (q *quorum) hold(offset stream.Offset) {
	q.held.Store(uint64(offset))
	q.moved.Notify()
}

// node drives one engine by hand, as a primary at first.
type node struct {
	*postgres.Engine
	t       *testing.T
	db      database
	journal *journal.Journal
	work    watchdog.Work
	source  replication.Source
	stop    func()
}

func newNode(t *testing.T, db database) *node {
	require.NoError(t, db.Create(t.Context()))
	n := &node{Engine: postgres.NewEngine(postgres.Options{URL: db.URL(), Dir: db.dir}), t: t, db: db, journal: newJournal(t, t.TempDir())}
	n.capture()
	t.Cleanup(func() {
		n.stop()
		require.NoError(t, n.Close())
	})
	return n
}

func (n *node) capture() { n.source, n.stop = startCapture(n.t, n.Engine, n.journal, &n.work) }

func (n *node) requireMajority() *quorum {
	q := new(quorum)
	waiting, err := n.RequireMajority(n.t.Context(), q)
	require.NoError(n.t, err)
	require.True(n.t, waiting)
	return q
}

// waiting starts a commit, and returns once it waits and the journal has it.
func (n *node) waiting(sql string) (result <-chan error) {
	before, ended := n.waiters(), make(chan error, 1)
	go func() {
		_, err := n.db.Try(n.t.Context(), sql)
		ended <- err
	}()
	until(n.t, func() bool { return n.waiters() != before || len(ended) > 0 })
	require.Empty(n.t, ended, "the commit did not wait")
	require.NoError(n.t, n.source.Flush(n.t.Context()))
	return ended
}

func (n *node) waiters() string {
	return n.db.Query(n.t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
}

func (n *node) demote() replication.Holding {
	ctx := n.t.Context()
	n.stop()
	for range 2 {
		require.NoError(n.t, n.Fence(ctx, &n.work))
		require.NoError(n.t, n.Demote(ctx, n.journal, &n.work))
	}
	require.Equal(n.t, "0|0", n.db.Query(n.t,
		"SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()), (SELECT count(*) FROM pg_publication)"))
	target, err := n.OpenTarget(ctx)
	require.NoError(n.t, err)
	defer target.Close()
	holding, err := target.Recover(ctx, n.journal, &n.work)
	require.NoError(n.t, err)
	return holding
}

func TestCommitIsAcknowledgedOnlyOnceTheQuorumHoldsIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, ownServer(t, pgtest.Options{}))
	q := n.requireMajority()
	first := n.waiting("INSERT INTO kv VALUES (1, '')")
	afterFirst := n.journal.Head().Position.Offset
	second := n.waiting("INSERT INTO kv VALUES (2, '')")

	q.hold(afterFirst)
	require.NoError(t, <-first)
	require.NoError(t, n.Ping(t.Context()), "the agent's own commits never wait")
	n.stop()
	n.capture()
	require.NoError(t, n.source.Flush(t.Context()))
	require.Equal(t, "1", n.waiters())

	q.hold(n.journal.Head().Position.Offset)
	require.NoError(t, <-second)
	// Neither of these puts anything in the journal.
	n.db.Exec(t, "SELECT FROM kv FOR UPDATE")
	n.db.Server.Admin().Exec(t, "CREATE TABLE elsewhere ()")
}

func TestWaitingCommitIsNeverAcknowledgedByLettingGo(t *testing.T) {
	t.Parallel()
	for name, letGo := range map[string]func(*node){
		"disarming": func(n *node) {
			_, err := n.RequireMajority(n.t.Context(), nil)
			require.NoError(n.t, err)
		},
		"demotion": func(n *node) { require.Equal(n.t, replication.Replica, n.demote().Contents) },
		"detach": func(n *node) {
			n.stop()
			require.NoError(n.t, postgres.Detach(n.t.Context(), postgres.Options{URL: n.db.URL()}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, ownServer(t, pgtest.Options{}))
			n.requireMajority()
			result := n.waiting("INSERT INTO kv VALUES (1, '')")
			letGo(n)
			require.Error(t, <-result)
			until(t, func() bool { return n.db.Query(t, "SHOW synchronous_standby_names") == "" })
		})
	}
}

func TestSomeoneElsesSynchronousStandbysAreLeftAlone(t *testing.T) {
	t.Parallel()
	n := newNode(t, ownServer(t, pgtest.Options{Settings: []string{"synchronous_commit = local"}}))
	n.requireMajority()
	n.db.Script(t, "ALTER SYSTEM SET synchronous_standby_names = theirs; SELECT pg_reload_conf();")
	until(t, func() bool { return n.Ping(t.Context()) != nil })

	_, err := n.RequireMajority(t.Context(), new(quorum))
	require.ErrorContains(t, err, "theirs")
	_, err = n.RequireMajority(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, "theirs", n.db.Query(t, "SELECT setting FROM pg_file_settings WHERE name = 'synchronous_standby_names'"))
}

func TestFenceHoldsAgainstEveryKindOfClient(t *testing.T) {
	t.Parallel()
	n := newNode(t, ownServer(t, pgtest.Options{}))
	ctx, open := t.Context(), n.db.Connect(t)
	open.Run(t, "BEGIN; INSERT INTO kv VALUES (1, '')")

	require.NoError(t, n.Fence(ctx, &n.work))
	_, err := open.Try(ctx, "COMMIT")
	require.Error(t, err)
	require.NoError(t, n.source.Flush(ctx))
	n.stop()
	n.db.Server.Restart(t)
	for _, sql := range []string{
		"INSERT INTO kv VALUES (2, '')", "BEGIN READ WRITE; INSERT INTO kv VALUES (2, ''); COMMIT",
		"BEGIN READ WRITE; SET default_transaction_read_only = off; TRUNCATE kv; COMMIT",
	} {
		_, err := n.db.Try(ctx, sql)
		require.ErrorContains(t, err, "25006", sql)
	}
	_, err = pgconn.Connect(ctx, n.db.URL()+"&target_session_attrs=read-write")
	require.ErrorContains(t, err, "read only")

	stale := n.db.Connect(t)
	require.NoError(t, n.Unfence(ctx))
	require.Error(t, stale.Ping(ctx), "a session that would stay read-only")
	require.Equal(t, "3", n.db.Query(t, "INSERT INTO kv VALUES (3, ''); SELECT key FROM kv"))
}

func TestFenceGivesUpOnAPreparedTransactionAndNamesIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, ownServer(t, pgtest.Options{Settings: []string{"max_prepared_transactions = 1"}}))
	require.NoError(t, n.Fence(t.Context(), &n.work))
	require.NoError(t, n.Unfence(t.Context()))
	n.db.Exec(t, "BEGIN; INSERT INTO kv VALUES (1, ''); PREPARE TRANSACTION 'undecided'")

	require.ErrorContains(t, n.Fence(t.Context(), &n.work), "undecided")

	require.NoError(t, n.Unfence(t.Context()))
	n.db.Exec(t, "INSERT INTO kv VALUES (2, '')")
}

func TestUnfenceLeavesTheUsersOwnReadOnlyDefault(t *testing.T) {
	t.Parallel()
	n := newNode(t, newDatabase(t))
	n.db.Exec(t, "ALTER DATABASE "+n.db.Name+" SET default_transaction_read_only = on")
	require.NoError(t, n.Unfence(t.Context()))
	require.Equal(t, "on", n.db.Query(t, "SHOW transaction_read_only"))
}

func TestFormerPrimaryIsAReplicaOnlyIfItHoldsJustTheJournal(t *testing.T) {
	t.Parallel()
	for meanwhile, want := range map[string]replication.Contents{
		"SELECT FROM kv FOR UPDATE":                    replication.Replica,
		"INSERT INTO kv VALUES (2, ''); ROLLBACK":      replication.Replica,
		"SET synchronous_commit = off; DELETE FROM kv": replication.Diverged,
		"ALTER TABLE kv ADD extra int":                 replication.Diverged,
		"ALTER PUBLICATION replagent DROP TABLE kv":    replication.Diverged,
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()": replication.Diverged,
	} {
		n := newNode(t, newDatabase(t))
		n.db.Exec(t, "INSERT INTO kv VALUES (1, '')")
		require.NoError(t, n.source.Flush(t.Context()))
		n.stop()
		until(t, func() bool {
			return n.db.Query(t, "SELECT active FROM pg_replication_slots WHERE database = current_database()") == "f"
		})
		n.db.Exec(t, meanwhile)
		holding := n.demote()
		require.Equal(t, want, holding.Contents, "%s: %s", meanwhile, holding.Detail)
		require.Equal(t, n.journal.Head().Position, holding.Position)
	}
}

func TestPromotionMovesSequencesPastTheirColumnsAndContinuesTheHistory(t *testing.T) {
	t.Parallel()
	n := newNode(t, newDatabase(t))
	ctx := t.Context()
	n.db.Exec(t, `CREATE SEQUENCE shared; CREATE SEQUENCE loose; CREATE DOMAIN id AS int8;
		CREATE TABLE "Serial" (id serial); CREATE TABLE down (id int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1));
		CREATE TABLE parts (id id DEFAULT nextval('shared')) PARTITION BY RANGE (id); CREATE TABLE part (id id);
		ALTER TABLE parts ATTACH PARTITION part DEFAULT; CREATE TABLE label (id text DEFAULT nextval('loose'));
		INSERT INTO "Serial" VALUES (1e6); INSERT INTO down VALUES (-2e6); INSERT INTO parts VALUES (3e6); INSERT INTO label VALUES ('x')`)
	require.NoError(t, n.source.Flush(ctx))
	at := n.demote()
	require.Equal(t, replication.Replica, at.Contents, at.Detail)

	for range 2 {
		require.NoError(t, n.Promote(ctx, "test", n.journal, &n.work))
	}
	_, err := n.db.Try(ctx, "BEGIN READ WRITE; DELETE FROM kv; COMMIT")
	require.Error(t, err, "it stays fenced")
	n.capture()
	require.NoError(t, n.Unfence(ctx))

	require.NoError(t, n.journal.Contains(at.Position))
	require.Equal(t, "1100001\n-2100001\n3100001\n100002", n.db.Query(t, `INSERT INTO "Serial" DEFAULT VALUES RETURNING id;
		INSERT INTO down DEFAULT VALUES RETURNING id; INSERT INTO parts DEFAULT VALUES RETURNING id; SELECT nextval('loose')`))
}
