package enginetest

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication"
)

// Rows maps the keys of one table to its values.
type Rows map[int64][]byte

// Database is a real database as its application sees it. None of it may go
// through the engine, and Commit and Rows are called concurrently.
type Database interface {
	// OpenEngine returns the database's engine, anew for each run of its node.
	OpenEngine(overwrite bool, log *slog.Logger) Engine
	// Create makes the one table, with an integer key and a binary value.
	Create(ctx context.Context) error
	// Commit writes rows in one transaction. A nil value deletes.
	Commit(ctx context.Context, rows Rows) error
	// Rows reads the table in one snapshot.
	Rows(ctx context.Context) (Rows, error)
}

// Conformance tests what the core relies on from an engine. Each call of
// newDatabase gives one that is absent or empty.
func Conformance(t *testing.T, newDatabase func(t *testing.T) Database) {
	t.Helper()
	run(t, newDatabase, map[string]func(*suite){
		"copies an empty table":                    emptyTable,
		"copies under writes and then streams":     copyUnderWrites,
		"resumes a copy over a link that breaks":   brokenLink,
		"resumes a copy after the standby stops":   func(s *suite) { restartInCopy(s, s.B.Stop, s.B.Start) },
		"resumes a copy after the primary stops":   func(s *suite) { restartInCopy(s, s.A.Stop, s.A.Start) },
		"catches up after either node was down":    downtime,
		"shows readers only whole transactions":    wholeTransactions,
		"carries a value larger than a frame":      largeValue,
		"resyncs after the journal has moved on":   fallenOff,
		"leaves a foreign database alone":          foreignDatabase,
		"leaves another cluster's replica alone":   otherCluster,
		"sets a foreign database aside when asked": overwrite,
	})
}

func run(t *testing.T, newDatabase func(t *testing.T) Database, tests map[string]func(*suite)) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := &suite{primary: newDatabase(t), standby: newDatabase(t), t: t, random: rand.NewChaCha8([32]byte{})}
			s.Pair = NewPair(t, s.primary, s.standby)
			s.B.Options.Tuning.ReconnectInitial = 10 * time.Millisecond
			s.B.Options.Tuning.ReconnectMax = 200 * time.Millisecond
			require.NoError(t, s.primary.Create(t.Context()))
			test(s)
		})
	}
}

type suite struct {
	*Pair
	t                *testing.T
	primary, standby Database
	random           *rand.ChaCha8
}

const (
	valueSize = 1000
	// filled is the size of the table in most tests.
	filledRows = 8000
	filled     = filledRows * valueSize
)

func (s *suite) value(size int) []byte {
	value := make([]byte, size)
	_, _ = s.random.Read(value) // it never fails
	return value
}

// fill writes so many rows of data that does not compress.
func (s *suite) fill(n int64) {
	rows := Rows{}
	for key := range n {
		rows[key] = s.value(valueSize)
	}
	require.NoError(s.t, s.primary.Commit(s.t.Context(), rows))
}

// churn inserts, updates and deletes until stop is called. Each transaction
// gives the rows -1 and filledRows*2, which lie far apart, the same new value.
func (s *suite) churn() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		random := rand.New(rand.NewPCG(1, 2))
		for i := 0; ctx.Err() == nil; i++ {
			mark := fmt.Appendf(nil, "%d", i)
			rows := Rows{-1: mark, filledRows * 2: mark, random.Int64N(filledRows + 100): mark, random.Int64N(filledRows): nil}
			if !assert.NoError(s.t, s.primary.Commit(context.WithoutCancel(ctx), rows)) {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	s.t.Cleanup(stop)
	return stop
}

func (s *suite) rows(db Database) Rows {
	s.t.Helper()
	rows, err := db.Rows(s.t.Context())
	require.NoError(s.t, err)
	return rows
}

// requireEqual waits for the standby and compares every row.
func (s *suite) requireEqual() {
	s.t.Helper()
	s.Wait()
	s.requireSame(s.rows(s.primary), s.rows(s.standby))
}

func (s *suite) requireSame(want, got Rows) {
	s.t.Helper()
	require.Len(s.t, slices.Collect(maps.Keys(got)), len(want))
	for key, value := range want {
		if !slices.Equal(value, got[key]) {
			require.FailNow(s.t, "the replica differs", "at key %d", key)
		}
	}
}

func emptyTable(s *suite) {
	s.Start()
	s.requireEqual()
	s.fill(1)
	s.requireEqual()
	require.Len(s.t, s.rows(s.standby), 1)
}

func copyUnderWrites(s *suite) {
	s.fill(filledRows)
	stop := s.churn()
	s.Start()
	s.Wait()
	stop()
	s.requireEqual()
	s.fill(10)
	s.requireEqual()
}

func brokenLink(s *suite) {
	s.fill(filledRows)
	s.Network.CutEvery(filled / 5)
	stop := s.churn()
	s.Start()
	status := s.Until(func(st replication.Status) bool { return st.Ready })
	s.Network.CutEvery(0)
	stop()
	s.requireEqual()
	require.GreaterOrEqual(s.t, status.Reconnects[replication.CauseClosed], 4)
}

func restartInCopy(s *suite, stop, start func()) {
	s.fill(filledRows)
	s.StallCopy(80, filled/2)
	stop()
	changes := Rows{filledRows + 1: s.value(10)}
	for key := int64(0); key < filledRows; key += filledRows / 10 {
		changes[key], changes[key+1] = s.value(valueSize), nil
	}
	require.NoError(s.t, s.primary.Commit(s.t.Context(), changes))
	before := s.Network.Sent()
	start()
	s.requireEqual()
	require.Less(s.t, s.Network.Sent()-before, int64(filled*6/10), "what was copied is sent again")
}

func downtime(s *suite) {
	s.fill(filledRows)
	s.Start()
	s.Wait()
	before := s.Network.Sent()
	for _, node := range [][2]func(){{s.A.Stop, s.A.Start}, {s.B.Stop, s.B.Start}} {
		node[0]()
		s.fill(10)
		node[1]()
		s.requireEqual()
	}
	require.Less(s.t, s.Network.Sent()-before, int64(filled/10), "more than the changes was sent")
}

func wholeTransactions(s *suite) {
	s.fill(100)
	s.Start()
	s.Wait()
	stop := s.churn()
	seen := map[string]bool{}
	s.Until(func(replication.Status) bool {
		rows := s.rows(s.standby)
		require.Equal(s.t, rows[-1], rows[filledRows*2])
		seen[string(rows[-1])] = true
		return len(seen) > 30
	})
	stop()
	s.requireEqual()
}

func largeValue(s *suite) {
	require.NoError(s.t, s.primary.Commit(s.t.Context(), Rows{1: s.value(3 << 20)}))
	s.Start()
	s.requireEqual()
	s.Network.CutEvery(1 << 20) // so that only resuming inside the transaction can finish it
	require.NoError(s.t, s.primary.Commit(s.t.Context(), Rows{2: s.value(3 << 20)}))
	s.requireEqual()
}

func fallenOff(s *suite) {
	s.A.Options.JournalMaxSize = 256 << 10
	s.fill(100)
	s.Start()
	s.Wait()
	s.B.Stop()
	for range 8 {
		s.fill(200)
		// Restarting keeps the transactions apart, and lets the engine give up old ones.
		require.NoError(s.t, s.A.WaitStandbys(s.t.Context(), 0))
		s.A.Stop()
		s.A.Start()
	}
	s.B.Start()
	s.requireEqual()
	require.Positive(s.t, s.B.Status().Copy.DoneBytes, "it did not need a resync")
}

func (s *suite) makeForeign() Rows {
	own := Rows{7: []byte("not the agent's")}
	require.NoError(s.t, s.standby.Create(s.t.Context()))
	require.NoError(s.t, s.standby.Commit(s.t.Context(), own))
	return own
}

func foreignDatabase(s *suite) {
	own := s.makeForeign()
	s.Start()
	require.ErrorContains(s.t, s.B.Failure(), "--overwrite")
	require.Equal(s.t, own, s.rows(s.standby))
}

func otherCluster(s *suite) {
	s.fill(10)
	s.Start()
	s.requireEqual()
	held := s.rows(s.standby)
	s.B.Stop()
	s.A.Stop()

	s.A.Database, s.A.Options.Dir = NewMemory(), s.t.TempDir()
	s.Start()
	require.ErrorContains(s.t, s.B.Failure(), "another cluster")
	require.Equal(s.t, held, s.rows(s.standby))
}

func overwrite(s *suite) {
	s.fill(10)
	s.makeForeign()
	s.B.Options.Overwrite = true
	s.Start()
	s.requireEqual()
	require.NotEmpty(s.t, s.B.Status().SetAside)
}
