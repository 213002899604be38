package enginetest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

// DamageConformance tests that damage to what a stopped node has stored loses
// nothing. Each of cursorDamage spoils, in some way, the cursor of a copy.
func DamageConformance[D Database](t *testing.T, newDatabase func(t *testing.T) D, cursorDamage map[string]func(*testing.T, D)) {
	t.Helper()
	tests := map[string]func(*suite){
		"the primary's journal": func(s *suite) { damagedJournal(s, s.A) },
		"the standby's journal": func(s *suite) { damagedJournal(s, s.B) },
	}
	for name, damage := range cursorDamage {
		tests[name] = func(s *suite) { damagedCursor(s, func() { damage(s.t, s.standby.(D)) }) }
	}
	run(t, func(t *testing.T) Database { return newDatabase(t) }, tests)
}

// damagedJournal spoils a transaction that has others after it. On the primary, the standby has yet to get it.
func damagedJournal(s *suite, m *Member) {
	s.fill(10)
	s.Start()
	s.Wait()
	if m == s.A {
		s.B.Stop()
	}
	spoiled := s.value(valueSize)
	for _, rows := range []Rows{{1: spoiled}, {2: s.value(10)}} {
		require.NoError(s.t, s.primary.Commit(s.t.Context(), rows))
		require.NoError(s.t, s.A.WaitStandbys(s.t.Context(), 0))
	}
	if m == s.B {
		s.Wait()
	}
	s.B.Stop()
	s.A.Stop()

	segments, err := filepath.Glob(filepath.Join(m.Options.Dir, "journal", "*.seg"))
	require.NoError(s.t, err)
	require.Len(s.t, segments, 1)
	data, err := os.ReadFile(segments[0])
	require.NoError(s.t, err)
	// The value does not compress, so it makes up the most of what is stored.
	data[len(bytes.TrimRight(data, "\x00"))/2]++
	require.NoError(s.t, os.WriteFile(segments[0], data, 0o600))

	require.NoError(s.t, s.primary.Commit(s.t.Context(), Rows{3: s.value(10)}))
	s.Start()
	s.requireEqual()
}

func damagedCursor(s *suite, damage func()) {
	s.fill(4 * fewRows)
	s.B.Options.Tuning.Heartbeat.Timeout = outOfReach // it would end the stall on a loaded machine
	s.StallCopy(20, fewRows*valueSize)
	s.B.Stop()
	damage()
	s.B.Start()
	s.requireEqual()
}

// hungDisk has the primary's write to its disk never return, while its database and its links work.
func hungDisk(s *suite) {
	for _, m := range s.Members {
		m.Options.Tuning.Heartbeat = ha.Heartbeat{Interval: 200 * time.Millisecond, Timeout: 2 * time.Second}
	}
	s.Arm()
	old := s.Writable()
	// Opening a pipe that has no reader blocks in the kernel, as a dead disk does.
	probe, pipe := filepath.Join(old.Options.Dir, "probe"), filepath.Join(old.Options.Dir, "pipe")
	require.NoError(s.t, unix.Mkfifo(pipe, 0o600))
	require.NoError(s.t, os.Rename(pipe, probe))
	mend := func() {
		if reader, err := os.OpenFile(probe, os.O_RDWR, 0); err == nil {
			_, _ = os.Remove(probe), reader.Close()
		}
	}
	s.t.Cleanup(mend)

	s.Writable(old)
	require.False(s.t, old.Status().Writable)
	require.Error(s.t, old.Database.Commit(s.t.Context(), Rows{0: {0}}), "two nodes take writes")
	old.Until(func(replication.Status) bool {
		return s.Writable(old).Database.Commit(s.t.Context(), Rows{1: {1}}) == nil
	})
	mend()
	s.requireAllEqual(s.Writable(), nil)
}
