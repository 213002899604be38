package replication

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// maxHold is the longest that a comparison keeps the replica from applying.
const maxHold = time.Minute

var errStopped = errors.New("the replica has stopped")

// check compares the replica with the primary. If repair is set and it differs
// or has stopped, it fetches what differs and compares again.
func (s *standby) check(ctx context.Context, repair bool) (verify.Report, error) {
	if err := s.verifying.Take(ctx); err != nil {
		return verify.Report{}, err
	}
	defer s.verifying.Leave()
	found, err := s.verify(ctx)
	if !repair || found.Equal || (err != nil && !errors.Is(err, errStopped)) {
		return found, err
	}

	s.log.Warn("repairing the replica", "differences", len(found.Differences))
	s.replica.update(func(v *view) { v.repair = true })
	s.replica.abandon(errors.New("a repair was asked for"))
	if !s.until(ctx, func(v view) bool { return !v.repair && s.following(v) }) {
		return found, context.Cause(ctx)
	}
	report, err := s.verify(ctx)
	report.Repaired = found.Differences
	return report, err
}

func (s *standby) verify(ctx context.Context) (verify.Report, error) {
	control, err := s.caughtUp(ctx)
	if err != nil {
		return verify.Report{}, err
	}
	crew := newCrew(ctx)
	defer context.AfterFunc(control.crew.ctx, func() { crew.end(context.Cause(control.crew.ctx)) })()
	var report verify.Report
	errDone := errors.New("the comparison is done")
	crew.run(func(context.Context) (err error) {
		if report, err = s.compare(crew, control); err != nil {
			return err
		}
		return errDone
	})
	if err := crew.wait(); !errors.Is(err, errDone) {
		return verify.Report{}, fmt.Errorf("compare with the primary: %w", err)
	}
	return report, nil
}

// caughtUp is wait, but gives up on a replica that cannot apply.
func (s *standby) caughtUp(ctx context.Context) (*controlLink, error) {
	crew := newCrew(ctx)
	crew.run(func(ctx context.Context) error {
		var v view
		if err := s.replica.changed.Until(ctx, func() bool { v = s.replica.look(); return v.err != nil }); err != nil {
			return err
		}
		return fmt.Errorf("%w: %w (`replagent verify --repair` mends it)", errStopped, v.err)
	})
	control, err := s.wait(crew.ctx)
	crew.end(nil)
	_ = crew.wait() // its cause, if it mattered, is in err
	return control, err
}

func (s *standby) compare(crew *crew, control *controlLink) (report verify.Report, err error) {
	// The replica stands still from before the primary takes its view, so it
	// cannot be past that view's position.
	holding, release := context.WithTimeoutCause(crew.ctx, maxHold,
		fmt.Errorf("the two sides did not meet at one position within %s", maxHold))
	defer release()
	hold, err := s.replica.hold(holding, crew.end)
	if err != nil {
		return report, err
	}
	spare := context.AfterFunc(holding, func() { crew.end(context.Cause(holding)) })
	defer spare()

	primary, err := s.dialView(crew, control)
	if err != nil {
		return report, err
	}
	local, err := hold.freezeAt(primary.taken.Position)
	if err != nil {
		return report, err
	}
	spare()
	defer func() { err = errors.Join(err, local.Close()) }()
	return verify.Compare(crew.ctx, local, primary, new(watchdog.Work))
}

// remoteView is the primary's view, seen over a link of its own.
type remoteView struct {
	link  *wire.Link
	guard *watchdog.Guard
	taken viewTaken
	work  workDone
}

var errVerifyStalled = errors.New("the primary did not answer")

func (s *standby) dialView(crew *crew, control *controlLink) (*remoteView, error) {
	link, _, err := s.dial(crew.ctx, control.address, hello{Purpose: purposeVerify, Session: control.id})
	if err != nil {
		return nil, err
	}
	link.CloseWith(crew.ctx)
	r := &remoteView{link: link, guard: watchdog.NewGuard(errVerifyStalled, func() time.Duration { return s.tuning().CopyStall })}
	link.OnFrame(func(kind wire.Kind) {
		if kind != kindWork {
			r.guard.Feed()
		}
	})
	crew.run(r.guard.Run)
	body, err := r.receive(kindView)
	if err == nil {
		r.taken, err = decode[viewTaken](body)
	}
	return r, err
}

// receive waits, under the guard, for a message of one kind.
func (r *remoteView) receive(want wire.Kind) ([]byte, error) {
	r.guard.Arm()
	defer r.guard.Disarm()
	for limits := only(want, kindWork, kindFailure); ; {
		kind, body, err := r.link.Receive(limits)
		switch {
		case err != nil || kind == want:
			return body, err
		case kind == kindFailure:
			err = handle(body, failure.err)
		default:
			err = handle(body, func(now workDone) error {
				if now.alive(r.work) {
					r.guard.Feed()
				}
				r.work = now
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *remoteView) Subjects() []verify.Subject { return r.taken.Subjects }

func (r *remoteView) NextSums() ([]uint64, error) {
	body, err := r.receive(kindSums)
	if err != nil {
		return nil, err
	}
	sums := make([]uint64, len(body)/8)
	_, err = binary.Decode(body, binary.LittleEndian, sums)
	return sums, err
}

func (r *remoteView) Items(subject int, buckets []int) (verify.Collection, error) {
	if err := send(r.link, kindItemsAsk, itemsAsk{Subject: subject, Buckets: buckets}); err != nil {
		return verify.Collection{}, err
	}
	body, err := r.receive(kindItems)
	if err != nil {
		return verify.Collection{}, err
	}
	return decode[verify.Collection](body)
}
