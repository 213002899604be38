package harness

import (
	"fmt"
	"os"
	"time"
)

// WatchStalls returns a function that says for how long since this call the
// machine has kept some task waiting for a processor, a disk or memory. A test
// takes that off a time that it checks, so the check is strict on an idle
// machine and cannot fail for load. Where the kernel keeps no such account,
// all of the time counts as stalled.
func WatchStalls() (stalled func() time.Duration) {
	began := time.Now()
	before, _ := stallTotal() // the second reading fails too
	return func() time.Duration {
		after, err := stallTotal()
		if err != nil {
			return time.Since(began)
		}
		return min(after-before, time.Since(began))
	}
}

func stallTotal() (total time.Duration, err error) {
	for _, resource := range []string{"cpu", "io", "memory"} {
		text, err := os.ReadFile("/proc/pressure/" + resource)
		if err != nil {
			return 0, err
		}
		var average float64
		var microseconds int64
		_, err = fmt.Sscanf(string(text), "some avg10=%f avg60=%f avg300=%f total=%d", &average, &average, &average, &microseconds)
		if err != nil {
			return 0, err
		}
		total += time.Duration(microseconds) * time.Microsecond
	}
	return total, nil
}
