package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/journal"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	// lookPeriod is how often an idle target gets to look at its database.
	lookPeriod = time.Second
	// crowdRest lets transactions gather while they come faster than they are applied
	// one by one, or while applying would take the processor from commits that wait for us.
	crowdRest = 3 * time.Millisecond
)

// replica does all the work on a standby's database, one step at a time. It
// belongs to the agent and not to a session, so a long apply or index build
// goes on while links come and go.
type replica struct {
	*base
	target    Target
	overwrite bool
	// abandon ends a data link that has been told something no longer true,
	// and stalled reports a run that was ended for standing still.
	abandon, stalled func(error)

	work    watchdog.Work
	engine  *restarter
	needed  *journal.Pin
	loads   chan *load
	looks   chan chan error
	holds   chan *hold
	changed wake.Signal
	calling atomic.Pointer[time.Time] // since when a call to the target is under way
	calls   atomic.Uint64
	awaited atomic.Bool // the primary's commits wait for this node's journal

	mu   sync.Mutex
	view view
}

// view is a replica's state.
type view struct {
	// known is false until Recover has said what the database holds.
	known   bool
	holding Holding
	// loading is set while a session's chunks may still move the cursor.
	loading bool
	loader  *copy.Loader
	// end is where the copy ends, once the primary has said.
	end stream.Position
	// stale is the id of a plan that is not to be resumed.
	stale string
	// repair asks for a new copy over a whole replica.
	repair bool
	copy   copyMeter
	err    error
}

func (v view) whole() bool { return v.known && v.holding.Contents == Replica }

// place is what a standby has durably achieved.
type place struct {
	plan    string
	copied  int64
	parts   int
	applied stream.Offset
}

func (v view) place() place {
	if v.holding.Contents == Partial {
		return place{plan: v.holding.Cursor.Plan.ID, copied: v.copy.done, parts: v.copy.parts}
	}
	return place{applied: v.holding.Position.Offset}
}

// cluster returns whose data the database holds, or "".
func (v view) cluster() stream.ClusterID {
	if v.holding.Contents == Partial {
		return v.holding.Cursor.Plan.Start.Cluster
	}
	return v.holding.Position.Cluster
}

// look returns the view. The progress in its cursor may be read only while
// no load is under way.
func (r *replica) look() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

func (r *replica) update(change func(*view)) {
	r.mu.Lock()
	change(&r.view)
	r.mu.Unlock()
	r.changed.Notify()
}

// activity returns a count that rises as the target works, and whether it has
// work that nothing outside holds up.
func (r *replica) activity() (steps uint64, busy bool) {
	if loader := r.look().loader; loader != nil {
		steps, busy = loader.Activity()
	}
	return steps + r.calls.Load() + r.work.Count(), (busy || r.calling.Load() != nil) && r.work.WaitingOn() == ""
}

// effort is what shows that a replica is getting somewhere.
type effort struct {
	place place
	work  uint64
}

// starved reports whether the replica has applied all that the journal has.
func (r *replica) starved() bool {
	v := r.look()
	return v.whole() && v.holding.Position == r.journal.Head().Position
}

// effort leaves out the short looks at a starved database, which would hide
// a stall in whatever is to bring it more.
func (r *replica) effort() effort {
	e, since := effort{place: r.look().place()}, r.calling.Load()
	if !r.starved() || (since != nil && time.Since(*since) > lookPeriod) {
		e.work = r.work.Count()
	}
	return e
}

// call marks a call to the target as under way until done is called.
func (r *replica) call() (done func()) {
	r.calling.Store(new(time.Now()))
	return func() {
		r.calls.Add(1)
		r.calling.Store(nil)
	}
}

// keepWorking works until ctx ends, again after each failure.
func (r *replica) keepWorking(ctx context.Context) error {
	var (
		attempts   retry
		escalation watchdog.Escalation[place]
		next       *load
	)
	threshold := func() time.Duration { return escalation.Scale(r.tuning().engineStall(), r.look().place()) }
	for {
		began, before := time.Now(), r.look().place()
		crew := r.engine.begin(ctx)
		crew.run(func(ctx context.Context) error { return r.run(ctx, next) })
		crew.run(func(ctx context.Context) error {
			return watchdog.Supervise(ctx, watchdog.ErrEngineStalled, threshold, r.activity)
		})
		<-crew.ctx.Done()
		if err := context.Cause(crew.ctx); ctx.Err() == nil {
			r.update(func(v *view) { v.err = err }) // even if the engine is slow to return
			if errors.Is(err, watchdog.ErrEngineStalled) {
				escalation.Fired(r.look().place())
				r.stalled(err)
			}
		}
		err := crew.wait()
		if ctx.Err() != nil || errors.Is(err, ErrFatal) {
			return err
		}

		v := r.look()
		delay := attempts.next(r.tuning(), v.place() != before || time.Since(began) > r.tuning().ReconnectMax)
		r.log.Error("replica stopped", "position", v.holding.Position.String(), "error", err, "retry_in", delay)
		// A new copy may be the very thing that gets past the failure.
		select {
		case next = <-r.loads:
		case <-time.After(delay):
			next = nil
		case <-ctx.Done():
			return nil
		}
	}
}

// run recovers, does the load that is waiting if there is one, and then works
// until something fails.
func (r *replica) run(ctx context.Context, next *load) error {
	moved, err := r.recover(ctx)
	if next != nil && (moved || err != nil) {
		// It was asked for on the strength of what the database held before.
		r.update(func(v *view) { v.loading = false })
		next.fail(&localError{cmp.Or(err, errRecovered)})
		next = nil
	}
	if err != nil {
		return err
	}
	tick := time.NewTicker(lookPeriod)
	defer tick.Stop()
	var looked chan error
	for due := true; ; {
		if next != nil {
			if err := r.load(ctx, next); err != nil {
				return err
			}
			next = nil
		}
		changed, arrived := r.changed.Next(), r.journal.Changed()
		err := r.step(ctx, due)
		if looked != nil {
			looked <- err
		}
		if err != nil {
			return err
		}
		due, looked = false, nil
		select {
		case <-arrived:
		case <-changed:
		case <-tick.C:
			due = true
		case looked = <-r.looks:
			due = true
		case h := <-r.holds:
			if next, err = r.serveHold(ctx, h); err != nil {
				return err
			}
		case next = <-r.loads:
		case <-ctx.Done():
			return nil
		}
	}
}

// step does what the journal allows. If due is set, a whole replica is given
// to the target even with nothing to apply.
func (r *replica) step(ctx context.Context, due bool) error {
	v, head := r.look(), r.journal.Head().Position
	switch {
	case v.whole() && (due || head.Offset > v.holding.Position.Offset):
		return r.apply(ctx, v.holding.Position, head)
	case v.holding.Contents == Partial && !v.end.IsZero() && head.Offset >= v.end.Offset && v.copy.complete():
		return r.finish(ctx, v)
	}
	return nil
}

// apply has an end, so that it returns however fast transactions arrive.
func (r *replica) apply(ctx context.Context, from, to stream.Position) error {
	transactions, err := r.journal.OpenRange(from, to)
	if err != nil {
		return err
	}
	defer transactions.Close()
	counted, done := &countedReader{Reader: transactions, work: &r.work}, r.call()
	err = r.target.Apply(ctx, counted, r.applied, &r.work)
	done()
	if err != nil {
		return fmt.Errorf("apply after %s: %w", r.look().holding.Position, err)
	}
	if r.look().err != nil {
		r.update(func(v *view) { v.err = nil })
	}
	if counted.transactions > 1 || (counted.transactions > 0 && r.awaited.Load()) {
		_ = wake.After(ctx, crowdRest) // the caller sees that ctx has ended
	}
	return nil
}

func (r *replica) applied(at stream.Position) {
	r.needed.Move(at)
	r.update(func(v *view) { v.holding, v.err = Holding{Contents: Replica, Position: at}, nil })
}

// countedReader counts reading as work, so that a huge transaction is not
// taken for a stall whatever the engine reports.
type countedReader struct {
	stream.Reader
	work         *watchdog.Work
	transactions int
}

func (c *countedReader) Next() (stream.Commit, error) {
	commit, err := c.Reader.Next()
	if err == nil {
		c.transactions++
	}
	return commit, err
}

func (c *countedReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.work.Advance(uint64(n))
	return n, err
}
