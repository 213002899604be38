package web

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/replagent/replagent/replication"
)

const (
	sampleInterval = time.Second
	maxSamples     = 600
	maxEvents      = 50
)

// sample is a moment of the plots.
type sample struct {
	at time.Time
	// lag is in seconds: a standby's own, or the worst of a primary's standbys.
	lag float64
	// rate is the bytes a second that were captured, applied or copied.
	rate float64
}

// event is a line of the timeline.
type event struct {
	At   time.Time
	Text string
	Bad  bool
}

// history is the recent past, worked out from one status after another.
type history struct {
	mu      sync.Mutex
	last    replication.Status
	samples []sample
	events  []event
}

func (h *history) record(s replication.Status, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := sample{at: now, lag: s.LagSeconds}
	for _, b := range s.Standbys {
		if b.State != replication.StateDisconnected {
			next.lag = max(next.lag, b.LagSeconds)
		}
	}
	if n := len(h.samples); n == 0 {
		h.events = []event{{At: now, Text: "started as " + string(s.Role)}}
	} else {
		next.rate = float64(moved(h.last, s)) / now.Sub(h.samples[n-1].at).Seconds()
		h.events = newest(append(h.events, changes(h.last, s, now)...), maxEvents)
	}
	h.last, h.samples = s, newest(append(h.samples, next), maxSamples)
}

// recent returns the samples oldest first, and the events newest first. The
// node's own events join them, and have what is too brief for a sample.
func (h *history) recent(own []replication.Event) ([]sample, []event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	events := slices.Clone(h.events)
	for _, e := range own {
		text := "became " + e.What + ": " + e.Detail
		if e.Kind == replication.EventReconnect {
			text = "reconnected: " + explainCause(replication.Cause(e.What))
		}
		events = append(events, event{At: e.Time, Text: text, Bad: true})
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.At.Compare(b.At) })
	events = newest(events, maxEvents)
	slices.Reverse(events)
	return slices.Clone(h.samples), events
}

func newest[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

// moved counts the bytes between two moments. A position or cursor that has
// only now become known was not reached in that time.
func moved(before, after replication.Status) (bytes int64) {
	if before.State != replication.StateStarting {
		bytes = max(after.Copy.DoneBytes-before.Copy.DoneBytes, 0)
	}
	epoch, from := parsePosition(before.Position)
	if _, to := parsePosition(after.Position); epoch > 0 {
		bytes += max(to-from, 0)
	}
	return bytes
}

func changes(before, after replication.Status, now time.Time) (events []event) {
	add := func(bad bool, format string, args ...any) {
		events = append(events, event{now, fmt.Sprintf(format, args...), bad})
	}
	if before.Epoch > 0 && after.Epoch != before.Epoch {
		add(true, "epoch %d began, with %s as primary", after.Epoch, after.Primary)
	}
	if after.Failover.Armed != before.Failover.Armed {
		add(!after.Failover.Armed, "failover is now %s", after.Failover.Detail)
	}
	if after.State != before.State {
		add(after.State == replication.StateStopped, "%s", after.State)
	}
	if len(after.SetAside) > len(before.SetAside) {
		add(keptForGood(after) > keptForGood(before), "set data aside before replacing it")
	}
	was := map[string]replication.State{}
	for _, b := range distinctlyNamed(before.Standbys) {
		was[b.Name] = b.State
	}
	for _, b := range distinctlyNamed(after.Standbys) {
		if b.State != was[b.Name] {
			add(b.State == replication.StateDisconnected || b.State == replication.StateStopped, "standby %s is %s", b.Name, b.State)
		}
	}
	return events
}
