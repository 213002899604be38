package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// phase is how far a data link has come.
type phase string

const (
	phaseDial phase = "dial"
	// phaseResume lasts until the primary answers what the standby has.
	phaseResume phase = "resume"
	phaseCopy   phase = "copy"
	// phaseFinish lasts from the last chunk until the replica is whole.
	phaseFinish phase = "finish"
	phaseStream phase = "stream"
)

// receiver is the standby's end of one data link. Its guards and goroutines
// die with it, so nothing of an old link can touch a new one.
type receiver struct {
	standby *standby
	control *controlLink
	crew    *crew
	link    *wire.Link
	asked   resume

	idle       *watchdog.Idle
	copyGuard  *watchdog.Guard
	streamWait *watchdog.Guard

	// Owned by the goroutine that reads.
	plan string
	load *load

	// Guarded by standby.mu.
	phase  phase
	remote workDone
}

// receive runs one data link under a control link, and returns why it ended.
func (s *standby) receive(attempt *crew, control *controlLink) (outcome, error) {
	defer context.AfterFunc(control.crew.ctx, func() { attempt.end(context.Cause(control.crew.ctx)) })()
	r := &receiver{standby: s, control: control, crew: attempt, phase: phaseResume}
	if err := r.open(attempt.ctx); err != nil {
		return outcome{phase: phaseDial}, err
	}
	began := time.Now()
	r.link.CloseWith(attempt.ctx)
	r.startGuards()
	s.update(func() { s.receiver = r })

	attempt.run(func(ctx context.Context) error { return r.link.KeepAlive(ctx, nil) })
	attempt.run(func(context.Context) error { return send(r.link, kindResume, r.asked) })
	attempt.run(r.read)
	<-attempt.ctx.Done()
	s.update(func() { s.receiver = nil })
	err := attempt.wait()
	if errors.Is(err, wire.ErrClosed) && !control.alive() {
		// The primary may have closed this link because we closed that one.
		err = context.Cause(control.crew.ctx)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	caughtUp := r.phase == phaseStream && s.journal.Tail().Offset >= s.report.Head.Offset
	lasted := time.Since(began)
	if fired, ok := errors.AsType[*watchdog.FiredError](err); ok {
		lasted -= fired.Silence
	}
	return outcome{phase: r.phase, healthy: caughtUp && lasted > s.tuning().Heartbeat.Timeout}, err
}

// open works out what to ask for, and dials.
func (r *receiver) open(ctx context.Context) (err error) {
	s := r.standby
	var v view
	err = s.replica.changed.Until(ctx, func() bool {
		s.replica.mu.Lock()
		defer s.replica.mu.Unlock()
		v = s.replica.view
		v.holding.Cursor = v.holding.Cursor.Clone()
		return v.known && !v.loading
	})
	if err == nil {
		err = s.checkCluster(v, r.control.cluster)
	}
	if err != nil {
		return err
	}

	r.asked = resume{Head: s.journal.Head().Position, Tail: s.journal.Tail()}
	switch contents := v.holding.Contents; {
	case contents == Foreign || (contents != Empty && v.cluster() != "" && v.cluster() != r.control.cluster):
		r.asked.NeedsCopy = copy.ReasonOverwrite
	case contents == Diverged:
		r.asked.NeedsCopy = copy.ReasonDiverged
	case contents == Empty || (contents == Partial && v.stale == v.holding.Cursor.Plan.ID):
		r.asked.NeedsCopy = copy.ReasonEmpty
	case v.repair:
		r.asked.NeedsCopy = copy.ReasonRepair
	case contents == Partial:
		r.asked.Cursor = &v.holding.Cursor
	}
	r.link, _, err = s.dial(ctx, r.control.address, hello{Purpose: purposeData, Session: r.control.id})
	return err
}

// read handles the primary's messages until the link ends.
func (r *receiver) read(ctx context.Context) error {
	defer func() {
		if r.load != nil {
			close(r.load.gone)
		}
	}()
	for limits := only(kindStreamStart, kindCopyStart, kindFailure); ; {
		kind, body, err := r.link.Receive(limits)
		if err != nil {
			return err
		}
		switch kind {
		case kindBatches:
			err = r.store(ctx, body)
		case kindChunk:
			err = r.chunk(ctx, body)
		case kindStreamStart:
			err, limits = handle(body, r.streamStart), only(kindBatches, kindFailure)
		case kindCopyStart:
			r.enter(phaseCopy)
			limits = only(kindCopyPlan, kindWork, kindFailure)
		case kindCopyPlan:
			err = handle(body, func(m copyPlan) error { return r.copyPlan(ctx, m) })
			limits = only(kindChunk, kindBatches, kindWork, kindCopyComplete, kindFailure)
		case kindWork:
			err = handle(body, r.workDone)
		case kindCopyComplete:
			err, limits = handle(body, r.copyComplete), only(kindBatches, kindWork, kindFailure)
		case kindFailure:
			err = handle(body, r.failure)
		}
		if err != nil {
			return err
		}
	}
}

func (r *receiver) streamStart(m streamStart) error {
	if r.asked.NeedsCopy != "" || r.asked.Cursor != nil {
		return fmt.Errorf("%w: a stream for a standby that has no replica", wire.ErrBadFrame)
	}
	if err := r.flowFrom(m.From); err != nil {
		return err
	}
	s := r.standby
	s.update(func() {
		if m.Age > 0 {
			s.lag = lagClock{}
			s.lag.saw(s.report.Head.Offset, time.Now().Add(-m.Age))
		}
	})
	r.enter(phaseStream)
	return nil
}

// flowFrom makes the journal end where the primary is about to go on from.
func (r *receiver) flowFrom(from stream.Position) error {
	j := r.standby.journal
	if from != j.Tail() {
		if err := j.Abort(); err != nil {
			return &localError{err}
		}
	}
	if tail := j.Tail(); from != tail {
		return fmt.Errorf("the primary goes on from %s, and the journal here ends at %s", from, tail)
	}
	return nil
}

// store appends batches to the journal. It holds the link back once a whole
// journal's worth is waiting to be applied.
func (r *receiver) store(ctx context.Context, run []byte) error {
	s := r.standby
	defer r.pause()()
	err := s.replica.changed.Until(ctx, func() bool {
		v := s.replica.look()
		return !v.whole() || behind(s.journal.Head().Position.Offset, v.holding.Position.Offset) < s.journal.MaxSize()
	})
	if err != nil {
		return err
	}
	switch err := s.journal.Append(run); {
	case errors.Is(err, journal.ErrBadRun):
		return fmt.Errorf("%w: %w", wire.ErrBadFrame, err)
	case errors.Is(err, stream.ErrCorrupt), errors.Is(err, journal.ErrSyncFailed):
		s.replica.engine.restart(err)
		fallthrough
	case err != nil:
		return &localError{err}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.reviewStream(s.report.Head)
	return nil
}

func (r *receiver) failure(m failure) error {
	if m.StalePlan {
		r.standby.replica.update(func(v *view) { v.stale = v.place().plan })
	}
	return m.err()
}
