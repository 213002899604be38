package soak

import (
	"flag"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/replication"
)

var (
	faults   = flag.Int("faults", 0, "the least number of faults for each engine; 0 skips the soak")
	seed     = flag.Uint64("seed", rand.Uint64N(1e9), "what the faults are drawn from (default: a new one)")
	recovery = flag.Duration("recovery", harness.Patience, "how long a standby may take to catch up once the faults are mended")
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestSoak(t *testing.T) {
	if *faults == 0 {
		t.Skip("`make soak` runs this")
	}
	t.Logf("seed %d", *seed)
	for _, e := range []engine{sqliteEngine(), postgresEngine()} {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			newRun(t, e).soak()
		})
	}
}

// run is the soak of one engine. Only the test's goroutine uses it.
type run struct {
	t      *testing.T
	kinds  []kind
	hosts  [hostCount]*host
	app    *application
	record *record
}

func newRun(t *testing.T, e engine) *run {
	r := &run{t: t, kinds: e.kinds(), record: newRecord(t)}
	token := replication.NewToken().Reveal()
	for id := range hostCount {
		r.hosts[id] = newHost(t, e, id, token)
	}
	if r.hosts[primary].disk == nil {
		t.Log("full disks are left out, since this user may not mount: " + harness.MountHint)
	} else {
		r.kinds = append(r.kinds, fullDisk())
	}
	r.hosts[primary].startPrimary()
	r.app = newApplication(t, r.hosts[primary].db)
	for _, h := range r.standbys() {
		h.startStandby(r.hosts[primary].agent)
	}
	return r
}

func (r *run) standbys() []*host { return r.hosts[primary+1:] }

func (r *run) soak() {
	// A cleanup would come too late, after those of the newer agents.
	defer func() {
		r.record.summarize(r.app, r.hosts[veteran].verified.Load())
		if r.t.Failed() {
			r.record.keepEvidence(r.hosts[:])
		}
	}()
	for n := uint64(0); r.record.faults < *faults; n++ {
		random := rand.New(rand.NewPCG(*seed, n))
		// An agent shows a leak only if it lives long.
		sparePrimary := r.record.faults < *faults/2
		round := drawRound(random, r.kinds, sparePrimary)
		round.migrates = round.migrates || n == 0 // however short the run
		r.play(round)
	}
	require.Positive(r.t, r.app.migrations, "schema changes")
	for _, h := range r.hosts {
		h.requireFlat()
	}
}

func (r *run) play(round round) {
	if round.strands {
		r.strand(r.hosts[regular], round.sparesPrimary)
	}
	for _, id := range round.replaced {
		r.hosts[id].startStandby(r.hosts[primary].agent)
	}
	r.app.migrating.Store(round.migrates)
	stopLoad := r.app.load()
	defer stopLoad()
	stopVerifying := func() {}
	if round.verifies {
		stopVerifying = harness.Background(r.t, r.hosts[veteran].verify)
	}

	mends := map[*fault]func(){}
	for _, s := range round.steps {
		began, h := time.Now(), r.hosts[s.fault.host]
		if !s.mends {
			phase := r.phaseAt(h)
			if mends[s.fault] = s.fault.kind.strike(h, s.fault.dice); mends[s.fault] != nil {
				r.record.struck(s.fault, phase)
			}
		} else if mend := mends[s.fault]; mend != nil {
			mend()
			r.record.notef("mend %s", s.fault)
		}
		for _, h := range r.hosts {
			h.requireAlive()
		}
		time.Sleep(s.pause - time.Since(began))
	}
	stopVerifying()
	r.checkpoint(stopLoad)
}

// strand keeps a standby away until the journal has moved on, so that it has to resync.
func (r *run) strand(h *host, sparePrimary bool) {
	h.agent.Stop()
	source := r.hosts[primary]
	if !sparePrimary {
		// It may be keeping the journal for a copy that was given up.
		source.agent.Stop()
		source.agent.Start()
	}
	for range 4 {
		source.db.Bulk(source.engine.journalSize / 2)
		// Otherwise the agent could take the rows and their removal for one change, which is none.
		source.agent.AwaitStandbys(1)
		source.db.dropBulk()
	}
	h.agent.Start()
}

// phaseAt says what a fault on a host interrupts.
func (r *run) phaseAt(h *host) phase {
	for _, standby := range r.standbys() {
		if (h == standby || h.id == primary) && standby.copying.Load() {
			return inCopy
		}
	}
	return inStream
}
