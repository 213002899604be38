package pgtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/require"
)

// Freeze stops every process of the server until thaw is called or the test ends.
func (s *Server) Freeze(t T) (thaw func()) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, "postmaster.pid"))
	require.NoError(t, err)
	var postmaster int
	_, err = fmt.Sscan(string(text), &postmaster)
	require.NoError(t, err)

	pids := []int{postmaster}
	thaw = sync.OnceFunc(func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed since
		}
	})
	t.Cleanup(thaw)
	// Once stopped it neither starts children nor frees their ids. Each has a process group of its own.
	require.NoError(t, syscall.Kill(postmaster, syscall.SIGSTOP))
	children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", postmaster))
	require.NoError(t, err)
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil && syscall.Kill(pid, syscall.SIGSTOP) == nil {
			pids = append(pids, pid)
		}
	}
	return thaw
}
