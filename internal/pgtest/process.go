package pgtest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// nobody is the user and group that stands in for root, as which PostgreSQL
// refuses to run.
const nobody = 65534

func serverProcess() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{}
	quitWithParent(attr)
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

// handOver gives a directory tree to the server's user.
func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
}

// Environ returns the environment without libpq's variables, which could
// lead a program to a server that is not ours.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
}

// serverCommand prepares a program to run in dir as the server's user.
func (p Programs) serverCommand(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(p.Path(program), args...)
	cmd.Dir = dir
	cmd.Env = append(Environ(), "LC_ALL=C")
	cmd.SysProcAttr = serverProcess()
	return cmd
}

// AsServer prepares a program that runs servers of its own, in dir, which it hands over.
func AsServer(t T, dir string, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	require.NoError(t, handOver(dir))
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, append(Environ(), "LC_ALL=C", "HOME="+dir), serverProcess()
	return cmd
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w\n%s", cmd, err, out)
	}
	return nil
}
