package replication

import (
	"context"
	"errors"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/watchdog"
)

const (
	// failureLinger is how long a link stays open for the standby to read why
	// it is being closed.
	failureLinger = 5 * time.Second
	// maxWorkPeriod is the longest between two looks at a source's work.
	maxWorkPeriod = time.Second
)

// service is the primary's end of a link on which it works for a standby.
type service struct {
	*peerSession
	link  *wire.Link
	tasks *crew
	work  watchdog.Work
}

// openService takes a link into use, in place of the earlier one of its slot.
func (s *peerSession) openService(link *wire.Link, slot *restarter) *service {
	slot.restart(errReplaced)
	v := &service{peerSession: s, link: link, tasks: slot.begin(s.crew.ctx)}
	link.CloseWith(v.tasks.ctx)
	v.tasks.run(func(ctx context.Context) error { return s.keepAlive(ctx, link) })
	return v
}

// run starts a task whose failure the standby is told of.
func (v *service) run(task func(context.Context) error) {
	v.tasks.run(func(ctx context.Context) error {
		err := task(ctx)
		if err == nil || ctx.Err() != nil || errors.Is(err, wire.ErrClosed) {
			return err
		}
		v.log.Warn("cannot serve the standby", "error", err)
		linger := time.AfterFunc(failureLinger, func() { v.tasks.end(err) })
		defer linger.Stop()
		if send(v.link, kindFailure, failure{Error: errorText(err), StalePlan: errors.Is(err, copy.ErrStalePlan)}) == nil {
			<-ctx.Done()
		}
		return err
	})
}

// reportWork tells the standby of work that has nothing else to show, for as
// long as goOn says so.
func (v *service) reportWork(ctx context.Context, goOn func() bool) error {
	var told workDone
	for wake.After(ctx, min(v.pace().CopyStall/4, maxWorkPeriod)) == nil && goOn() {
		now := workDone{Count: v.work.Count(), WaitingOn: clip(v.work.WaitingOn())}
		if !now.alive(told) && now == told {
			continue
		}
		if err := send(v.link, kindWork, now); err != nil {
			return err
		}
		told = now
	}
	return nil
}
