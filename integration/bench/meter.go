package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/replagent/replagent/integration/harness"
)

// ticksPerSecond is the unit of the times in /proc, on every architecture.
const ticksPerSecond = 100

// party is a process whose processor time is reported, with that of its descendants.
type party struct {
	name string
	pid  int
	// agent is set if the process is replagent.
	agent *harness.Process
}

// agentParties returns the agents that are running, named by their options.
func agentParties(agents ...*harness.Agent) (parties []party) {
	for _, a := range agents {
		if a != nil && a.Process != nil && a.Running() {
			parties = append(parties, party{a.Options.Name, a.PID(), a.Process})
		}
	}
	return parties
}

// metered runs work, and returns how long it took and where the processor time
// went. Parties is asked before and after, since work may start some.
func metered(t harness.T, parties func() []party, work func()) (took time.Duration, used []figure) {
	before := map[int]float64{}
	for _, p := range parties() {
		if before[p.pid] = cpuSeconds(p.pid); p.agent != nil {
			restartProfile(t, p.agent)
		}
	}
	allBefore, began := cpuSeconds(os.Getpid()), time.Now()
	work()
	took = time.Since(began)
	rest := cpuSeconds(os.Getpid()) - allBefore

	for _, p := range parties() {
		seconds := cpuSeconds(p.pid) - before[p.pid]
		used, rest = append(used, figure{"CPU of the " + p.name + ", s", seconds}), rest-seconds
	}
	used = append(used, figure{"CPU of all else, s", max(0, rest)})
	for _, p := range parties() {
		if p.agent != nil {
			used = append(used, figure{"peak memory of the " + p.name + ", MB", megabytes(p.agent.PeakMemory())})
			saveProfile(t, p.agent, p.name)
		}
	}
	return took, used
}

// cpuSeconds returns the processor time of a process and its descendants, living or not.
func cpuSeconds(pid int) float64 {
	for {
		own, reaped := cpuTicks(pid)
		seconds := float64(own+reaped) / ticksPerSecond
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				id, _ := strconv.Atoi(child)
				seconds += cpuSeconds(id)
			}
		}
		// A child that ended meanwhile was missed.
		if _, now := cpuTicks(pid); now == reaped {
			return seconds
		}
	}
}

// cpuTicks returns zeros for a process that is gone.
func cpuTicks(pid int) (own, reaped int64) {
	const utime = 11 // counted from after the program's name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0
	}
	var ticks [4]int64
	fields := strings.Fields(string(stat)[strings.LastIndexByte(string(stat), ')')+1:])
	for i := range ticks {
		ticks[i], _ = strconv.ParseInt(fields[utime+i], 10, 64)
	}
	return ticks[0] + ticks[1], ticks[2] + ticks[3]
}
