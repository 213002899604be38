package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// fewestSamples is how many checkpoints a process must live through to be judged.
const fewestSamples = 6

// gauge is a resource that must not grow, by its name among the metrics.
type gauge struct {
	metric string
	// slack allows for pools and caches that fill late.
	slack float64
}

func gauges() []gauge {
	return []gauge{
		{"go_goroutines", 5},
		{"process_open_fds", 5},
		// The collector's next goal follows the live heap, and not the garbage.
		{"go_memstats_next_gc_bytes", 16 << 20},
		// SQLite's memory is outside the heap.
		{"process_resident_memory_bytes", 24 << 20},
	}
}

// usage maps metrics to their values.
type usage map[string]float64

func (h *host) measure() {
	now := usage{}
	for _, g := range gauges() {
		now[g.metric] = h.agent.Metric(g.metric)
	}
	h.usage[h.agent.Process] = append(h.usage[h.agent.Process], now)
}

// requireFlat judges the process of this host that lived longest.
func (h *host) requireFlat() {
	var longest []usage
	for _, samples := range h.usage {
		if len(samples) > len(longest) {
			longest = samples
		}
	}
	if len(longest) < fewestSamples {
		if h.id == primary || h.id == veteran {
			h.t.Logf("%s: the run was too short to look for leaks", h.id)
		}
		return
	}
	for _, g := range gauges() {
		var values []float64
		for _, sample := range longest {
			values = append(values, sample[g.metric])
		}
		h.t.Logf("%s: %s at each checkpoint: %s", h.id, g.metric, brief(values))
		if grows(values, g.slack) {
			h.t.Errorf("%s leaks: %s keeps growing", h.id, g.metric)
		}
	}
}

// grows reports whether all of the last third is above all of the first, so
// that a single high reading is no leak.
func grows(values []float64, slack float64) bool {
	third := len(values) / 3
	return slices.Min(values[len(values)-third:]) > slices.Max(values[:third])+slack
}

func brief(values []float64) string {
	unit, suffix := 1.0, ""
	if slices.Min(values) > 1<<20 {
		unit, suffix = 1<<20, "MiB"
	}
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintf(&text, "%.0f ", value/unit)
	}
	return text.String() + suffix
}

func TestSteadyGrowthIsALeakAndAPeakIsNot(t *testing.T) {
	require.True(t, grows([]float64{40, 42, 44, 46, 48, 50}, 5))
	require.False(t, grows([]float64{40, 42, 90, 41, 43, 90}, 5))
}
