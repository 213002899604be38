package integration

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

// Each fixture is what a release left of three SQLite nodes: a primary, a standby
// with an undo file, and a standby in the middle of its copy. Once a release is
// out its fixture never changes, and one that changes a format adds another.
const (
	fixtures      = "testdata/format-*.zip"
	latestFixture = "testdata/format-1.zip"
)

var writeFixture = flag.Bool("write-fixture", false, "write "+latestFixture+" with this build")

// site is a fixture's folder, with one inside it for each node.
type site struct {
	t     *testing.T
	dir   string
	token string
}

func unpack(t *testing.T, fixture string) site {
	t.Helper()
	s := site{t: t, dir: harness.Dir(t), token: replication.NewToken().Reveal()}
	if fixture != "" {
		archive, err := zip.OpenReader(fixture)
		require.NoError(t, err)
		defer archive.Close()
		require.NoError(t, os.CopyFS(s.dir, archive))
	}
	return s
}

func (s site) db(name string) *sqlitedb.DB {
	require.NoError(s.t, os.MkdirAll(filepath.Join(s.dir, name), 0o700))
	return sqlitedb.At(s.t, filepath.Join(s.dir, name, "app.db"))
}

// node prepares an agent, which is a standby if it is given a primary.
func (s site) node(name string, primary *harness.Agent) (a *harness.Agent) {
	dataDir := filepath.Join(s.dir, name, "data")
	opts := harness.Options{
		Name: name, DB: s.db(name).Path, Plain: true,
		Settings: harness.QuickReconnect().With(harness.Settings{"data_dir": strconv.Quote(dataDir)}),
	}
	if primary == nil {
		a = harness.NewMember(s.t, s.token, opts)
	} else {
		a = harness.NewStandby(s.t, primary, opts)
	}
	a.DataDir = dataDir
	return a
}

func (s site) primary() *harness.Agent {
	a := s.node("primary", nil)
	a.Start()
	a.AwaitReady()
	return a
}

// edit replaces text in the one file that matches a pattern, and returns its path.
func (s site) edit(pattern, old, replacement string) string {
	paths, err := filepath.Glob(filepath.Join(s.dir, pattern))
	require.NoError(s.t, err)
	require.Len(s.t, paths, 1)
	data, err := os.ReadFile(paths[0])
	require.NoError(s.t, err)
	found := regexp.MustCompile(old).FindIndex(data)
	require.NotNil(s.t, found)
	require.NoError(s.t, os.WriteFile(paths[0], bytes.Join([][]byte{data[:found[0]], data[found[1]:]}, []byte(replacement)), 0o600))
	return paths[0]
}

func makeFixture(t *testing.T) {
	s := unpack(t, "")
	source := s.db("primary")
	source.Shell(smallTable + "INSERT INTO t SELECT value, printf('%1000d', value) FROM generate_series(2, 200);")
	primary := s.primary()
	whole := s.node("whole", primary)
	whole.Start()
	whole.CatchUp()
	primary.Stop()
	source.Shell("UPDATE t SET v = 'unfollowed' WHERE id = 1")
	primary.Options.Fault = "copy-stall:2"
	primary.Start()
	whole.CatchUp()
	copying := s.node("copying", primary)
	copying.Start()
	copying.AwaitStatus("a part of the copy", func(s replication.Status) bool { return s.Copy.DoneBytes > 0 })
	source.Shell("UPDATE t SET v = 'during the copy' WHERE id = 2")
	whole.CatchUp()
	whole.Stop()
	copying.Stop()
	source.Shell("UPDATE t SET v = 'only in the journal' WHERE id = 3")
	primary.Stop()

	for _, name := range []string{"primary", "whole", "copying"} {
		s.edit(name+"/data/node.json", regexp.QuoteMeta(s.dir), "/srv")
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, archive.AddFS(os.DirFS(s.dir)))
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(latestFixture, packed.Bytes(), 0o644))
}

func TestDataDirectoriesOfEveryFormatGoOnWhereTheyStopped(t *testing.T) {
	if *writeFixture {
		makeFixture(t)
	}
	t.Parallel()
	paths, err := filepath.Glob(fixtures)
	require.NoError(t, err)
	require.Contains(t, paths, latestFixture)
	for _, path := range paths {
		s := unpack(t, path)
		primary := s.primary()
		s.db("primary").Shell("UPDATE t SET v = 'since' WHERE id = 4")
		for name, resumed := range map[string]bool{"whole": false, "copying": true} {
			standby := s.node(name, primary)
			standby.Start()
			standby.CatchUp()
			sqlitedb.RequireEqual(t, s.db("primary"), s.db(name))
			require.Equal(t, resumed, len(standby.Logged("copy resumed")) > 0)
			require.Empty(t, standby.Logged("copy started"))
			require.NotRegexp(t, "damaged|ignoring|fetching the journal again", standby.Log())
		}
		require.NotRegexp(t, "damaged|are lost|was not followed|cannot work out", primary.Log())
	}
}

func TestEachFileOfANewerFormatIsRefusedByNameAndLeftAlone(t *testing.T) {
	t.Parallel()
	inJSON := [2]string{`"version": ?1`, `"version":2`}
	for pattern, change := range map[string][2]string{
		"primary/data/node.json":         inJSON,
		"primary/data/cluster.json":      inJSON,
		"primary/data/journal/*.seg":     {"RAJOURNL\x01", "RAJOURNL\x02\x00\x00\x00\x00\x00\x00\x00another layout"},
		"primary/data/sqlite/hashes":     inJSON,
		"whole/data/sqlite/standby.json": inJSON,
		"whole/data/sqlite/undo/*.undo":  inJSON,
	} {
		s := unpack(t, latestFixture)
		path, node := s.edit(pattern, change[0], change[1]), s.node("primary", nil)
		if strings.HasPrefix(pattern, "whole") {
			node = s.node("whole", s.primary())
		}
		before, err := os.ReadFile(path)
		require.NoError(t, err)
		node.Start()
		result := node.Wait()
		require.NotZero(t, result.Code, pattern)
		require.Regexp(t, regexp.QuoteMeta(path)+`.* \(?format (version )?2`, result.Stderr)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, before, after)
	}
}
