package postgres_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication/verify"
)

// verify returns the report, having checked that the exit code agrees with it.
func (p *pair) verify(flags ...string) verify.Report {
	p.t.Helper()
	result := p.standby.Run(append([]string{"verify", "--json", "--timeout", harness.Patience.String()}, flags...)...)
	var report verify.Report
	require.NoError(p.t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	require.Equal(p.t, report.Equal, result.Code == 0, result.Stderr)
	return report
}

// tamper changes the standby as only a superuser who means to can.
func (p *pair) tamper(sql string) {
	p.t.Helper()
	p.target.Script(p.t, "SET default_transaction_read_only = off;\n"+sql)
}

// findings lists each difference as "subject kind", or "subject key kind".
func findings(differences []verify.Difference) (all []string) {
	for _, d := range differences {
		if len(d.Keys) == 0 {
			all = append(all, d.Subject+" "+string(d.Kind))
		}
		for _, key := range d.Keys {
			all = append(all, d.Subject+" "+key.Key+" "+string(key.Kind))
		}
	}
	return all
}

// requireRepair repairs, and requires an exact replica that goes on following.
func (p *pair) requireRepair() {
	p.t.Helper()
	require.True(p.t, p.verify("--repair").Equal)
	p.requireSame()
}

func TestVerifyNamesTheRowsThatDifferAndRepairMendsThem(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(numbers + bystander)
	require.True(t, p.verify().Equal)
	before := p.target.Query(t, bystanderVersion)
	p.tamper("UPDATE t SET v = 1 WHERE id = 5; DELETE FROM t WHERE id = 100000; INSERT INTO t VALUES (-7, 0, '');")

	require.ElementsMatch(t, []string{"public.t 5 changed", "public.t 100000 missing", "public.t -7 extra"}, findings(p.verify().Differences))
	text := p.standby.Run("verify")
	require.Equal(t, 1, text.Code)
	require.Regexp(t, `(?s)public\.t.*\b5\b`, text.Stdout)

	p.requireRepair()
	require.Equal(t, before, p.target.Query(t, bystanderVersion))
	p.source.Exec(t, "UPDATE t SET v = 2 WHERE id IN (5, 100000)")
	p.requireSameRows()
}

func TestVerifyMissesNoSubtleDifference(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(`
		CREATE TABLE t(id int PRIMARY KEY, a text, b text, n numeric, f float8); CREATE INDEX i ON t(a);
		INSERT INTO t VALUES (1, 'ab', 'c', 1.0, 0), (2, NULL, 'd', 1, 0.3);
		CREATE TABLE twins(a int); INSERT INTO twins VALUES (1), (1), (1), (2); CREATE TABLE hollow(a int);
		CREATE TABLE child(id int PRIMARY KEY, t int REFERENCES t, u int UNIQUE); INSERT INTO child VALUES (1, 1, 1), (2, 2, 2);
		CREATE FUNCTION f() RETURNS int RETURN 1; CREATE VIEW v AS SELECT id FROM t;`)
	for _, c := range []struct{ damage, subject string }{
		{"UPDATE t SET a = 'a', b = 'bc' WHERE id = 1", "public.t"},
		{"UPDATE t SET a = '' WHERE id = 2", "public.t"},
		{"UPDATE t SET n = 1.00, f = '-0' WHERE id = 1", "public.t"},
		{"DELETE FROM twins WHERE ctid IN (SELECT ctid FROM twins WHERE a = 1 LIMIT 2)", "public.twins"},
		{"INSERT INTO hollow VALUES (NULL)", "public.hollow"},
		{"UPDATE child SET u = -u; UPDATE child SET u = 3 + u", "public.child"},
		{"DROP INDEX i", "public.i"},
		{"ALTER TABLE t DROP b", "public.t"},
		{"CREATE OR REPLACE FUNCTION f() RETURNS int RETURN 2", "public.f"},
		{"GRANT SELECT ON v TO PUBLIC", "v"},
		{"DROP TABLE twins", "public.twins"},
	} {
		p.tamper(c.damage)
		report := p.verify("--repair")
		require.Contains(t, strings.Join(findings(report.Repaired), "\n"), c.subject, c.damage)
		require.True(t, report.Equal, c.damage)
		p.requireSame()
	}
}

func TestVerifyRaisesNoFalseAlarmUnderLoad(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(readTestdata(t, "churn.sql") + inOwnSchemas(readShapes(t, "shapes.sql",
		"types of every kind", "rows without a key that are equal but print differently", "generated columns in and out of the key", "sequences of every kind")).schema)
	writes := startLoad(t, p.source, seeded("churn", 1))
	positions := map[string]bool{}
	for len(positions) < 4 {
		writes.await(5)
		report := p.verify()
		require.Empty(t, report.Differences)
		positions[report.Position] = true
	}
	writes.stop()
	p.requireSameRows()
	p.requireOneCopy()
}

func TestChangeThatCannotBeAppliedStopsThereAndRepairGetsPastIt(t *testing.T) {
	t.Parallel()
	p := newPair(t).replicate(keyed + "INSERT INTO t VALUES (1), (2);")
	p.tamper("DELETE FROM t WHERE id = 2")
	p.source.Exec(t, "INSERT INTO t VALUES (3)")
	p.requireIDs("1 3")

	p.source.Exec(t, "UPDATE t SET id = 20 WHERE id = 2; INSERT INTO t VALUES (4)")
	p.source.Exec(t, "INSERT INTO t VALUES (5)")

	p.awaitComplaint("public.t", "verify --repair")
	p.requireWaitFails()
	require.Equal(t, "1\n3", p.target.Query(t, "SELECT id FROM t ORDER BY id"))
	p.requireRepair()
	p.requireIDs("1 3 4 5 20")
}

func TestStandbyThatFellOffTheJournalFetchesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.primaryOptions.Settings["journal.max_size"] = "64KiB"
	p.replicate(numbers + "CREATE TABLE filler(v text);")
	copied := p.link.Bytes()
	p.standby.Stop()
	p.source.Exec(t, "UPDATE t SET v = 1 WHERE id = 5; DELETE FROM t WHERE id = 50000; CREATE INDEX ON t(v)")
	// A primary keeps its journal for a while after a copy, and no longer once it has restarted.
	restart(p.primary)
	for range 20 {
		p.source.Exec(t, "INSERT INTO filler SELECT md5(random()::text) FROM generate_series(1, 2000); TRUNCATE filler")
		p.primary.AwaitStandbys(0)
	}
	before := p.link.Bytes()

	p.standby.Start()

	p.requireSame()
	require.Equal(t, "behind", p.standby.AwaitLogged("copy started", 2).Text("reason"))
	require.Less(t, p.link.Bytes()-before, copied/10)
}

func TestRestoredPrimaryIsFollowedAndTheStandbysNewerRowsAreKept(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, ownServer(t), sharedTarget(t)).replicate(keyed + "INSERT INTO t VALUES (1);")
	p.stopPrimary()
	rewind := p.source.Server.Snapshot(t)
	p.primary.Start()
	p.source.Exec(t, "INSERT INTO t VALUES (20202)")
	p.requireIDs("1 20202")
	p.stopPrimary()
	p.standby.Stop()

	rewind()
	p.source.Exec(t, "INSERT INTO t VALUES (3)")
	makeNoise(t, p.source.Server)
	p.primary.Start()
	// The standby returns only when the journal has begun again.
	p.primary.AwaitLogged("slot created", 2)
	p.standby.Start()

	p.requireIDs("1 3")
	kept := p.standby.Status().SetAside
	require.Len(t, kept, 1)
	rows, err := os.ReadFile(filepath.Join(kept[0].Path, "public.t.csv"))
	require.NoError(t, err)
	require.Equal(t, "id\n20202\n", string(rows))
}

// resyncAcross makes changes that no slot sees, so that the standby has to find them by comparing.
func (p *pair) resyncAcross(change string) {
	p.t.Helper()
	p.stopPrimary()
	p.source.Script(p.t, "SELECT pg_drop_replication_slot(slot_name)"+ownSlot+";\n"+change)
	p.primary.Start()
	p.requireSame()
}

func TestResyncFindsEveryMissedMigration(t *testing.T) {
	t.Parallel()
	all := inOwnSchemas(readShapes(t, "migrations.sql"))
	p := newPair(t).replicate(bystander + all.schema)
	before := p.target.Query(t, bystanderVersion)
	p.resyncAcross(all.change)
	require.Equal(t, before, p.target.Query(t, bystanderVersion))
}
