package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQuantileInterpolates(t *testing.T) {
	require.InDelta(t, 7, median([]float64{7}), 1e-9)
	require.InDelta(t, 2, median([]float64{9, 1, 2}), 1e-9)
	require.InDelta(t, 2.5, median([]float64{9, 1, 3, 2}), 1e-9)
	require.InDelta(t, 99, quantile([]float64{100, 0}, 0.99), 1e-9)
}

func TestFailedScopeStopsAndCleansUpInReverse(t *testing.T) {
	var steps []string
	passed := inScope(t.Context(), func(s *scope) {
		s.Cleanup(func() { steps = append(steps, "first cleanup") })
		s.Cleanup(func() { steps = append(steps, "second cleanup"); s.FailNow() })
		s.FailNow()
		steps = append(steps, "after the failure")
	})
	require.False(t, passed)
	require.Equal(t, []string{"second cleanup", "first cleanup"}, steps)
}
