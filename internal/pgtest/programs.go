package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/stretchr/testify/require"
)

// The major versions that the agent supports.
const (
	OldestVersion = 15
	NewestVersion = 18
)

const (
	dirsVariable    = "REPLAGENT_TEST_PG_DIRS"
	versionVariable = "REPLAGENT_TEST_PG_VERSION"
)

// Programs is one installation of PostgreSQL.
type Programs struct {
	// Dir holds postgres, initdb, pg_dump and the rest.
	Dir string
	// Version is the major version.
	Version int
}

// Path returns where one of the programs is.
func (p Programs) Path(program string) string { return filepath.Join(p.Dir, program) }

// SearchPath returns a value for PATH under which these programs come first.
func (p Programs) SearchPath() string {
	return p.Dir + string(os.PathListSeparator) + os.Getenv("PATH")
}

// Installed lists one installation of each supported version at hand, oldest first.
func Installed() []Programs { return slices.Clone(installed()) }

// installed runs each server once for the whole process.
var installed = sync.OnceValue(probe)

func probe() []Programs {
	var found []Programs
	versionLine := regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	for _, dir := range candidateDirs() {
		// Asking as the server's user leaves out what that user cannot run.
		cmd := exec.Command(filepath.Join(dir, "postgres"), "--version")
		cmd.SysProcAttr = serverProcess()
		out, err := cmd.Output()
		match := versionLine.FindSubmatch(out)
		if err != nil || match == nil {
			continue
		}
		version, _ := strconv.Atoi(string(match[1]))
		known := slices.ContainsFunc(found, func(p Programs) bool { return p.Version == version })
		if !known && version >= OldestVersion && version <= NewestVersion {
			found = append(found, Programs{Dir: dir, Version: version})
		}
	}
	slices.SortFunc(found, func(a, b Programs) int { return a.Version - b.Version })
	return found
}

func candidateDirs() []string {
	if dirs := os.Getenv(dirsVariable); dirs != "" {
		return filepath.SplitList(dirs)
	}
	_, thisFile, _, _ := runtime.Caller(0)
	local, _ := filepath.Glob(filepath.Join(thisFile, "../../../.tools/postgresql-*/bin"))
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	return append(debian, local...)
}

// Find returns the programs of a major version, where 0 means the default.
// It skips the test if that version is not installed.
func Find(t T, version int) Programs {
	t.Helper()
	installed := Installed()
	if len(installed) == 0 {
		if dirs := os.Getenv(dirsVariable); dirs != "" {
			fail(t, fmt.Sprintf("%s=%s holds no PostgreSQL server of version %d to %d that can be run",
				dirsVariable, dirs, OldestVersion, NewestVersion))
		}
		skip(t, "no PostgreSQL server programs found: `make test` installs them")
	}
	absent := skip
	if text := os.Getenv(versionVariable); version == 0 && text != "" {
		var err error
		version, err = strconv.Atoi(text)
		require.NoError(t, err, versionVariable)
		absent = fail
	}
	if version == 0 {
		return installed[len(installed)-1]
	}
	i := slices.IndexFunc(installed, func(p Programs) bool { return p.Version == version })
	if i < 0 {
		absent(t, fmt.Sprintf("PostgreSQL %d is not installed: `make test` installs it where micromamba is on PATH", version))
	}
	return installed[i]
}
