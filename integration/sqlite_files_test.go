package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

const otherDatabase = `CREATE TABLE other (x); INSERT INTO other SELECT randomblob(300) FROM generate_series(1, 200);`

func TestStandbyFollowsAPrimaryFileThatIsReplaced(t *testing.T) {
	t.Parallel()
	rename := func(p *filePair, other *sqlitedb.DB) { require.NoError(p.t, os.Rename(other.Path, p.source.Path)) }
	overwrite := func(p *filePair, other *sqlitedb.DB) { copyFile(p.t, other.Path, p.source.Path) }
	thaw := func(a *harness.Agent) { a.Thaw() }
	restart := func(a *harness.Agent) { a.Kill(); a.Start() }
	// The agent is frozen, so that it can't empty the WAL before the file changes.
	underFrames := func(resume func(*harness.Agent), replace func(*filePair, *sqlitedb.DB)) func(*filePair, *sqlitedb.DB) {
		return func(p *filePair, other *sqlitedb.DB) {
			app := p.source.Open("busy_timeout(60000)")
			mustExec(p.t, app, "INSERT INTO t (v) VALUES (randomblob(9000))")
			p.standby.CatchUp()
			p.primary.Freeze()
			require.NoError(p.t, app.Close())
			require.Positive(p.t, walSize(p.source))
			replace(p, other)
			resume(p.primary)
		}
	}
	for name, replace := range map[string]func(*filePair, *sqlitedb.DB){
		"renamed over":                     rename,
		"copied over":                      overwrite,
		"renamed over frames in the WAL":   underFrames(thaw, rename),
		"copied over frames in the WAL":    underFrames(thaw, overwrite),
		"copied over a killed agent's WAL": underFrames(restart, overwrite),
		"deleted and put back": func(p *filePair, other *sqlitedb.DB) {
			require.NoError(p.t, os.Remove(p.source.Path))
			p.primary.AwaitLogged(loggedFileChanged, 1)
			rename(p, other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startFilePair(t, largeTable)
			other := sqlitedb.New(t)
			other.Shell("PRAGMA journal_mode=WAL;" + otherDatabase)
			want := other.Dump()
			replace(p, other)
			p.standby.CatchUp()
			require.Equal(t, want, p.replica.Dump())
			p.source.Shell("INSERT INTO other VALUES ('later');")
			p.requireExact()
		})
	}
}

func TestCommitToTheNewFileSurvivesALateNoticeOfTheRename(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	other := sqlitedb.New(t)
	other.Shell("PRAGMA journal_mode=WAL;" + otherDatabase)
	p.primary.Freeze()
	require.NoError(t, os.Rename(other.Path, p.source.Path))
	mustExec(t, p.source.Open("busy_timeout(60000)"), "INSERT INTO other VALUES ('kept')")
	p.primary.Thaw()
	p.requireExact()
	require.Equal(t, "1", p.replica.Shell("SELECT count(*) FROM other WHERE x = 'kept';"))
}

func TestFileThatIsRenamedAwayTakesItsCommitsAlong(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	moved := sqlitedb.New(t)
	p.primary.Freeze()
	app := p.source.Open("busy_timeout(60000)")
	mustExec(t, app, "INSERT INTO t (v) VALUES ('last')")
	require.NoError(t, app.Close())
	p.primary.Thaw()
	p.standby.CatchUp()
	require.NoError(t, os.Rename(p.source.Path, moved.Path))
	p.primary.AwaitLogged(loggedFileChanged, 1)
	require.Equal(t, "first\nlast", moved.Shell("SELECT v FROM t;"))
	require.NoFileExists(t, p.source.Path)
}

func TestTouchedFileLosesNoCommit(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	p.primary.Freeze()
	p.source.Shell("INSERT INTO t (v) VALUES ('only in the WAL');")
	require.NoError(t, os.Chtimes(p.source.Path, time.Time{}, time.Now().Add(time.Hour)))
	p.primary.Thaw()
	p.requireExact()
	require.Equal(t, "1", p.replica.Shell("SELECT count(*) FROM t WHERE v = 'only in the WAL';"))
}

func TestRestoredBackupLeavesAWayBackToTheNewerData(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, largeTable)
	backup := sqlitedb.New(t)
	p.source.Shell(".backup '" + backup.Path + "'")

	var newer []string
	for round := range 2 {
		p.source.Shell("INSERT INTO t (v) SELECT randomblob(1000) FROM generate_series(1, 100); UPDATE t SET v = random() WHERE id % 300 = 0;")
		p.requireExact()
		newer = append(newer, p.source.Fingerprint())
		p.whilePrimaryIsDown(func() { copyFile(t, backup.Path, p.source.Path) })
		p.requireExact()
		require.False(t, p.awaitSetAside(2*round+1).Expires.IsZero())

		// The replica moves on, through a kill, and the way back must hold.
		p.source.Shell("DELETE FROM t WHERE id % 7 = 0;")
		p.standby.CatchUp()
		p.standby.Kill()
		p.standby.Start()
		p.source.Shell("DELETE FROM t WHERE id > 2000; VACUUM;")
		p.requireExact()
	}
	for round, want := range newer {
		restored := sqlitedb.New(t)
		result := p.standby.Run("restore", p.awaitSetAside(2*round+1).Path, "--to", restored.Path)
		require.Zero(t, result.Code, result.Stderr)
		require.Equal(t, want, restored.Fingerprint())
	}
}

func TestNewerDataIsKeptForGoodOnlyWhereThePrimaryWentBack(t *testing.T) {
	t.Parallel()
	const inPlace = "UPDATE t SET v = randomblob(4) WHERE id = 1;"
	for name, c := range map[string]struct {
		// A backup is taken between these two, and put back unless something else is done while the agent is down.
		before, since, instead string
	}{
		"to the state that was copied": {since: inPlace},
		"to a state in the journal":    {before: inPlace, since: inPlace},
		"to a shorter file":            {before: "VACUUM;", since: "INSERT INTO t (v) VALUES (zeroblob(9000));"},
		"not by an update":             {since: inPlace, instead: inPlace},
		"not by auto-vacuum": {
			before: "PRAGMA auto_vacuum=FULL; VACUUM;", since: inPlace + "INSERT INTO t VALUES (2, zeroblob(9000));", instead: inPlace + "DELETE FROM t WHERE id = 2;",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, backup := sqlitedb.New(t), sqlitedb.New(t)
			source.Shell(smallTable)
			p := replicateFile(t, source, harness.Options{Plain: true})
			for _, step := range []string{c.before, ".backup '" + backup.Path + "'", c.since} {
				p.source.Shell(step)
				p.standby.CatchUp()
			}
			newer := p.source.Fingerprint()

			p.whilePrimaryIsDown(func() {
				if c.instead == "" {
					copyFile(t, backup.Path, p.source.Path)
				}
				p.source.Shell(c.instead)
			})
			p.requireExact()

			forGood := slices.DeleteFunc(p.standby.Status().SetAside, func(kept replication.SetAside) bool { return !kept.Expires.IsZero() })
			if c.instead != "" {
				require.Empty(t, forGood)
				return
			}
			require.Len(t, forGood, 1)
			require.Contains(t, forGood[0].Reason, "restored from a backup")
			require.Equal(t, newer, sqlitedb.At(t, forGood[0].Path).Fingerprint())
		})
	}
}

func TestChangedReplicaIsSetAsideAndRepaired(t *testing.T) {
	t.Parallel()
	const stray = "UPDATE t SET v = 'stray' WHERE id = 3000;"
	// change returns a database of its own with the stray write in it.
	changed := func(p *filePair) *sqlitedb.DB {
		other := sqlitedb.New(p.t)
		p.replica.Shell(".backup '" + other.Path + "'")
		other.Shell(stray)
		return other
	}
	for name, change := range map[string]func(*filePair){
		"written to": func(p *filePair) { p.replica.Shell(stray) },
		"written to while the agent is down": func(p *filePair) {
			p.standby.Stop()
			p.replica.Shell(stray)
			p.standby.Start()
		},
		"renamed over": func(p *filePair) { require.NoError(p.t, os.Rename(changed(p).Path, p.replica.Path)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startFilePair(t, largeTable)
			sent := p.sent(func() {
				change(p)
				p.source.Shell("UPDATE t SET v = 'next' WHERE id = 1;")
				p.requireExact()
			})
			require.Less(t, sent, int64(deltaBytes))
			aside := p.awaitSetAside(1)
			require.True(t, aside.Expires.IsZero())
			require.Equal(t, "ok\nfirst\nstray", sqlitedb.At(t, aside.Path).Shell("PRAGMA integrity_check; SELECT v FROM t WHERE id IN (1, 3000);"))
		})
	}
}

func TestIdleStandbyNoticesAWriteAndADeletion(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	p.replica.Shell("DELETE FROM t;")
	p.standby.AwaitLogged("copy finished", 2)
	p.requireExact()

	p.source.Shell("INSERT INTO t (v) VALUES ('in the WAL of the deleted file');")
	p.standby.CatchUp()
	require.NoError(t, os.Remove(p.replica.Path))
	p.standby.AwaitLogged("copy finished", 3)
	p.requireExact()
}

func TestCheckpointByAReaderIsNoChange(t *testing.T) {
	t.Parallel()
	p := startFilePair(t, smallTable)
	for range 3 {
		p.source.Shell("INSERT INTO t (v) VALUES (1);")
		p.requireExact()
		p.replica.Shell("PRAGMA wal_checkpoint(TRUNCATE);")
	}
	p.requireOnlyStreamed()
}

func TestApplicationOfAnotherUserIsNeverLockedOut(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("running processes as other users needs root")
	}
	const app, agent, shared = 61001, 61002, 61003
	as := func(uid uint32, cmd *exec.Cmd) *harness.Process {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid, Groups: []uint32{shared}}}
		return harness.Spawn(t, cmd)
	}
	newDatabase := func(mode os.FileMode) *sqlitedb.DB {
		db := sqlitedb.New(t)
		db.Shell(smallTable)
		for path, mode := range map[string]os.FileMode{db.Path: mode, filepath.Dir(db.Path): 0o770} {
			require.NoError(t, os.Chown(path, app, shared))
			require.NoError(t, os.Chmod(path, mode))
		}
		return db
	}
	requests := func(db *sqlitedb.DB) {
		for range 10 {
			result := as(app, exec.Command("sqlite3", "-init", os.DevNull, db.Path, "INSERT INTO t (v) VALUES (random())")).Wait()
			require.Zero(t, result.Code, result.Stderr)
		}
	}

	p := replicateFile(t, newDatabase(0o600), harness.Options{})
	requests(p.source)
	p.requireExact()
	p.primary.Kill()
	requests(p.source)

	db := newDatabase(0o660)
	binary := filepath.Join(filepath.Dir(db.Path), "replagent")
	copyFile(t, harness.PlainBinary(t), binary)
	require.NoError(t, os.Chmod(binary, 0o755))
	process := as(agent, harness.Command(binary, "run", "--db", db.Path, "--listen", harness.ReserveAddr(t)))
	harness.Until(t, "the agent to open the database", func() bool {
		require.True(t, process.Running(), process.Stderr())
		_, err := os.Stat(db.Path + "-shm")
		return err == nil
	})
	requests(db)
	process.Kill()
	requests(db)
}
