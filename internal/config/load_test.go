package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func mustLoad(t *testing.T, text string) Config {
	t.Helper()
	c, err := Load(Sources{File: writeFile(t, text)})
	require.NoError(t, err)
	return c
}

func TestOnlyDBIsRequired(t *testing.T) {
	c := mustLoad(t, "db: /a.db")
	require.Equal(t, ha.RolePrimary, c.Role())
	require.Equal(t, "127.0.0.1:7400", c.Listen)
	require.Equal(t, replication.DefaultTuning(), c.Tuning)
	require.NotEmpty(t, c.Name)

	c = mustLoad(t, "db: /a.db\nfollow: wss://a:7400")
	require.Equal(t, ha.RoleStandby, c.Role())
	require.Empty(t, c.Listen)
}

func TestEveryKeyReachesItsField(t *testing.T) {
	require.Equal(t, Config{
		Name: "b", DB: "postgres://h/d", DataDir: "/d", TokenFile: "/t", Listen: "[::1]:1", Advertise: "wss://b:1",
		Follow: []string{"wss://a:1", "wss://c/path"}, Overwrite: true, HTTP: ":2",
		Tuning: replication.Tuning{
			PingInterval: 1 * time.Second, Handshake: 2 * time.Second, Idle: 3 * time.Second, CopyIdle: 4 * time.Second,
			CopyStall: 5 * time.Second, StreamStall: 6 * time.Second, Supervisor: 7 * time.Second,
			Heartbeat:        ha.Heartbeat{Interval: 8 * time.Second, Timeout: 16 * time.Second},
			ReconnectInitial: 9 * time.Second, ReconnectMax: 10 * time.Second, CopyMaxRate: 20_000_000,
		},
		JournalMaxSize: 1 << 30,
		HA:             HA{Failover: FailoverAuto, Voter: true}, OnRoleChange: "a b", Exec: "c d",
		Tables: Tables{Include: []string{"public.*", "a,b"}, Exclude: []string{"x.y"}, SkipLargeObjects: true},
		TLS:    TLS{Mode: TLSCertificate, CertFile: "/c", KeyFile: "/k", CAFile: "/ca"},
		Log:    Log{Level: slog.LevelWarn, Format: LogJSON},
	}, mustLoad(t, `
name: b
db: postgres://h/d
data_dir: /d
token_file: /t
listen: "[::1]:1"
advertise: wss://b:1
follow: [wss://a:1, wss://c/path]
overwrite: true
http: :2
timeouts: {ping_interval: 1s, handshake: 2s, idle: 3s, copy_idle: 4s, copy_stall: 5s, stream_stall: 6s, supervisor: 7s}
heartbeat: {interval: 8s, timeout: 16s}
reconnect: {initial: 9s, max: 10s}
copy: {max_rate: 20MB}
journal: {max_size: 1GiB}
tables: {include: [public.*, "a,b"], exclude: x.y, skip_large_objects: true}
tls: {mode: certificate, cert_file: /c, key_file: /k, ca_file: /ca}
ha: {failover: auto, witness: no}
on_role_change: a b
exec: c d
log: {level: warn, format: json}
`))
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	file := writeFile(t, "db: /a.db\nname: file\nfollow: [wss://f1, wss://f2]\ntimeouts: {idle: 1s, copy_idle: 1s, copy_stall: 1s}")
	c, err := Load(Sources{
		Env: []string{
			"REPLAGENT_CONFIG=" + file, "REPLAGENT_NAME=", "REPLAGENT_FOLLOW=wss://e1, wss://e2",
			"REPLAGENT_TIMEOUTS_COPY_IDLE=2s", "REPLAGENT_TIMEOUTS_COPY_STALL=2s",
		},
		Flags: map[string][]string{"timeouts.copy_stall": {"3s"}},
	})
	require.NoError(t, err)
	require.Equal(t, "file", c.Name)
	require.Equal(t, []string{"wss://e1", "wss://e2"}, c.Follow)
	require.Equal(t, time.Second, c.Tuning.Idle)
	require.Equal(t, 2*time.Second, c.Tuning.CopyIdle)
	require.Equal(t, 3*time.Second, c.Tuning.CopyStall)
}

func TestPathsAreRelativeToWhereTheyAreWritten(t *testing.T) {
	file, work, home := writeFile(t, "db: data/a.db\ntoken_file: ~/token"), t.TempDir(), t.TempDir()
	t.Chdir(work)
	t.Setenv("HOME", home)
	c, err := Load(Sources{File: file, Flags: map[string][]string{"data_dir": {"state"}}})
	require.NoError(t, err)
	require.Equal(t, filepath.Join(filepath.Dir(file), "data", "a.db"), c.DB)
	require.Equal(t, filepath.Join(home, "token"), c.TokenFile)
	require.Equal(t, filepath.Join(work, "state"), c.DataDir)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "db: /a.db\ntimeouts:\n  idle: 90s\ncopy:\n  max_rate: 20MiB\n"
	want := mustLoad(t, plain)
	require.Equal(t, int64(20<<20), want.Tuning.CopyMaxRate)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"BOM":             "\uFEFF" + plain,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"document marks":  "---\n" + plain + "---\n",
		"quoted number":   strings.Replace(plain, "20MiB", `"20971520"`, 1),
		"spaced rate":     strings.Replace(plain, "20MiB", "20 mib/s", 1),
		"minutes":         strings.Replace(plain, "90s", "1m30s", 1),
		"spaced duration": strings.Replace(plain, "90s", "1 m 30 s", 1),
		"empty keys":      plain + "log:\nfollow:\ntables:\n  include: []\n",
		"dotted keys":     "db: /a.db\ntimeouts.idle: 90s\ncopy.max_rate: 20MiB",
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, want, mustLoad(t, text)) })
	}
}

func TestAnyOneThresholdMayBeShort(t *testing.T) {
	guards := []string{"idle", "copy_idle", "copy_stall", "stream_stall", "supervisor"}
	for _, short := range guards {
		flags := map[string][]string{"db": {"a.db"}, "reconnect.max": {"50ms"}}
		for _, guard := range guards {
			flags["timeouts."+guard] = []string{"10h"}
		}
		flags["timeouts."+short] = []string{"100ms"}
		c, err := Load(Sources{Flags: flags})
		require.NoError(t, err)
		require.NoError(t, c.Tuning.Validate())
	}
}

func TestMistakesNameTheKeyValueLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"timeouts:\n  copy_stal: 5s":         `line 3: timeouts.copy_stal "5s" is not a setting: did you mean timeouts.copy_stall?`,
		"timeout:\n  idle: 5s":               "did you mean timeouts.idle?",
		"idle: 5s":                           "did you mean timeouts.idle?",
		"dataDir: x":                         "did you mean data_dir?",
		"database: x":                        "did you mean db?",
		"zzz:":                               `line 2: zzz "" is not a setting: remove it`,
		"log: debug":                         "is a section, not a value: indent its keys below it (level, format)",
		"timeouts:\n  idle: 60":              `line 3: timeouts.idle "60" has no unit: write 60s`,
		"timeouts:\n  idle: 0":               "is out of range",
		"timeouts:\n  idle: -1s":             "is out of range",
		"timeouts:\n  idle: 1 5s":            "is not a duration",
		"timeouts:\n  idle: [1s]":            "is a list",
		"timeouts:\n  idle:\n    x: 1s":      "check the indentation",
		"timeouts:\n  ping_interval: 1m":     `line 3: timeouts.ping_interval "1m" is not below timeouts.idle 1m0s`,
		"heartbeat:\n  timeout: 1999ms":      "line 3: heartbeat.timeout 1.999s is under twice heartbeat.interval 1s: use at least 2s",
		"reconnect: {initial: 2s, max: 1s}":  "is above reconnect.max 1s",
		"copy:\n  max_rate: 1,5MB":           "has a comma",
		"copy:\n  max_rate: 20":              "with its unit",
		"copy:\n  max_rate: 20Mbit":          "is not a number of bytes",
		"journal:\n  max_size: 0":            "is under 4.0 KiB",
		"listen: 7400":                       `listen "7400" is not host:port`,
		"listen: a:99999":                    "is not host:port",
		"follow: a:7400":                     "is not a WebSocket URL",
		"follow: WS://a:7400":                "is not encrypted",
		"overwrite: maybe":                   "is neither true nor false",
		"tables:\n  include: [a]":            "is only for PostgreSQL",
		"tls:\n  mode: none":                 `use one of ["token" "certificate" "proxy"]`,
		"tls:\n  mode: certificate":          "set tls.cert_file and tls.key_file",
		"tls:\n  ca_file: ca":                "has no effect while tls.mode is token",
		"http: 127.0.0.1:7400":               "is also the address of listen",
		"follow: wss://a\nha.failover: auto": `line 3: ha.failover "auto" makes this node a voter, which other nodes must reach: set listen`,
		"follow: wss://a\nlisten: 127.0.0.1:1\nha.voter: true": "not loopback, or set advertise",
		"ha.voter: true\ntls.mode: proxy":                      "set advertise",
		"ha: {failover: auto, voter: false}":                   "is impossible on the first primary",
		"ha.witness: yes":                                      `line 1: db "/a.db" does not apply to a witness`,
		"ha.witness: on":                                       "set data_dir",
		"ha.witness: true":                                     "set follow",
		"log:\n  level: loud":                                  "is not a level",
		`name: "a\e[2J"`:                                       "has a control character",
		"db: /b.db":                                            "line 2: db is already set on line 1",
		"---\nname: a":                                         "line 2 begins a second document",
		"timeouts:\n\tidle: 5s":                                "line 3 begins with a tab",
		"name:\u00a0a\nlog: {}":                                "line 2 has a no-break space",
		"```":                                                  "remove the Markdown fence on line 2",
		"listen: 1\nlog:\n  format: unknown":                   "line 4: log.format",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := Load(Sources{File: writeFile(t, "db: /a.db\n"+text)})
			require.ErrorContains(t, err, want)
			require.ErrorAs(t, err, new(*Error))
		})
	}
}

func TestErrorsShowNoSecret(t *testing.T) {
	token := replication.NewToken().Reveal()
	for _, text := range []string{
		"dbb: postgres://u:hunter2@h/d", "db: mysql://u:hunter2@h/d", "db: host=h password=hunter2", "db: [postgres://u:hunter2@h/d]",
		"db: a\nfollow: wss://u:hunter2@h", "db: a\nfollow: wss://h?t=hunter2", "token: hunter2", "db: a\ntoken_file: " + token, token,
	} {
		_, err := Load(Sources{File: writeFile(t, text)})
		require.Error(t, err)
		require.NotContains(t, err.Error(), "hunter2")
		require.NotContains(t, err.Error(), token)
	}
}

func TestMisspelledVariableIsRefusedAndOthersAreListed(t *testing.T) {
	_, err := Load(Sources{Env: []string{"REPLAGENT_DB=a", "REPLAGENT_FOLOW=wss://a"}})
	require.ErrorContains(t, err, "REPLAGENT_FOLOW: this variable is not a setting: did you mean REPLAGENT_FOLLOW?")

	c, err := Load(Sources{Env: []string{"REPLAGENT_DB=a", "REPLAGENT_PORT=tcp://10.0.0.1:7400", "REPLAGENT_TEST_FAULT=copy-stall"}})
	require.NoError(t, err)
	require.Equal(t, []string{"REPLAGENT_PORT"}, c.Ignored)
}

func TestEmptyFollowFlagDoesNotMakeAPrimary(t *testing.T) {
	_, err := Load(Sources{Flags: map[string][]string{"db": {"a"}, "follow": {""}}})
	require.ErrorContains(t, err, "--follow: follow is empty")
}

func TestLocateOverlooksOtherMistakes(t *testing.T) {
	c, err := Locate(Sources{File: writeFile(t, "data_dir: /d\ntimeouts: {idle: 5}\nnonsense: 1")})
	require.NoError(t, err)
	require.Equal(t, "/d", c.DataDir)

	_, err = Locate(Sources{File: writeFile(t, "db: [")})
	require.ErrorContains(t, err, "a.yaml")
	_, err = Locate(Sources{})
	require.ErrorContains(t, err, "--data-dir")
}

func TestNeedsRestartNamesOnlyFixedSettings(t *testing.T) {
	before, after := mustLoad(t, "db: /a.db"), mustLoad(t, "db: /a.db\nlisten: :1\ntimeouts.idle: 5s\njournal.max_size: 1GB")
	require.Equal(t, []string{"listen", "journal.max_size"}, before.NeedsRestart(after))
}

func TestWhoVotes(t *testing.T) {
	const follower = "follow: wss://a\nlisten: :1\n"
	require.False(t, mustLoad(t, follower+"db: a").HA.Voter)
	require.False(t, mustLoad(t, follower+"db: a\nha: {failover: auto, voter: false}").HA.Voter)
	witness := mustLoad(t, follower+"data_dir: w\nha: {voter: false, witness: true}")
	require.True(t, witness.HA.Voter)
	require.Equal(t, ha.RoleWitness, witness.Role())
}
