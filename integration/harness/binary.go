package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each of these is computed once for the whole process.
var (
	buildDir   = sync.OnceValues(makeBuildDir)
	moduleRoot = sync.OnceValues(findModuleRoot)
	// The flags are the Makefile's, whose compiled packages these then share.
	plainBinary = sync.OnceValues(func() (string, error) { return build("plain", "CGO_ENABLED=0", "-trimpath") })
	raceBinary  = sync.OnceValues(func() (string, error) {
		return build("race", "CGO_ENABLED=1", "-race", "-gcflags=modernc.org/sqlite/lib=-race=false",
			"-gcflags=github.com/klauspost/compress/zstd=-race=false", "-gcflags=github.com/klauspost/compress/huff0=-race=false")
	})
)

// Main runs a package's tests and removes the binaries built for them.
func Main(m *testing.M) int {
	defer RemoveBinaries()
	return m.Run()
}

// RemoveBinaries deletes what this process has built. Nothing can be started afterwards.
func RemoveBinaries() {
	if dir, err := buildDir(); err == nil {
		_ = os.RemoveAll(dir)
	}
}

// Binary returns the path of replagent, with the race detector if this process has it.
func Binary(t T) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if !ok || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return PlainBinary(t)
	}
	path, err := raceBinary()
	require.NoError(t, err)
	return path
}

// PlainBinary returns the path of replagent as it is released.
func PlainBinary(t T) string {
	t.Helper()
	path, err := plainBinary()
	require.NoError(t, err)
	return path
}

// Root returns the top directory of the source tree.
func Root(t T) string {
	t.Helper()
	root, err := moduleRoot()
	require.NoError(t, err)
	return root
}

// Sample returns the path of a public sample file, such as
// chinook/Chinook_Sqlite.sql, and skips the test where it is absent.
func Sample(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(Root(t), "..", "shared", "data", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("no sample data: %v", err)
	}
	return path
}

func makeBuildDir() (string, error) {
	dir, err := os.MkdirTemp("", "replagent-bin")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

func findModuleRoot() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the source tree: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
}

func build(variant, cgo string, flags ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir, err := buildDir()
	if err != nil {
		return "", err
	}
	if err := declareSources(root); err != nil {
		return "", err
	}
	path := filepath.Join(dir, variant, "replagent")
	// Debugging information would double the time to link.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", path}, flags, []string{"./cmd/replagent"})...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build replagent: %w\n%s", err, out)
	}
	return path, nil
}

// declareSources reads every source directory. The test cache knows only of
// files that the test itself opened, and would otherwise report an old pass
// for a changed agent.
func declareSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}
