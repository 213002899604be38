package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

func requireMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, want, info.Mode().Perm(), path)
}

func TestPrintedCommandStartsAStandby(t *testing.T) {
	t.Parallel()
	source := filledDB(t)
	dataDir := filepath.Join(harness.Dir(t), strings.Repeat("long", 40))
	primary := harness.Spawn(t, harness.Command(harness.Binary(t), "run", "--db", source.Path, "--data-dir", dataDir, "--listen", "127.0.0.1:0"))
	requireExit(t, harness.Run(t, "wait", "--db", source.Path, "--standbys", "0", "--timeout", "2m"), 0)
	requireMode(t, dataDir, 0o700)
	requireMode(t, filepath.Join(dataDir, "token"), 0o600)

	printed := regexp.MustCompile(`replagent (run .*--follow wss://(\S+).*)`).FindStringSubmatch(primary.Stdout())
	require.NotNil(t, printed, primary.Stdout())
	require.Contains(t, primary.Stderr(), "msg=listening address="+printed[2])
	token, err := os.ReadFile(filepath.Join(dataDir, "token"))
	require.NoError(t, err)
	secret := strings.TrimSpace(string(token))

	cmd := harness.Command(harness.Binary(t), strings.Fields(printed[1])...)
	cmd.Dir = harness.Dir(t)
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "token"), []byte("\uFEFF"+secret+"\r\n"), 0o600))
	standby := harness.Spawn(t, cmd)
	replica := sqlitedb.At(t, filepath.Join(cmd.Dir, filepath.Base(source.Path)))
	requireExit(t, harness.Run(t, "wait", "--db", replica.Path, "--timeout", "2m"), 0)
	requireExit(t, harness.Run(t, "wait", "--data-dir", dataDir, "--timeout", "2m"), 0)
	sqlitedb.RequireEqual(t, source, replica)

	for _, p := range []*harness.Process{standby, primary} {
		p.Signal(syscall.SIGTERM)
		result := p.Wait()
		requireExit(t, result, 0, "msg=stopped")
		require.NotContains(t, result.Stdout+result.Stderr, secret)
	}
	require.Empty(t, standby.Stdout())
	requireExit(t, harness.Run(t, "status", "--data-dir", dataDir), exitFailure, "no agent is running")
}

func TestRefusedStartCreatesNothing(t *testing.T) {
	t.Parallel()
	db := filledDB(t)
	dir := filepath.Dir(db.Path)
	in := func(name string) string { return filepath.Join(dir, name) }
	for name, text := range map[string]string{
		"notes.txt": strings.Repeat("not a database\n", 100), "empty": "", "short": "hunter2\n", "good": replication.NewToken().Reveal(),
	} {
		require.NoError(t, os.WriteFile(in(name), []byte(text), 0o600))
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	follow := "--follow=wss://" + harness.ReserveAddr(t)

	before := tree(t, dir)
	for want, args := range map[string][]string{
		"mistyped.db":             {"--db", in("mistyped.db")},
		"notes.txt":               {"--db", in("notes.txt")},
		"absent":                  {"--db", in("absent/a.db"), follow, "--token-file", in("good")},
		"copy the token file":     {"--db", in("new.db"), follow},
		"the token is empty":      {"--db", db.Path, "--token-file", in("empty")},
		"has 7 characters":        {"--db", in("new.db"), follow, "--token-file", in("short")},
		"cannot create the token": {"--db", db.Path, "--token-file", in("absent/token")},
		"is not a directory":      {"--db", db.Path, "--data-dir", in("notes.txt")},
		"is already in use":       {"--db", db.Path, "--listen", taken.Addr().String()},
		"tls.cert_file":           {"--db", db.Path, "--tls-mode=certificate", "--tls-cert-file", in("empty"), "--tls-key-file", in("empty")},
	} {
		for _, command := range []string{"check", "run"} {
			result := harness.Run(t, append([]string{command, "--listen", "127.0.0.1:0"}, args...)...)
			requireExit(t, result, exitFailure, want)
			require.NotContains(t, result.Stdout+result.Stderr, "hunter2")
			require.Equal(t, before, tree(t, dir), "%s %s", command, args)
		}
	}
}

func TestSecondAgentThroughALinkNamesTheFirst(t *testing.T) {
	t.Parallel()
	db := filledDB(t)
	first := harness.StartPrimary(t, harness.Options{DB: db.Path})
	link := filepath.Join(harness.Dir(t), "link.db")
	require.NoError(t, os.Symlink(db.Path, link))
	requireExit(t, harness.Run(t, "run", "--db", link, "--listen", first.Addr), exitFailure, "pid "+strconv.Itoa(first.PID()), first.DataDir)
	require.NoDirExists(t, link+".replagent")

	first.Kill()
	first.Start()
	first.AwaitReady()
	require.Empty(t, first.Stdout(), "only a new primary prints the standby's command")
}

func TestRoleChangesOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	requireExit(t, p.standby.Run("detach"), exitFailure, "stop that agent")
	p.standby.Stop()
	p.standby.Options.Settings = harness.Settings{"follow": "[]", "listen": "127.0.0.1:0"}
	p.standby.Start()
	requireExit(t, p.standby.Wait(), exitFailure, "belongs to a standby", "--follow")

	requireExit(t, harness.Run(t, "detach", "--data-dir", p.standby.DataDir), 0, "Detached")
	sqlitedb.RequireEqual(t, p.source, p.replica)
	p.standby.Start()
	require.Equal(t, "primary", string(p.standby.AwaitReady().Role))
	require.NoError(t, p.replica.Write(t.Context(), 1))
	p.standby.Stop()

	p.standby.Options.Settings = nil
	p.standby.Start()
	requireExit(t, p.standby.Wait(), exitFailure, "belongs to a primary", "--overwrite")
	p.standby.Options.Args = []string{"--overwrite"}
	p.standby.Start()
	p.standby.CatchUp()
	require.Equal(t, p.source.Dump(), p.replica.Dump())
	require.NotEmpty(t, p.standby.Status().SetAside)
}

func TestPrimaryDoesNotReplaceALostToken(t *testing.T) {
	t.Parallel()
	primary := harness.StartPrimary(t, harness.Options{DB: filledDB(t).Path})
	primary.Stop()
	require.NoError(t, os.Remove(primary.TokenFile))
	primary.Start()
	requireExit(t, primary.Wait(), exitFailure, "has run before")
	require.NoFileExists(t, primary.TokenFile)
}

func TestReloadAppliesAGoodFileAndSurvivesABadOne(t *testing.T) {
	t.Parallel()
	primary := harness.StartPrimary(t, harness.Options{DB: filledDB(t).Path, Fault: "copy-stall:1"})
	standby := harness.StartStandby(t, primary, harness.Options{DB: sqlitedb.New(t).Path, Settings: harness.Settings{"timeouts.copy_stall": "10h"}})
	primary.AwaitLogged("test fault struck", 1)

	standby.Reload(harness.Settings{"timeouts.copy_stall": "5", "log.format": "text"})
	require.Contains(t, standby.AwaitLogged("reload failed", 1).Text("error"), `timeouts.copy_stall "5" has no unit`)
	require.Equal(t, replication.StateCopying, standby.AwaitStatus("the copy", func(s replication.Status) bool { return s.Copy.TotalBytes > 0 }).State)

	standby.Reload(harness.Settings{"timeouts.copy_stall": "500ms", "name": "renamed"})
	standby.CatchUp()
	require.Positive(t, standby.Status().Reconnects[replication.CauseCopyStall])
	require.Contains(t, standby.Log(), `msg="settings reloaded"`)
	require.Equal(t, "name", standby.AwaitLogged("setting needs a restart", 1).Text("key"))
}

func TestPlainLinkNeedsTheProxyMode(t *testing.T) {
	t.Parallel()
	source, replica := filledDB(t), sqlitedb.New(t)
	proxyMode := harness.Settings{"tls.mode": "proxy"}
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Settings: proxyMode})
	standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path, Settings: harness.Settings{"follow": "ws://" + primary.Addr}})
	requireExit(t, standby.Wait(), exitUsage, "tls.mode")

	standby.Options.Settings = standby.Options.Settings.With(proxyMode)
	standby.Start()
	standby.CatchUp()
	sqlitedb.RequireEqual(t, source, replica)
}

func TestTerminalGetsAProgressBar(t *testing.T) {
	t.Parallel()
	source := sqlitedb.New(t)
	source.Fill(16 << 20)
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path})

	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer master.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	cmd := harness.Command(harness.Binary(t), "run", "--db", sqlitedb.New(t).Path,
		"--follow", "wss://"+primary.Addr, "--token-file", primary.TokenFile, "--copy-max-rate", "200KiB")
	cmd.Stderr = tty
	harness.Spawn(t, cmd)
	require.NoError(t, tty.Close())

	bar := regexp.MustCompile(`\d+% \|.*\|.* of .*/s, ETA \d`)
	for shown, next := "", make([]byte, 4096); !bar.MatchString(shown); {
		n, err := io.ReadAtLeast(master, next, 1)
		require.NoError(t, err, shown)
		shown += string(next[:n])
		require.NotContains(t, shown, "copy finished")
	}
	require.NotContains(t, primary.Stderr(), "\r", "a log file gets no bar")
}
