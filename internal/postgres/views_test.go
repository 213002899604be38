package postgres_test

import (
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// No standby could compute these rows: they depend on chance, on the time zone, and on when the view was refreshed.
const views = `
	SET TimeZone = 'Asia/Tokyo'; CREATE TABLE sale (k int PRIMARY KEY, at timestamptz); INSERT INTO sale VALUES (1, '2020-01-01 20:00Z');
	CREATE MATERIALIZED VIEW daily AS SELECT k, at::date AS day, random() FROM sale; CREATE UNIQUE INDEX ON daily (k);
	CREATE MATERIALIZED VIEW upon AS SELECT day, now() FROM daily; CREATE MATERIALIZED VIEW unfilled AS TABLE sale WITH NO DATA;
	INSERT INTO sale VALUES (2, now());`

func TestMaterializedViewsHoldThePrimarysRows(t *testing.T) {
	t.Parallel()
	b := replica(t, views)
	b.requireSameSchema()
	require.Equal(t, "2020-01-02", b.to.Query(t, "SELECT day FROM daily"))
	reader := b.to.Connect(t)
	reader.Run(t, "BEGIN ISOLATION LEVEL REPEATABLE READ")
	before := reader.Run(t, "TABLE daily")

	for i, command := range []string{
		"REFRESH MATERIALIZED VIEW daily", "DELETE FROM sale WHERE k = 1; REFRESH MATERIALIZED VIEW CONCURRENTLY daily",
		"REFRESH MATERIALIZED VIEW upon; REFRESH MATERIALIZED VIEW unfilled; REFRESH MATERIALIZED VIEW upon",
		"BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE MATERIALIZED VIEW big AS SELECT g, random() FROM generate_series(1, 9000) g; COMMIT",
		"ALTER MATERIALIZED VIEW big RENAME g TO h; CREATE INDEX ON big ((h + 1)); REFRESH MATERIALIZED VIEW big",
		"REFRESH MATERIALIZED VIEW upon WITH NO DATA", "TRUNCATE sale; REFRESH MATERIALIZED VIEW daily; CREATE MATERIALIZED VIEW bare AS SELECT",
	} {
		b.from.Exec(t, command)
		b.requireSame()
		if i == 1 {
			require.Equal(t, before, reader.Run(t, "TABLE daily"), "a reader neither holds up a refresh nor sees it early")
			reader.Run(t, "COMMIT")
		}
	}
	b.requireSameSchema()
	require.Equal(t, "1", b.to.Query(t, "SET enable_seqscan = off; SELECT h FROM big WHERE h + 1 = 2"))
}

func TestViewsWithValuesThatNoTableCouldTakeStopNothing(t *testing.T) {
	t.Parallel()
	const refresh = "REFRESH MATERIALIZED VIEW joined; REFRESH MATERIALIZED VIEW indexes;"
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, `CREATE DOMAIN email AS text NOT NULL; CREATE TYPE pair AS (a int, b int); CREATE DOMAIN both_set AS pair NOT NULL;
		CREATE TABLE known (k int PRIMARY KEY, e email, p both_set); INSERT INTO known VALUES (1, 'a', '(,)');
		CREATE MATERIALIZED VIEW joined AS SELECT k, e, p, random() FROM generate_series(1, 100) k LEFT JOIN known USING (k);
		CREATE MATERIALIZED VIEW indexes AS SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'known'::regclass`)
	p := replicated(t, from, to)
	pgtest.RequireSameRows(t, from.Database, to.Database)

	from.Exec(t, "CREATE INDEX ON known (e);"+refresh)
	report, err := p.B.Verify(t.Context())

	require.NoError(t, err)
	require.True(t, report.Equal)
	require.Equal(t, []string{"public.indexes"}, report.Skipped)
	pgtest.RequireSameRows(t, from.Database, to.Database)
}

func TestRefreshThatIsOvertakenUnderAnOldSnapshotLeadsToAResync(t *testing.T) {
	t.Parallel()
	const refresh = "REFRESH MATERIALIZED VIEW CONCURRENTLY m"
	b := replica(t, "CREATE TABLE t AS SELECT 1 k; CREATE MATERIALIZED VIEW m AS TABLE t; CREATE UNIQUE INDEX ON m (k)")
	late := b.from.Connect(t)
	late.Run(t, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	b.from.Exec(t, "INSERT INTO t VALUES (2);"+refresh)
	late.Run(t, refresh+"; COMMIT")

	require.ErrorIs(t, b.catchUp(), ddl.ErrResync)
	require.True(t, b.send(never))
	b.requireSame()
}

func TestViewThatChangesDuringACopyEndsAsThePrimarys(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stage   int
		command string
		stale   bool
	}{
		"emptied":   {transfer.RangeStage, "REFRESH MATERIALIZED VIEW m WITH NO DATA; REFRESH MATERIALIZED VIEW n WITH NO DATA", true},
		"rewritten": {transfer.RangeStage, "ALTER MATERIALIZED VIEW m SET ACCESS METHOD other", false},
		"renamed":   {transfer.MendStage, "ALTER MATERIALIZED VIEW m RENAME TO old; ALTER MATERIALIZED VIEW n RENAME TO m; REFRESH MATERIALIZED VIEW m", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rigOf(t, `CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler; CREATE TABLE t (k int);
				CREATE MATERIALIZED VIEW m AS SELECT generate_series(1, 6000); CREATE MATERIALIZED VIEW n AS TABLE m`)
			change := sync.OnceFunc(func() { b.from.Exec(t, c.command) })

			_, err := b.try(func(stage int) bool {
				if stage == c.stage {
					change()
				}
				return false
			})

			if c.stale {
				require.ErrorIs(t, err, copy.ErrStalePlan)
				b.begin()
				_, err = b.try(never)
			}
			require.NoError(t, err)
			b.requireSame()
		})
	}
}

func TestVerifyComparesMaterializedViewsAndRepairMendsThem(t *testing.T) {
	t.Parallel()
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, views)
	p := replicated(t, from, to)
	require.Empty(t, differences(t, p))
	to.tamper(t, "REFRESH MATERIALIZED VIEW upon WITH NO DATA; REFRESH MATERIALIZED VIEW daily; REFRESH MATERIALIZED VIEW unfilled")

	report, err := p.B.Repair(t.Context())

	require.NoError(t, err)
	require.True(t, report.Equal)
	require.Empty(t, report.Skipped)
	require.Len(t, report.Repaired, 3)
	require.Equal(t, from.Digests(t), to.Digests(t))
	require.Empty(t, p.B.Status().SetAside)
}

func TestCopyEndsThoughAViewIsRefreshedFasterThanItIsRead(t *testing.T) {
	t.Parallel()
	for name, migration := range map[string]string{"alone": "", "after a schema change": "CREATE TABLE IF NOT EXISTS later (k int);"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rigOf(t, "CREATE MATERIALIZED VIEW m AS SELECT g, random() FROM generate_series(1, 6000) g")
			refreshes := 0

			require.True(t, b.send(func(stage int) bool {
				if stage == transfer.RangeStage {
					refreshes++
					b.from.Exec(t, migration+"REFRESH MATERIALIZED VIEW m")
				}
				return refreshes > 20
			}))

			if migration != "" {
				_, err := b.to.Try(t.Context(), "TABLE m")
				require.ErrorContains(t, err, "has not been populated", "a part of its rows must not pass for all")
			}
			b.requireSameSchema()
		})
	}
}

func TestStandbyThatIsNoSuperuserRefreshesInItsOwnTimeZoneAndSaysSo(t *testing.T) {
	t.Parallel()
	from, to, role := newDatabase(t), newDatabase(t), "agent_"+strings.ToLower(rand.Text()[:8])
	from.Exec(t, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'; GRANT SET ON PARAMETER session_replication_role TO "+role+
		"; GRANT CREATE ON SCHEMA public TO "+role+"; SET ROLE "+role+";"+views)
	to.Exec(t, "ALTER DATABASE "+to.Name+" OWNER TO "+role+"; ALTER DATABASE "+to.Name+" SET TimeZone = 'Asia/Tokyo'")
	to.Database = to.As(role, "secret")
	p := replicated(t, from, to)
	require.Equal(t, "2020-01-02", to.Query(t, "SELECT day FROM daily WHERE k = 1"))

	from.Exec(t, "UPDATE sale SET at = '2021-01-01 20:00Z'; REFRESH MATERIALIZED VIEW daily")
	report, err := p.B.Verify(t.Context())

	require.NoError(t, err)
	require.True(t, report.Equal)
	require.Equal(t, []string{"public.daily", "public.unfilled", "public.upon"}, report.Skipped)
	require.Equal(t, "2021-01-02\n2021-01-02", to.Query(t, "SELECT day FROM daily"))
	require.Empty(t, to.Query(t, "SELECT relname FROM pg_class WHERE relname ~ '^staged_'"))
}
