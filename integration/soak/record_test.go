package soak

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/integration/harness"
)

// phase is what a fault interrupted.
type phase int

const (
	inCopy phase = iota
	inStream
	phaseCount
)

// record is what has happened in a run.
type record struct {
	faults int
	copies map[copy.Reason]int

	t          harness.T
	byKind     map[string][phaseCount]int
	recoveries []time.Duration
	timeline   strings.Builder
}

func newRecord(t harness.T) *record {
	return &record{t: t, copies: map[copy.Reason]int{}, byKind: map[string][phaseCount]int{}}
}

// notef adds to the timeline, whose lines sort among those of the agents' logs.
func (r *record) notef(format string, args ...any) {
	fmt.Fprintf(&r.timeline, "{\"time\":%q,\"msg\":%q}\n", time.Now().Format(time.RFC3339Nano), fmt.Sprintf(format, args...))
}

func (r *record) struck(f *fault, in phase) {
	counts := r.byKind[f.kind.name]
	counts[in]++
	r.byKind[f.kind.name] = counts
	r.faults++
	r.notef("strike %s", f)
}

func (r *record) recovered(after time.Duration) {
	r.recoveries = append(r.recoveries, after.Round(100*time.Millisecond))
	r.notef("checkpoint")
	r.t.Logf("%d faults: caught up in %s", r.faults, r.recoveries[len(r.recoveries)-1])
}

func (r *record) summarize(app *application, verified int64) {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d faults, %d checkpoints, slowest recovery %s\n",
		*seed, r.faults, len(r.recoveries), slices.Max(append(r.recoveries, 0)))
	fmt.Fprintf(&text, "%d transactions, %d batches of changes, %d of migrations, %d comparisons under faults; copies by reason: %v\n",
		app.written.Load(), app.changes, app.migrations, verified, r.copies)
	fmt.Fprintf(&text, "%-16s %8s %10s", "fault", "in copy", "in stream")
	for _, name := range slices.Sorted(maps.Keys(r.byKind)) {
		fmt.Fprintf(&text, "\n%-16s %8d %10d", name, r.byKind[name][inCopy], r.byKind[name][inStream])
	}
	r.t.Logf("%s", &text)
}

// keepEvidence ends the agents, and leaves their whole logs and their
// goroutines beside the timeline, in a directory that outlasts the test.
func (r *record) keepEvidence(hosts []*host) {
	dir, err := os.MkdirTemp("", "replagent-soak")
	require.NoError(r.t, err)
	r.t.Logf("the timeline of faults and the logs are in %s", dir)
	require.NoError(r.t, os.WriteFile(filepath.Join(dir, "faults.log"), []byte(r.timeline.String()), 0o600))
	for _, h := range hosts {
		if h.agent.Running() {
			h.agent.Signal(syscall.SIGCONT)
			h.agent.Signal(syscall.SIGQUIT)
			h.agent.Wait()
		}
		require.NoError(r.t, os.WriteFile(filepath.Join(dir, h.id.String()+".log"), []byte(h.agent.Log()), 0o600))
	}
}
