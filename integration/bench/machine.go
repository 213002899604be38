package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
)

func printMachine(t harness.T) {
	var system unix.Utsname
	require.NoError(t, unix.Uname(&system))
	var info unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&info))
	cpus, err := os.ReadFile("/proc/cpuinfo")
	require.NoError(t, err)
	_, model, _ := strings.Cut(string(cpus), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")

	fmt.Println(output(t, harness.PlainBinary(t), "version"))
	fmt.Printf("%d cores (%s %s), %s of memory, Linux %s, %s\n", runtime.NumCPU(), runtime.GOARCH, model,
		humanize.IBytes(info.Totalram*uint64(info.Unit)), unix.ByteSliceToString(system.Release[:]), runtime.Version())
}

// output runs a program to its end and returns what it printed.
func output(t harness.T, program string, args ...string) string {
	t.Helper()
	result := harness.Spawn(t, exec.Command(program, args...)).Wait()
	require.Zero(t, result.Code, "%s: %s", program, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// terminate asks a process to end, and waits until it has.
func terminate(p *harness.Process) {
	p.Signal(unix.SIGTERM)
	p.Wait()
}
