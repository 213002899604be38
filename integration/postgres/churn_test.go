package postgres_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds each random workload runs with")

// seeded is a load that calls a function of the test data with a new seed each time.
func seeded(function string, seed uint64) string {
	return fmt.Sprintf("SELECT %s(hashint8(%d::int8 * 1000000 + :n) / 2147483648.0)", function, seed)
}

// replicateThroughBreaks runs a seeded load, with random breaks from the first
// chunk to well into the stream.
func (p *pair) replicateThroughBreaks(function string, seed uint64, breaks int) {
	p.t.Helper()
	p.standbyOptions.Settings["copy.max_rate"] = "256KiB"
	p.start()
	writes := p.loadThroughBreaks(function, seed, breaks)
	p.standby.CatchUp()
	writes.await(100)
	writes.stop()
}

func (p *pair) loadThroughBreaks(function string, seed uint64, breaks int) *load {
	p.t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	writes := startLoad(p.t, p.source, seeded(function, seed))
	p.standby.AwaitLogged("copy started", 1)
	for range breaks {
		writes.await(int64(10 + random.IntN(40)))
		interruptions()[random.IntN(3)].happen(p)
		p.primary.AwaitReady()
	}
	return writes
}

func forEachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed)
		})
	}
}

func TestRandomChangesOfRows(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		p := newPair(t)
		p.source.Script(t, readTestdata(t, "churn.sql"))
		p.replicateThroughBreaks("churn", seed, 8)
		p.requireSameRows()
		p.requireOneCopy()
	})
}

func TestRandomChangesOfSchemaAndRows(t *testing.T) {
	forEachSeed(t, func(t *testing.T, seed uint64) {
		// A copy cannot begin while the schema changes without a pause.
		p := newPair(t).replicate(readTestdata(t, "evolve.sql"))
		writes := p.loadThroughBreaks("evolve", seed, 4)
		writes.await(100)
		writes.stop()
		p.requireSame()
		p.requireOneCopy()
		require.Equal(t, "t", p.target.Query(t, "SELECT count(*) > 20 FROM changes_made WHERE statement ~ '^(ALTER|CREATE|DROP)'"))
	})
}
