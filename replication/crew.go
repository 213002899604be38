package replication

import (
	"context"
	"sync"
)

// crew runs the goroutines of one session. The first error ends them all, and
// is the session's cause, so the errors that follow from it are never reported.
type crew struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	group sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.end = context.WithCancelCause(ctx)
	return c
}

// run starts a task. One that returns nil leaves the others running.
func (c *crew) run(task func(context.Context) error) {
	c.group.Go(func() {
		if err := task(c.ctx); err != nil {
			c.end(err)
		}
	})
}

// wait returns the cause once the session has ended and every task has returned.
func (c *crew) wait() error {
	<-c.ctx.Done()
	c.group.Wait()
	return context.Cause(c.ctx)
}

// restarter lets others end the present run of an engine, with a cause.
type restarter struct {
	mu  sync.Mutex
	end context.CancelCauseFunc
}

// begin returns the crew of a new run.
func (r *restarter) begin(ctx context.Context) *crew {
	c := newCrew(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end = c.end
	return c
}

// restart ends the present run, and does nothing if it has ended already.
func (r *restarter) restart(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end != nil {
		r.end(cause)
	}
}
