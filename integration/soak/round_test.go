package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	roundFaults = 40
	meanGap     = 220 * time.Millisecond
	// Most faults are brief. The others can outlast every threshold.
	briefFault, longFault = 600 * time.Millisecond, stallThreshold + time.Second
	longShare             = 0.2
)

// fault is one thing that goes wrong for a time.
type fault struct {
	kind kind
	host hostID
	// dice chooses among the variants of its kind.
	dice int
}

func (f *fault) String() string { return fmt.Sprintf("%s on %s (%d)", f.kind.name, f.host, f.dice) }

// step strikes a fault or mends it.
type step struct {
	fault *fault
	mends bool
	// at is the time into the round, and pause that until the next step.
	at, pause time.Duration
}

// round is all that happens between two checkpoints.
type round struct {
	replaced []hostID
	// strands is set if the regular standby begins it off the end of the journal.
	strands bool
	// sparesPrimary is set if the primary's agent must live through it.
	sparesPrimary bool
	// verifies is set if the veteran is compared with the primary again and again.
	verifies bool
	// migrates is not always set, since a PostgreSQL copy resumes only under the schema that it began with.
	migrates bool
	steps    []step
}

func drawRound(random *rand.Rand, kinds []kind, sparePrimary bool) round {
	r := round{replaced: []hostID{newcomer}, migrates: random.IntN(3) > 0, sparesPrimary: sparePrimary, verifies: random.IntN(3) == 0}
	switch random.IntN(6) {
	case 0:
		r.replaced = append(r.replaced, regular)
	case 1, 2:
		r.strands = true
	}
	// A fault on the primary stops everything, so it gets fewer.
	hosts := []hostID{primary, primary, veteran, veteran, regular, regular, newcomer, newcomer, newcomer}
	type place struct {
		host hostID
		part part
	}
	busyUntil := map[place]time.Duration{}
	var now time.Duration
	for len(r.steps) < 2*roundFaults {
		f := &fault{kind: kinds[random.IntN(len(kinds))], host: hosts[random.IntN(len(hosts))], dice: random.IntN(1 << 16)}
		spared := f.host == veteran || (f.host == primary && sparePrimary)
		if (f.kind.fatal && spared) || (f.kind.part == link && f.host == primary) {
			continue
		}
		if busyUntil[place{f.host, f.kind.part}] > now {
			now += time.Millisecond
			continue
		}
		longest := briefFault
		if random.Float64() < longShare {
			longest = longFault
		}
		end := now + time.Duration(random.Int64N(int64(longest)))
		busyUntil[place{f.host, f.kind.part}] = end + 1
		r.steps = append(r.steps, step{fault: f, at: now}, step{fault: f, mends: true, at: end})
		now += time.Duration(random.Int64N(int64(2 * meanGap)))
	}
	slices.SortStableFunc(r.steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	for i := range len(r.steps) - 1 {
		r.steps[i].pause = r.steps[i+1].at - r.steps[i].at
	}
	return r
}

func TestRoundsMendEveryFaultAndSpareTheLongLived(t *testing.T) {
	kinds, drawn := append(postgresEngine().kinds(), fullDisk()), map[string]bool{}
	for seed := range uint64(50) {
		open := map[string]*fault{}
		for _, s := range drawRound(rand.New(rand.NewPCG(seed, 0)), kinds, true).steps {
			place := fmt.Sprint(s.fault.host, s.fault.kind.part)
			if s.mends {
				require.Same(t, s.fault, open[place])
				delete(open, place)
				continue
			}
			require.Nil(t, open[place], "%s strikes a part that is still broken", s.fault)
			require.False(t, s.fault.kind.fatal && (s.fault.host == primary || s.fault.host == veteran), "%s", s.fault)
			open[place], drawn[s.fault.kind.name] = s.fault, true
		}
		require.Empty(t, open)
	}
	require.Len(t, drawn, len(kinds))
}
