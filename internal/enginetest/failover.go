package enginetest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

// FailoverConformance tests an engine that is a replication.Switcher. If it can
// make commits wait for a majority, no acknowledged one may be lost. A Commit to
// a fenced database must fail within a second or so.
func FailoverConformance(t *testing.T, majority bool, newDatabase func(t *testing.T) Database) {
	t.Helper()
	third := func(s *suite) { s.Add(newDatabase(s.t)) }
	witness := func(s *suite) { s.Add(nil) }
	run(t, newDatabase, map[string]func(*suite){
		"switches over and back under writes": switchover,
		"takes over by force":                 forced,
		"changes primary in mid-copy":         func(s *suite) { third(s); switchoverInCopy(s) },
		"fails over to a standby":             func(s *suite) { third(s); failover(s, majority) },
		"resigns when its disk hangs":         func(s *suite) { witness(s); hungDisk(s) },
		"fails over with a witness":           func(s *suite) { witness(s); failover(s, majority) },
	})
}

// writers commit to every database that will have it, and keep what was acknowledged.
type writers struct {
	mu           sync.Mutex
	acknowledged Rows
	by           map[Database]int
	stop         func()
}

func (s *suite) writeEverywhere() *writers {
	ctx, cancel := context.WithCancel(s.t.Context())
	var group sync.WaitGroup
	w := &writers{acknowledged: Rows{}, by: map[Database]int{}, stop: func() { cancel(); group.Wait() }}
	for i, m := range s.Members {
		db, node := m.Database, m.Node
		group.Go(func() {
			// A writer that has found the primary stays with it, as real clients do.
			found := false
			for key := int64(i+1) << 32; db != nil && ctx.Err() == nil; key++ {
				found = found || node.Status().Writable
				if value := fmt.Append(nil, key); found && db.Commit(ctx, Rows{key: value}) == nil {
					w.mu.Lock()
					w.acknowledged[key] = value
					w.by[db]++
					w.mu.Unlock()
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	s.t.Cleanup(w.stop)
	return w
}

// await returns once a member has acknowledged some more commits.
func (w *writers) await(m *Member) {
	count := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.by[m.Database]
	}
	want := count() + 10
	m.Until(func(replication.Status) bool { return count() >= want })
}

func (s *suite) requireAllEqual(primary *Member, acknowledged Rows) {
	s.t.Helper()
	want := s.rows(primary.Database)
	for key, value := range acknowledged {
		require.Equal(s.t, value, want[key], "an acknowledged commit is lost")
	}
	for _, m := range s.Members {
		m.Until(func(st replication.Status) bool { return st.Primary == primary.Options.Name })
		if m.CatchUp(); m.Database != nil {
			s.requireSame(want, s.rows(m.Database))
		}
	}
}

func (s *suite) promote(m *Member, force bool) replication.Promotion {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), s.Patience)
	defer cancel()
	promotion, err := m.Promote(ctx, force)
	require.NoError(s.t, err)
	return promotion
}

func switchover(s *suite) {
	s.fill(filledRows)
	s.Start()
	s.Wait()
	before, w := s.Network.Sent(), s.writeEverywhere()
	for _, step := range [][2]*Member{{s.A, s.B}, {s.B, s.A}} {
		w.await(step[0])
		require.False(s.t, s.promote(step[1], false).Forced)
		require.Error(s.t, step[0].Database.Commit(s.t.Context(), Rows{0: {0}}), "the old primary is not fenced")
		w.await(step[1])
		step[0].CatchUp()
		require.Empty(s.t, step[0].Status().SetAside)
	}
	w.stop()
	s.requireAllEqual(s.A, w.acknowledged)
	require.Less(s.t, s.Network.Sent()-before, int64(filled/2), "a database was copied again")
}

// switchoverInCopy has a third node take half of its copy from each of two primaries.
func switchoverInCopy(s *suite) {
	late := s.Members[2]
	s.fill(4 * fewRows)
	s.A.Start()
	s.B.Start()
	s.Wait()
	s.A.Stop()
	for key := range int64(100) { // so that the two databases have counted their transactions differently
		require.NoError(s.t, s.primary.Commit(s.t.Context(), Rows{key % 10: s.value(10)}))
	}
	fault := &replication.Fault{Kind: replication.FaultCopyStall, After: 20}
	s.A.Options.Fault = fault
	s.A.Start()
	s.Wait()
	late.Start()
	late.Until(func(st replication.Status) bool { return fault.Struck() && st.Copy.DoneBytes > fewRows*valueSize })
	late.Stop()

	s.promote(s.B, false)
	changes := Rows{}
	for key := int64(0); key < 4*fewRows; key += fewRows / 10 {
		changes[key], changes[key+1] = s.value(10), nil
	}
	require.NoError(s.t, s.standby.Commit(s.t.Context(), changes))
	late.Start()
	s.requireAllEqual(s.B, changes)
}

func forced(s *suite) {
	s.fill(100)
	s.Start()
	s.Wait()
	s.A.Stop()
	require.NoError(s.t, s.primary.Commit(s.t.Context(), Rows{-1: []byte("never left")}))
	require.True(s.t, s.promote(s.B, true).Forced)
	after := Rows{-2: []byte("after")}
	require.NoError(s.t, s.standby.Commit(s.t.Context(), after))

	s.A.Start()
	s.requireAllEqual(s.B, after)
	require.NotEmpty(s.t, s.A.Status().SetAside)
}

func failover(s *suite, majority bool) {
	s.fill(100)
	for _, m := range s.Members {
		m.Options.Tuning.Heartbeat = ha.Heartbeat{Interval: 200 * time.Millisecond, Timeout: 2 * time.Second}
		m.Options.Tuning.Handshake = 2 * time.Second
	}
	s.Arm()
	w, primary := s.writeEverywhere(), s.A
	for range 2 {
		w.await(primary)
		old := primary
		old.Isolate()
		primary = s.Writable(old)
		require.Error(s.t, old.Database.Commit(s.t.Context(), Rows{0: {0}}), "two nodes take writes")
		w.await(primary)
		s.Network.Heal()
		old.Until(func(st replication.Status) bool { return st.Role == ha.RoleStandby && st.Ready })
	}
	w.stop()
	if !majority {
		clear(w.acknowledged)
	}
	s.requireAllEqual(s.Writable(), w.acknowledged)
}
