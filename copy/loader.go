package copy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/replagent/replagent/watchdog"
)

const (
	// queueBytes bounds the chunks that are received and not yet written, and
	// queueChunks their number.
	queueBytes  = 8 << 20
	queueChunks = 512
	// A part is committed after commitBytes or commitDelay, whichever is first.
	// They bound what a killed standby has to fetch again.
	commitBytes = 16 << 20
	commitDelay = 500 * time.Millisecond
)

// Loader writes the chunks of one session to a Target.
type Loader struct {
	target    Target
	work      *watchdog.Work
	committed func(part int, reached Progress)
	cursor    Cursor // as given; owned by Run

	room    *semaphore.Weighted
	queue   chan *queued
	buffers sync.Pool
	pending atomic.Int64
	steps   atomic.Uint64
}

// queued is a chunk in a buffer of the loader's own.
type queued struct {
	Chunk
	weight int64
}

// NewLoader returns a loader that goes on from cursor. It calls committed,
// concurrently, each time a part's progress has become durable.
func NewLoader(target Target, cursor Cursor, committed func(part int, reached Progress), work *watchdog.Work) *Loader {
	return &Loader{
		target: target, work: work, committed: committed, cursor: cursor.Clone(),
		room: semaphore.NewWeighted(queueBytes), queue: make(chan *queued, queueChunks),
	}
}

// Put queues a copy of a chunk. It blocks while the queue is full, which is
// the backpressure on the link.
func (l *Loader) Put(ctx context.Context, chunk Chunk) error {
	weight := min(max(int64(len(chunk.Data)+len(chunk.Reached.Mark)), queueBytes/queueChunks), queueBytes)
	// A chunk that has crossed the link is kept, if there is room, even when ctx has ended.
	if !l.room.TryAcquire(weight) && l.room.Acquire(ctx, weight) != nil {
		return context.Cause(ctx)
	}
	q, ok := l.buffers.Get().(*queued)
	if !ok {
		q = &queued{}
	}
	chunk.Data = append(q.Data[:0], chunk.Data...)
	chunk.Reached.Mark = slices.Clone(chunk.Reached.Mark)
	*q = queued{Chunk: chunk, weight: weight}
	l.pending.Add(1)
	l.queue <- q
	return nil
}

// Close says that no more chunks will be put.
func (l *Loader) Close() { close(l.queue) }

// Activity returns a count that rises as chunks are stored, and whether any
// is waiting for the target.
func (l *Loader) Activity() (steps uint64, busy bool) { return l.steps.Load(), l.pending.Load() > 0 }

// Run returns nil once every part is committed, or once the loader is closed
// and every chunk that it was given is committed.
func (l *Loader) Run(ctx context.Context) error {
	for !l.cursor.Done() {
		closed, err := l.runStage(ctx, nextStage(l.cursor).parts)
		if closed || err != nil {
			return err
		}
	}
	return nil
}

// runStage returns when the given parts are committed, or the queue is closed.
func (l *Loader) runStage(ctx context.Context, parts []int) (closed bool, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(l.cursor.Plan.Parallel)
	open := map[int]chan *queued{}
	defer func() {
		for _, chunks := range open {
			close(chunks)
		}
		if failure := group.Wait(); failure != nil {
			err = failure
		}
	}()

	stage := l.cursor.Plan.Parts[parts[0]].Stage
	for left := len(parts); left > 0; {
		var q *queued
		select {
		case q = <-l.queue:
		case <-ctx.Done():
			return false, context.Cause(ctx)
		}
		if q == nil {
			return true, nil
		}
		part, last := q.Part, q.Reached.Done
		chunks, ok := open[part]
		if !ok {
			if err := l.admit(part, stage, len(open)); err != nil {
				return false, err
			}
			chunks = make(chan *queued, queueChunks)
			open[part] = chunks
			name := l.cursor.Plan.Parts[part].Name
			group.Go(func() error {
				if err := l.loadPart(ctx, part, chunks); err != nil {
					return fmt.Errorf("store %s: %w", name, err)
				}
				return nil
			})
		}
		chunks <- q
		if last {
			close(chunks)
			delete(open, part)
			l.cursor.Parts[part].Done = true
			left--
		}
	}
	return false, nil
}

// admit checks that a part may begin now.
func (l *Loader) admit(part, stage, open int) error {
	switch plan := l.cursor.Plan; {
	case part < 0 || part >= len(plan.Parts):
		return fmt.Errorf("a chunk is for part %d of a plan with %d", part, len(plan.Parts))
	case l.cursor.Parts[part].Done:
		return errAfterLast
	case plan.Parts[part].Stage != stage || open >= plan.Parallel:
		return fmt.Errorf("a chunk of %s came before its turn", plan.Parts[part].Name)
	}
	return nil
}

func (l *Loader) loadPart(ctx context.Context, part int, chunks <-chan *queued) (err error) {
	writer, err := l.target.OpenPart(ctx, part, l.work)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()

	var (
		reached Progress
		size    int
		due     <-chan time.Time // set while something is uncommitted
	)
	commit := func() error {
		if due == nil {
			return nil
		}
		l.pending.Add(1)
		defer l.step()
		if err := writer.Commit(reached); err != nil {
			return err
		}
		l.committed(part, reached)
		size, due = 0, nil
		return nil
	}
	for err == nil {
		select {
		case q, ok := <-chunks:
			if !ok {
				return commit()
			}
			if err := writer.Write(q.Chunk); err != nil {
				return err
			}
			reached, size = q.Reached, size+len(q.Data)
			l.release(q)
			if due == nil {
				due = time.After(commitDelay)
			}
			if size >= commitBytes {
				err = commit()
			}
		case <-due:
			err = commit()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

func (l *Loader) step() {
	l.steps.Add(1)
	l.pending.Add(-1)
}

func (l *Loader) release(q *queued) {
	l.step()
	l.room.Release(q.weight)
	if cap(q.Data) <= 4*ChunkSize {
		l.buffers.Put(q)
	}
}
