package replication_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// boundary is a kind of place at which a fault can strike.
type boundary int

const (
	atFrame boundary = iota
	atEngine
	atDisk
	atSync
	boundaries
)

type fault string

const (
	faultCut       fault = "cut"
	faultBlackHole fault = "black hole"
	faultMute      fault = "only pings"
	faultDamage    fault = "damage"
	faultDelay     fault = "delay"
	faultHang      fault = "hang"
	faultError     fault = "error"
	faultSync      fault = "failed sync"
	faultFull      fault = "full disk"
	faultStop      fault = "stop"
	faultKill      fault = "kill"
	faultPower     fault = "power loss"
)

func (b boundary) faults() []fault {
	return append([]fault{faultStop, faultKill, faultPower}, [...][]fault{
		atFrame:  {faultCut, faultBlackHole, faultMute, faultDamage, faultDelay},
		atEngine: {faultDelay, faultHang, faultError},
		atDisk:   {faultError, faultFull},
		atSync:   {faultSync},
	}[b]...)
}

// How long a cluster has to come to rest once faults stop.
const (
	// recovery is for any storm: what is down comes back, a dial under way times
	// out, and the capture, the link and the replica each back off once.
	recovery = maxDowntime + simTimeout + 3*simBackoff
	// A guard that polls may take two looks more than its threshold.
	polling = 2 * time.Second
	// electing is for voters: the primary falls quiet, they elect, and the winner resigns once.
	electing = 8 * simTimeout
)

// storm decides which faults strike. A seed has only some kinds, since a kind
// that is always there would clear away what the others leave.
type storm struct {
	faults []fault
	odds   [boundaries]float64
	length time.Duration
	begun  chan struct{}

	mu     sync.Mutex
	raging bool
	struck map[fault]bool
}

func newStorm(random *rand.Rand) *storm {
	s := &storm{begun: make(chan struct{}), struck: map[fault]bool{}, length: between(random, time.Second, 2*simStall)}
	if random.IntN(10) == 0 {
		s.length = 3 * simStall // guards double
	}
	var all []fault
	for b := range boundaries {
		all = append(all, b.faults()...)
		s.odds[b] = 0.2 * math.Pow(0.02, random.Float64())
	}
	slices.Sort(all)
	all = slices.Compact(all)
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	s.faults = all[:1+random.IntN(1+random.IntN(len(all)))]
	return s
}

// between favours no order of magnitude.
func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), random.Float64()))
}

func (s *storm) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *storm) begin() {
	s.locked(func() { s.raging = true })
	close(s.begun)
}

func (s *storm) rages() (raging bool) {
	s.locked(func() { raging = s.raging })
	return raging
}

// had reports whether any of some faults has struck.
func (s *storm) had(faults ...fault) (had bool) {
	s.locked(func() { had = slices.ContainsFunc(faults, func(f fault) bool { return s.struck[f] }) })
	return had
}

// strike throws the dice at a boundary. A fault comes with dice of its own.
func (s *storm) strike(at boundary, dice *rand.Rand) (f fault, random *rand.Rand) {
	s.locked(func() {
		if !s.raging || dice.Float64() >= s.odds[at] {
			return
		}
		possible := slices.DeleteFunc(at.faults(), func(f fault) bool { return !slices.Contains(s.faults, f) })
		if len(possible) > 0 {
			f, random = possible[dice.IntN(len(possible))], rand.New(rand.NewPCG(dice.Uint64(), 0))
			s.struck[f] = true
		}
	})
	return f, random
}

// end stops the faults, and returns how long the cluster may take to recover.
// A guard's threshold counts only if a fault that needs that guard has struck.
func (s *storm) end() time.Duration {
	s.locked(func() { s.raging = false })
	patience, threshold := recovery, simStall<<max(s.length/simStall-1, 0)
	if s.had(faultBlackHole, faultMute, faultDamage, faultPower) {
		// A primary that hears nothing from a standby in a copy waits the longer.
		patience += max(threshold, simCopyIdle)
	}
	if s.had(faultHang) {
		// An idle capture is asked for a sign of life every half threshold.
		patience += simStall/2 + threshold + polling
	}
	return patience
}
