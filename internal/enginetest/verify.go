package enginetest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Damager is a Database that can be changed without its engine noticing.
type Damager interface {
	Database
	// Tamper changes one existing row, or what stores it, behind the engine's back.
	Tamper(t *testing.T, key int64)
}

// VerifyConformance tests an engine's views and its repair.
func VerifyConformance(t *testing.T, newDatabase func(t *testing.T) Damager) {
	t.Helper()
	run(t, func(t *testing.T) Database { t.Helper(); return newDatabase(t) }, map[string]func(*suite){
		"raises no false alarm under writes": verifyUnderWrites,
		"finds damage and repairs it":        repair,
	})
}

func verifyUnderWrites(s *suite) {
	s.fill(filledRows)
	s.Start()
	s.Wait()
	s.churn()
	positions := map[string]bool{}
	for range 5 {
		report, err := s.B.Verify(s.t.Context())
		require.NoError(s.t, err)
		require.Empty(s.t, report.Differences)
		require.True(s.t, report.Equal)
		positions[report.Position] = true
	}
	require.Greater(s.t, len(positions), 1)
}

func repair(s *suite) {
	s.fill(filledRows)
	s.Start()
	s.Wait()
	damager, ok := s.standby.(Damager)
	require.True(s.t, ok)
	damager.Tamper(s.t, filledRows/2)

	before := s.Network.Sent()
	report, err := s.B.Verify(s.t.Context())
	require.NoError(s.t, err)
	require.False(s.t, report.Equal)
	require.Len(s.t, report.Differences, 1)
	require.Len(s.t, report.Differences[0].Keys, 1)

	repaired, err := s.B.Repair(s.t.Context())
	require.NoError(s.t, err)
	require.True(s.t, repaired.Equal)
	require.Equal(s.t, report.Differences, repaired.Repaired)
	s.requireEqual()
	require.Less(s.t, s.Network.Sent()-before, int64(filled/20), "more than the difference was sent")
}
