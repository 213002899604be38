package replication

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
)

// copier sends one session's part of a copy.
type copier struct {
	*sender
	source  copy.Source
	limiter *rate.Limiter
	buffers sync.Pool

	// injecting keeps a chunk of another part from slipping past a fault as it strikes.
	injecting sync.Mutex
	chunks    int64
	stalled   atomic.Bool
}

// copy resumes the copy at a cursor, with the journal going on after from. If
// the cursor is nil it begins a new copy, for a reason.
func (d *sender) copy(ctx context.Context, cursor *copy.Cursor, from stream.Position, why copy.Reason) error {
	c := &copier{sender: d, source: d.primary.source, limiter: rate.NewLimiter(rate.Inf, wire.Burst)}
	if d.hello.Member.Witness {
		c.source = nothingToCopy{start: d.primary.witnessStart(why)}
	}
	if err := d.link.Send(kindCopyStart, nil, wire.Mode{}); err != nil {
		return err
	}
	if err := c.injectFault(ctx, 0); err != nil {
		return err
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	d.tasks.run(func(context.Context) error {
		return c.reportWork(working, func() bool {
			c.limit() // the settings may have been reloaded
			return !c.stalled.Load()
		})
	})

	announce := copyPlan{From: from}
	if cursor == nil {
		plan, err := c.plan(ctx)
		if err != nil {
			return err
		}
		announce, cursor = copyPlan{From: plan.Start, Plan: &plan, Reason: why}, new(copy.NewCursor(plan))
	}
	if err := cursor.Validate(); err != nil {
		return err
	}
	d.peer.backlog.Move(cursor.Plan.Start)
	if err := send(d.link, kindCopyPlan, announce); err != nil {
		return err
	}
	var basis []byte
	select {
	case basis = <-d.bases:
	case <-ctx.Done():
		return nil
	}

	// The standby stores the journal meanwhile, so the copy can't outrun retention.
	d.run(func(ctx context.Context) error { return d.stream(ctx, announce.From) })
	done, total := cursor.Bytes()
	d.log.Info("sending a copy", "done_bytes", done, "total_bytes", total)
	c.limit()
	end, err := copy.Send(ctx, c.source, *cursor, basis,
		func(chunk copy.Chunk) error { return c.emit(ctx, chunk) }, &d.work)
	if err != nil {
		return err
	}
	stop()
	if err := send(d.link, kindCopyComplete, copyComplete{End: end}); err != nil {
		return err
	}
	return c.releaseBacklog(ctx, end)
}

func (c *copier) plan(ctx context.Context) (copy.Plan, error) {
	c.peer.backlog.Move(c.journal.Head().Position)
	id := rand.Text()
	plan, err := c.source.Plan(ctx, id, &c.work)
	if err != nil {
		return plan, fmt.Errorf("plan the copy: %w", err)
	}
	plan.ID = id
	return plan, nil
}

// releaseBacklog lets the journal be trimmed once the standby has it up to end.
func (c *copier) releaseBacklog(ctx context.Context, end stream.Position) error {
	p := c.primary
	err := p.heldMoved.Until(ctx, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return c.peer.held.Whole && c.peer.held.Position.Offset >= end.Offset
	})
	if err == nil {
		c.peer.backlog.Release()
	}
	return err
}

func (c *copier) emit(ctx context.Context, chunk copy.Chunk) error {
	if err := c.injectFault(ctx, 1); err != nil {
		return err
	}
	buf, ok := c.buffers.Get().(*[]byte)
	if !ok {
		buf = new([]byte)
	}
	*buf = appendChunk((*buf)[:0], chunk)
	err := c.link.Send(kindChunk, *buf, wire.Mode{Bulk: true, Limit: c.limiter})
	if cap(*buf) <= 4*copy.ChunkSize {
		c.buffers.Put(buf)
	}
	return err
}

func (c *copier) limit() {
	if perSecond := c.pace().CopyRate; perSecond > 0 {
		c.limiter.SetLimit(rate.Limit(perSecond))
	} else {
		c.limiter.SetLimit(rate.Inf)
	}
}

// injectFault comes before so many chunks are sent. Once a test fault has struck,
// it blocks until the session ends.
func (c *copier) injectFault(ctx context.Context, chunks int64) error {
	c.injecting.Lock()
	if fault := c.primary.opts.Fault; fault.strikes(true, c.chunks) {
		c.log.Warn("test fault struck", "kind", fault.Kind)
		c.stalled.Store(true)
		if fault.Kind == FaultCopySilence {
			c.link.Mute(wire.MuteAll)
		}
		if fault.Kind == FaultSessionSilence {
			c.link.Mute(wire.MuteMessages)
			c.control.Mute(wire.MuteMessages)
		}
	}
	c.chunks += chunks
	stalled := c.stalled.Load()
	c.injecting.Unlock()
	if !stalled {
		return nil
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
