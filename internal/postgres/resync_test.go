package postgres_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/internal/postgres/transfer"
)

// files lists where each relation is stored, which changes if it is made again.
func (d database) files(t *testing.T, relations string) string {
	return d.Query(t, "SELECT r, pg_relation_filenode(r) FROM unnest('{"+relations+"}'::regclass[]) r")
}

func (d database) applicationSchema(t *testing.T) string {
	return d.SchemaDump(t, "--no-publications", "--exclude-schema=replagent")
}

func repair(t *testing.T, p *enginetest.Pair) {
	t.Helper()
	report, err := p.B.Repair(t.Context())
	require.NoError(t, err)
	require.Empty(t, report.Differences)
}

func TestResyncIsExactThroughCutsAndLostSnapshotsUnderRandomWrites(t *testing.T) {
	forEachWorkload(t, 3, 1200, func(t *testing.T, b *rig, w *workload) {
		require.True(t, b.send(never))
		// Both sides go their own ways, so that the standby holds unique values that the primary gave to other rows.
		astray := &workload{t: t, session: b.to.Connect(t), random: w.random, keys: w.keys}
		astray.session.Run(t, "SET default_transaction_read_only = off")
		astray.run(30)
		w.run(30)
		b.beginFor(copy.ReasonDiverged)
		b.sent = [3]int{}

		b.sendThrough(storm{cuts: []int{1, 5, 3}, cutOdds: 4, upheavals: 4}, w)

		b.requireSame()
		require.Empty(t, b.to.Query(t, "SELECT relname FROM pg_class WHERE relname ~ '^staged_'"))
	})
}

func TestResyncResumesWithoutSendingABucketTwice(t *testing.T) {
	b := replica(t, keyedRows+"CREATE TABLE same AS TABLE t; ANALYZE")
	files, whole := b.to.files(t, "t,t_pkey,same"), b.sent[transfer.RangeStage]
	resync := func(send func()) int {
		b.to.tamper(t, "UPDATE t SET v = '' WHERE k % 400 = 0")
		b.beginFor(copy.ReasonRepair)
		b.sent = [3]int{}
		send()
		b.requireSame()
		return b.sent[transfer.RangeStage] + b.sent[transfer.MendStage]
	}

	unbroken := resync(func() { require.True(t, b.send(never)) })
	broken := resync(func() {
		for !b.send(cutAfter(transfer.RangeStage, 2)) {
			b.restartSource()
		}
	})

	require.Less(t, unbroken, whole/8)
	require.InDelta(t, unbroken, broken, 100)
	require.Equal(t, files, b.to.files(t, "t,t_pkey,same"))
}

func TestRepairSetsAsideJustTheRowsThatItRemoves(t *testing.T) {
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, `CREATE TABLE t (k int PRIMARY KEY, u text UNIQUE); INSERT INTO t SELECT g, g FROM generate_series(1, 1000) g;
		CREATE TABLE child (k int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1), (1), (2); CREATE TABLE "a/b" (v int)`)
	p := replicated(t, from, to)
	to.tamper(t, `UPDATE t SET u = NULL WHERE k = 900; UPDATE t SET u = 900 WHERE k = 1; DELETE FROM t WHERE k = 2;
		INSERT INTO t VALUES (0, '2'), (-1, 'a,"b"'), (-2, ''); INSERT INTO child VALUES (1); INSERT INTO "a/b" VALUES (7)`)

	repair(t, p)

	pgtest.RequireSameRows(t, from.Database, to.Database)
	aside := p.B.Status().SetAside
	require.Len(t, aside, 1)
	require.Equal(t, "repair", aside[0].Reason)
	for name, want := range map[string][]string{
		"public.t.csv": {"k,u", "900,", "1,900", "0,2", `-1,"a,""b"""`, `-2,""`}, "public.child.csv": {"k", "1"}, "public.a%2Fb.csv": {"v", "7"},
	} {
		text, err := os.ReadFile(filepath.Join(aside[0].Path, name))
		require.NoError(t, err)
		require.ElementsMatch(t, want, strings.Fields(string(text)))
	}
}

func TestRepairRebuildsOnlyTheObjectsThatDiffer(t *testing.T) {
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, respelled+`; CREATE TYPE mood AS ENUM ('low'); CREATE TABLE moody (m mood); INSERT INTO moody VALUES ('low');
		CREATE TABLE gone AS SELECT 1 AS a; CREATE TABLE altered AS SELECT 1 AS a; CREATE SEQUENCE s; SELECT setval('s', 9);
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER g BEFORE INSERT ON renamed FOR EACH ROW EXECUTE FUNCTION f(); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`)
	p := replicated(t, from, to)
	const sound = "renamed,t_pkey,typed,part,part_pkey,child"
	files, want := to.files(t, sound), to.applicationSchema(t)
	to.tamper(t, `ALTER TYPE mood ADD VALUE 'high'; DROP TABLE gone; ALTER TABLE altered ADD b text DEFAULT 'precious';
		CREATE SCHEMA own; CREATE TABLE own.report AS SELECT 'valuable'; DROP INDEX renamed_id_idx; CREATE INDEX ON typed (a);
		CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; SELECT setval('s', 1);
		REVOKE INSERT ON renamed FROM PUBLIC; GRANT UPDATE (a) ON typed TO PUBLIC; COMMENT ON TABLE typed IS 'it''s';
		ALTER TABLE typed ENABLE ROW LEVEL SECURITY; ALTER SEQUENCE s OWNED BY typed.a; CREATE TABLE extra PARTITION OF parted FOR VALUES FROM (1) TO (2)`)

	repair(t, p)

	require.Equal(t, want, to.applicationSchema(t))
	require.Equal(t, files, to.files(t, sound))
	require.Equal(t, "1|1|low", to.Query(t, "SELECT * FROM gone, altered, moody"))
	aside := p.B.Status().SetAside
	require.Len(t, aside, 1)
	saved := to.Output(t, "pg_restore", "--data-only", "--file=-", aside[0].Path)
	require.Contains(t, saved, "precious")
	require.Contains(t, saved, "valuable")
	require.NotContains(t, saved, "COPY public.renamed")
}

func TestRepairCopiesEverythingIfAKeptTableRefusesItsRows(t *testing.T) {
	from, to := newDatabase(t), newDatabase(t)
	from.Exec(t, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (-1), (1); ALTER TABLE t ADD CHECK (k > 0) NOT VALID")
	p := replicated(t, from, to)
	to.tamper(t, "UPDATE t SET k = 5 WHERE k = -1")

	repair(t, p)

	pgtest.RequireSameRows(t, from.Database, to.Database)
	require.Contains(t, to.Output(t, "pg_restore", "--data-only", "--file=-", p.B.Status().SetAside[0].Path), "\n5\n")
}

func TestRepairRunsAnOwnersCodeOnlyAsThatOwner(t *testing.T) {
	from, to := ownedBy(t, "IF (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) "+
		"AND current_setting('application_name') <> '' THEN RAISE 'ran as a superuser'; END IF;", `
		CREATE DOMAIN positive AS int CHECK (probe(VALUE) > 0);
		CREATE TABLE t (k positive PRIMARY KEY, v int CHECK (probe(v) > 0), list positive[] DEFAULT '{1}');
		CREATE INDEX ON t ((v + probe(1))); INSERT INTO t VALUES (1, 1), (2, 2);
		CREATE TABLE policed AS SELECT 1 AS k; ALTER TABLE policed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`), newDatabase(t)
	p := replicated(t, from, to)
	files := to.files(t, "t,policed")
	to.tamper(t, "UPDATE t SET list = '{2}' WHERE k = 1; DELETE FROM policed")

	repair(t, p)

	require.Equal(t, files, to.files(t, "t,policed"))
}
