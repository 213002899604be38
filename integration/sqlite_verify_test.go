package integration

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/verify"
)

// verify returns the report, having checked that the exit code agrees with it.
func (p *filePair) verify(flags ...string) verify.Report {
	p.t.Helper()
	result := p.standby.Run(append([]string{"verify", "--json"}, flags...)...)
	var report verify.Report
	require.NoError(p.t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	require.Equal(p.t, report.Equal, result.Code == 0, result.Stderr)
	return report
}

// rot flips bytes as a failing disk would, with no trace in the file's time. The
// agent is frozen meanwhile, so it can't see the time before it is put back.
func rot(t *testing.T, agent *harness.Agent, db *sqlitedb.DB, offsets ...int64) {
	t.Helper()
	awaitEmptyWAL(t, db)
	agent.Freeze()
	defer agent.Thaw()
	file, err := os.OpenFile(db.Path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	for _, offset := range offsets {
		b := make([]byte, 1)
		_, err := file.ReadAt(b, offset)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte{^b[0]}, offset)
		require.NoError(t, err)
	}
	require.NoError(t, os.Chtimes(db.Path, time.Time{}, info.ModTime()))
}

func differingPages(t *testing.T, differences []verify.Difference) (pages []string) {
	t.Helper()
	require.Len(t, differences, 1)
	for _, key := range differences[0].Keys {
		require.Equal(t, verify.Changed, key.Kind)
		pages = append(pages, key.Key)
	}
	return pages
}

func TestVerifyRaisesNoFalseAlarmUnderAFlatOutWriter(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	app := p.source.Open("busy_timeout(0)", "synchronous(normal)", "wal_autocheckpoint(100)")
	stop := harness.Background(t, func(ctx context.Context) (err error) {
		for n := 1; ctx.Err() == nil && err == nil; n++ {
			statement := "UPDATE t SET v = randomblob(1000) WHERE id = 1 + " + strconv.Itoa(n*7919%4000)
			if n%500 == 0 {
				statement = "CREATE TABLE scratch AS SELECT * FROM t LIMIT 100; DROP TABLE scratch; VACUUM"
			}
			_, err = app.ExecContext(context.WithoutCancel(ctx), statement)
		}
		return err
	})
	positions := map[string]bool{}
	for len(positions) < 5 {
		report := p.verify()
		require.Empty(t, report.Differences)
		positions[report.Position] = true
	}
	stop()
	p.requireExact()
	require.Len(t, p.standby.Logged("copy finished"), 1)
}

func TestVerifyNamesRottenPagesAndRepairSendsOnlyThose(t *testing.T) {
	t.Parallel()
	const pageSize = 4096
	for name, offsets := range map[string][]int64{
		"rows":              {10*pageSize - 9, 500*pageSize - 9, 900*pageSize - 9},
		"a table's root":    {pageSize},
		"the schema":        {100},
		"the page count":    {28},
		"the vacuum mode":   {55},
		"the schema format": {47},
		"the magic string":  {0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startFilePair(t, largeTable)
			var want []string
			for _, offset := range offsets {
				want = append(want, strconv.FormatInt(offset/pageSize+1, 10))
			}
			rot(t, p.standby, p.replica, offsets...)
			require.Equal(t, want, differingPages(t, p.verify().Differences))

			sent := p.sent(func() {
				report := p.verify("--repair")
				require.True(t, report.Equal)
				require.Equal(t, want, differingPages(t, report.Repaired))
			})
			require.Less(t, sent, int64(deltaBytes))
			p.awaitSetAside(1)
			p.source.Shell("INSERT INTO t (v) VALUES ('after');")
			p.requireExact()
		})
	}
}

func TestRottenPrimaryIsNamedAndSpreadByNoRepairRestartOrCopy(t *testing.T) {
	t.Parallel()
	const complaint = "is damaged: 2 of its pages, such as [500 520]"
	p := startFilePair(t, largeTable)
	p.standby.Stop()
	p.standby.Options.Settings = p.standby.Options.Settings.With(harness.Settings{"listen": harness.ReserveAddr(t)})
	p.standby.Start()
	sound := p.replica.Fingerprint()
	rot(t, p.primary, p.source, 500*4096-9, 520*4096-9)

	fresh := harness.StartStandby(t, p.primary, harness.Options{DB: sqlitedb.New(t).Path, Plain: true})
	fresh.AwaitStatus("the copy to be refused", func(s replication.Status) bool { return strings.Contains(s.LastError, complaint) })
	fresh.Stop()
	p.whilePrimaryIsDown(func() {})
	result := p.standby.Run("verify", "--repair")
	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Stderr, complaint)
	p.whilePrimaryIsDown(func() {})
	p.standby.CatchUp()
	require.Equal(t, sound, p.replica.Fingerprint())

	require.Zero(t, p.standby.Run("promote").Code)
	p.primary.AwaitStatus("the old primary to follow", func(s replication.Status) bool { return s.Role == ha.RoleStandby && s.Ready })
	require.Zero(t, p.primary.Run("verify", "--repair").Code)
	require.Equal(t, sound, p.source.Fingerprint())
}

func TestRottenPrimaryIsReplicatedAsItIsOnceTheOperatorSaysSo(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	sound := p.replica.Fingerprint()
	rot(t, p.primary, p.source, 500*4096-9)
	complaint, list := p.standby.Run("verify").Stderr, engineFile(t, p.primary, "damage")
	require.Contains(t, complaint, "delete "+list)

	p.whilePrimaryIsDown(func() { require.NoError(t, os.Remove(list)) })

	p.requireExact()
	require.True(t, p.verify().Equal)
	restored := sqlitedb.New(t)
	require.Zero(t, p.standby.Run("restore", p.awaitSetAside(1).Path, "--to", restored.Path).Code)
	require.Equal(t, sound, restored.Fingerprint())
}

func TestTransactionThatCannotBeAppliedStopsTheStandbyUntilARepair(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	before := p.standby.Status().Position
	var stuckAt string
	p.whilePrimaryIsDown(func() {
		log, err := journal.Open(journal.Options{Dir: filepath.Join(p.primary.DataDir, "journal"), MaxSize: 1 << 30, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		mark := log.Head().Mark
		position, err := log.Commit([]byte("\x01 is no mark"))
		require.NoError(t, err)
		stuckAt = position.String()
		_, err = log.Commit(mark)
		require.NoError(t, errors.Join(err, log.Close()))
	})
	p.source.Shell("INSERT INTO t (v) VALUES ('behind the obstacle');")
	p.standby.AwaitStatus("the obstacle to be named", func(s replication.Status) bool {
		return strings.Contains(s.LastError, stuckAt+": the transaction cannot be read") && s.Position == before && !s.Ready
	})
	require.Equal(t, "4000", p.replica.Shell("SELECT count(*) FROM t;"))

	require.Less(t, p.sent(func() { require.True(t, p.verify("--repair").Equal) }), int64(deltaBytes))
	p.requireExact()
}

func TestStandbyThatFellOffTheJournalResyncsByHash(t *testing.T) {
	t.Parallel()
	source := sqlitedb.New(t)
	source.Shell(largeTable)
	p := replicateFile(t, source, harness.Options{Settings: harness.Settings{"journal.max_size": "64KiB"}})
	p.standby.Stop()
	before := p.replica.Fingerprint()
	for range 12 {
		p.source.Shell("UPDATE t SET v = randomblob(1000) WHERE id < 100;")
		// A restart keeps the transactions apart, and lets the journal go.
		p.whilePrimaryIsDown(func() {})
	}
	sent := p.sent(func() {
		p.standby.Start()
		p.requireExact()
	})
	require.Less(t, sent, int64(deltaBytes))
	require.Len(t, p.standby.Logged("copy finished"), 2)
	require.NotEmpty(t, p.primary.Logged("the standby needs a resync"))

	restored := sqlitedb.New(t)
	require.Zero(t, p.standby.Run("restore", p.awaitSetAside(1).Path, "--to", restored.Path).Code)
	require.Equal(t, before, restored.Fingerprint())
}

func TestPrimaryRestoredWithItsDataDirectoryKeepsTheStandbysNewerData(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	backup, backupDir := sqlitedb.New(t), filepath.Join(harness.Dir(t), "data")
	p.whilePrimaryIsDown(func() {
		copyFile(t, p.source.Path, backup.Path)
		require.NoError(t, os.CopyFS(backupDir, os.DirFS(p.primary.DataDir)))
	})
	p.source.Shell("INSERT INTO t (v) VALUES ('newer');")
	p.requireExact()
	newer := p.replica.Fingerprint()

	p.standby.Stop()
	p.whilePrimaryIsDown(func() {
		copyFile(t, backup.Path, p.source.Path)
		require.NoError(t, os.RemoveAll(p.primary.DataDir))
		require.NoError(t, os.Rename(backupDir, p.primary.DataDir))
		require.NoError(t, os.Chmod(p.primary.DataDir, 0o700))
		require.NoError(t, os.Chmod(p.primary.TokenFile, 0o600))
	})
	// The new history grows past the standby's position before it returns.
	p.source.Shell("INSERT INTO t (v) VALUES (randomblob(50000));")
	p.standby.Start()
	p.requireExact()
	require.Equal(t, newer, sqlitedb.At(t, p.awaitSetAside(1).Path).Fingerprint())
}

func TestPrimaryThatLostItsDataDirectoryNeedsOverwriteOnTheStandby(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	held, token := p.replica.Fingerprint(), p.primary.Token()
	p.standby.Stop()
	p.whilePrimaryIsDown(func() {
		require.NoError(t, os.RemoveAll(p.primary.DataDir))
		require.NoError(t, os.MkdirAll(filepath.Dir(p.primary.TokenFile), 0o700))
		require.NoError(t, os.WriteFile(p.primary.TokenFile, []byte(token), 0o600))
		p.source.Shell("DELETE FROM t WHERE id = 2000;")
	})
	scenario.RequireRefused(t, p.standby, "--overwrite")
	require.Equal(t, held, p.replica.Fingerprint())

	p.standby.Options.Args = []string{"--overwrite"}
	sent := p.sent(func() {
		p.standby.Start()
		p.requireExact()
	})
	require.Less(t, sent, int64(deltaBytes))
	require.Equal(t, held, sqlitedb.At(t, p.awaitSetAside(1).Path).Fingerprint())
}
