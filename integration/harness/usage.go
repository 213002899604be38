package harness

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// PeakMemory returns the largest resident size, in bytes, that the running process has had.
func (p *Process) PeakMemory() int64 {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	require.NoError(p.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(peak, &kibibytes)
	require.NoError(p.t, err)
	return kibibytes << 10
}

// CPUTime returns the processor time that the running process has used.
func (p *Process) CPUTime() time.Duration {
	p.t.Helper()
	// This is the id that clock_getcpuclockid(3) gives. The clock counts
	// nanoseconds, where /proc has only ticks of 10 ms.
	const schedulerClock = 2
	clock := int32(^p.PID()<<3 | schedulerClock)
	var used unix.Timespec
	require.NoError(p.t, unix.ClockGettime(clock, &used))
	return time.Duration(used.Nano())
}
