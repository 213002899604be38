package enginetest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication"
)

const (
	// fewRows make a copy of about ten chunks.
	fewRows = 600
	// shortThreshold may well fire on a loaded machine with no fault, and no test here minds that.
	shortThreshold = 500 * time.Millisecond
	outOfReach     = time.Hour
)

// StallConformance tests that an engine's copy comes right when a guard has to
// end a step of it, which it does on the real clock.
func StallConformance(t *testing.T, newDatabase func(t *testing.T) Database) {
	t.Helper()
	run(t, newDatabase, map[string]func(*suite){
		"outlasts a source that hangs after the last chunk": hungEnd,
		"outlasts a last step that hangs":                   func(s *suite) { hungFinish(s, StepFinish) },
		"outlasts a last step that hangs once it is done":   func(s *suite) { hungFinish(s, stepFinished) },
		"outlasts a cursor that is stuck while frames flow": stuckCursor,
		"converges from a source slower than the guard":     slowSource,
		"finishes no copy on the word of an earlier one":    supersededCopy,
	})
}

// hangOnce makes the first call of a step last until it is cancelled. The
// function that it returns waits for that call to begin.
func (s *suite) hangOnce(step Step) (await func()) {
	var hung atomic.Bool
	s.B.Options.Tuning.Heartbeat.Timeout = outOfReach // it would end the hang on a loaded machine
	s.hook(func(ctx context.Context, at Step) error {
		if at != step || hung.Swap(true) {
			return nil
		}
		<-ctx.Done()
		return context.Cause(ctx)
	})
	return func() { s.Until(func(replication.Status) bool { return hung.Load() }) }
}

// onlyGuards returns the standby's tuning with the guards of data out of reach, but for what shorten changes.
func (s *suite) onlyGuards(shorten func(*replication.Tuning)) replication.Tuning {
	tuning := s.B.Options.Tuning
	tuning.CopyIdle, tuning.CopyStall, tuning.StreamStall, tuning.Supervisor = outOfReach, outOfReach, outOfReach, outOfReach
	shorten(&tuning)
	return tuning
}

func (s *suite) awaitFiring(cause replication.Cause) {
	s.t.Helper()
	s.Until(func(st replication.Status) bool { return st.Reconnects[cause] > 0 })
}

// requireRecovery requires that a guard has ended the hang, and that no chunk is sent again.
func (s *suite) requireRecovery(cause replication.Cause, sent int64) {
	s.t.Helper()
	s.requireEqual()
	s.awaitFiring(cause)
	require.Less(s.t, s.Network.Sent()-sent, int64(fewRows*valueSize/2), "finished chunks were sent again")
}

func hungEnd(s *suite) {
	s.fill(fewRows)
	awaitHang := s.hangOnce(StepEnd)
	s.Start()
	awaitHang()
	s.Until(func(st replication.Status) bool { return st.Copy.DoneBytes > 0 && len(st.Copy.Tables) == 0 })
	sent := s.Network.Sent()
	s.B.Retune(s.onlyGuards(func(t *replication.Tuning) { t.CopyStall = shortThreshold }))
	s.requireRecovery(replication.CauseCopyStall, sent)
}

func hungFinish(s *suite, step Step) {
	s.fill(fewRows)
	awaitHang := s.hangOnce(step)
	s.B.Options.Tuning = s.onlyGuards(func(t *replication.Tuning) { t.CopyStall, t.StreamStall = shortThreshold, shortThreshold })
	s.Start()
	awaitHang()
	s.requireRecovery(replication.CauseSupervisor, s.Network.Sent())
}

func stuckCursor(s *suite) {
	s.fill(fewRows)
	awaitHang := s.hangOnce(StepCommit)
	s.B.Options.Tuning = s.onlyGuards(func(t *replication.Tuning) { t.Supervisor = shortThreshold })
	stop := s.churn()
	s.Start()
	awaitHang()
	s.awaitFiring(replication.CauseSupervisor)
	stop()
	s.requireEqual()
}

func slowSource(s *suite) {
	const threshold = shortThreshold / 2
	s.fill(fewRows / 4)
	var fired atomic.Bool
	s.hook(func(ctx context.Context, step Step) error {
		// Until the guard has fired no chunk comes at all, however late its timer is.
		for again := step == StepRead; again; again = !fired.Load() {
			if err := wake.After(ctx, threshold*3/2); err != nil {
				return err
			}
		}
		return nil
	})
	s.Start()
	s.Until(func(st replication.Status) bool { return st.Copy.TotalBytes > 0 })
	s.B.Retune(s.onlyGuards(func(t *replication.Tuning) { t.CopyStall = threshold }))
	s.awaitFiring(replication.CauseCopyStall)
	fired.Store(true)
	s.requireEqual()
}

func supersededCopy(s *suite) {
	s.fill(fewRows)
	var finishes atomic.Int32
	var held atomic.Bool
	release := make(chan struct{})
	s.hook(func(ctx context.Context, step Step) error {
		if step == StepFinish && finishes.Add(1) == 1 {
			return copy.ErrStalePlan
		}
		if step == StepEnd && finishes.Load() > 0 {
			held.Store(true)
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	stop := s.churn()
	s.Start()
	s.Until(func(st replication.Status) bool { return held.Load() && len(st.Copy.Tables) == 0 })
	stop()

	// Every chunk of the second copy is stored, and a new session finds it so.
	held.Store(false)
	s.Network.Cut()
	require.False(s.t, s.Until(func(replication.Status) bool { return held.Load() }).Ready)
	require.EqualValues(s.t, 1, finishes.Load())
	close(release)
	s.requireEqual()
}
