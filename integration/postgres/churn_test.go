package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/pgtest"
)

// churn replicates under random changes, with random breaks from the first
// chunk to well into the stream.
func (p *pair) churn(seed uint64, breaks int) {
	p.t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	writes := startLoad(p.t, p.source, fmt.Sprintf("SELECT churn(hashint8(%d * 1000000 + :n) / 2147483648.0)", seed))
	p.standbyOptions.Settings["copy.max_rate"] = "256KiB"
	p.start()
	p.standby.AwaitLogged("copy started", 1)
	for range breaks {
		writes.await(int64(10 + random.IntN(40)))
		interruptions()[random.IntN(3)].happen(p)
		p.primary.AwaitReady()
	}
	p.standby.CatchUp()
	writes.await(100)
	writes.stop()
	p.requireSameRows()
	p.requireOneCopy()
}

func readChurn(t *testing.T) string {
	t.Helper()
	script, err := os.ReadFile("testdata/churn.sql")
	require.NoError(t, err)
	return string(script)
}

// FuzzChurn runs its few seeds as a test, and any number under -fuzz.
func FuzzChurn(f *testing.F) {
	for seed := range uint16(3) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint16) {
		t.Parallel()
		p := newPair(t)
		p.source.Script(t, readChurn(t))
		p.churn(uint64(seed), 8)
	})
}

func TestEachVersionAndEachUpgrade(t *testing.T) {
	t.Parallel()
	for _, v := range []struct{ from, to int }{{15, 15}, {16, 16}, {17, 17}, {18, 18}, {15, 18}, {16, 17}} {
		t.Run(fmt.Sprint(v.from, " to ", v.to), func(t *testing.T) {
			t.Parallel()
			source, target := pgtest.Start(t, pgtest.Options{Version: v.from}), pgtest.Start(t, pgtest.Options{Version: v.to})
			p := newPairOn(t, source, target)
			p.primaryOptions.Env = []string{"PATH=" + source.Programs.SearchPath()}
			p.standbyOptions.Env = []string{"PATH=" + target.Programs.SearchPath()}
			shapes := readShapes(t, "types of every kind", "generated columns in and out of the key", "sequences of every kind")
			p.source.Script(t, readChurn(t))
			for i, s := range shapes {
				p.source.Script(t, fmt.Sprintf("CREATE SCHEMA s%[1]d; SET search_path = s%[1]d;\n%s", i, s.schema))
			}

			p.churn(uint64(v.from*100+v.to), 2)
			for i, s := range shapes {
				p.source.Script(t, fmt.Sprintf("SET search_path = s%d;\n%s", i, s.change))
			}

			// One pg_dump describes both, so that only the schemas can differ.
			p.source.Server.Programs = target.Programs
			p.requireSame()
		})
	}
}

func TestNewerPgDumpServesOlderServers(t *testing.T) {
	t.Parallel()
	installed := pgtest.Installed()
	if len(installed) < 2 {
		t.Skip("this takes two versions of PostgreSQL: `make test` installs them where micromamba is on PATH")
	}
	opts := pgtest.Options{Version: installed[0].Version}
	newPairOn(t, pgtest.Start(t, opts), pgtest.Start(t, opts)).replicate(keyed + "INSERT INTO t VALUES (1);").requireSame()
}
