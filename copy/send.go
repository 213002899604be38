package copy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Send reads what the cursor lacks from source, and returns the position at
// which the copy ends. It calls emit from up to Plan.Parallel goroutines, and
// emit must not keep the chunk's data.
func Send(ctx context.Context, source Source, cursor Cursor, basis []byte, emit func(Chunk) error,
	work *watchdog.Work,
) (stream.Position, error) {
	for !cursor.Done() {
		queue := nextStage(cursor)
		before := cursor
		cursor = cursor.Clone()
		group, ctx := errgroup.WithContext(ctx)
		for worker := range cursor.Plan.Parallel {
			group.Go(func() error {
				// One worker starts on the largest parts, which decide when the
				// copy ends, and another on the smallest, so that they wait for none.
				for {
					part, ok := queue.take(worker%2 == 1)
					if !ok {
						return nil
					}
					req := Request{Cursor: before, Part: part, Basis: basis}
					if err := sendPart(ctx, source, req, &cursor.Parts[part], emit, work); err != nil {
						return fmt.Errorf("copy %s: %w", before.Plan.Parts[part].Name, err)
					}
				}
			})
		}
		if err := group.Wait(); err != nil {
			return stream.Position{}, err
		}
	}
	end, err := source.End(ctx, cursor, work)
	if err != nil {
		return stream.Position{}, fmt.Errorf("end the copy: %w", err)
	}
	return end, nil
}

func sendPart(ctx context.Context, source Source, req Request, progress *Progress, emit func(Chunk) error,
	work *watchdog.Work,
) error {
	err := source.Read(ctx, req, func(data []byte, reached Progress) error {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case progress.Done:
			return errAfterLast
		case len(data) > MaxChunk || len(reached.Mark) > MaxMark:
			return fmt.Errorf("a chunk of %d bytes with a mark of %d is over the limits of %d and %d",
				len(data), len(reached.Mark), MaxChunk, MaxMark)
		}
		if reached.Done {
			*progress = Progress{Mark: slices.Clone(reached.Mark), Bytes: reached.Bytes, Done: true}
		}
		return emit(Chunk{Part: req.Part, Data: data, Reached: reached})
	}, work)
	if err == nil && !progress.Done {
		return errNoLast
	}
	return err
}

// partQueue holds the unfinished parts of one stage, smallest first.
type partQueue struct {
	mu    sync.Mutex
	parts []int
}

func nextStage(cursor Cursor) *partQueue {
	var left []int
	for i, p := range cursor.Parts {
		if !p.Done {
			left = append(left, i)
		}
	}
	parts := cursor.Plan.Parts
	slices.SortStableFunc(left, func(a, b int) int {
		return cmp.Or(cmp.Compare(parts[a].Stage, parts[b].Stage), cmp.Compare(parts[a].Size, parts[b].Size))
	})
	stage := parts[left[0]].Stage
	return &partQueue{parts: slices.DeleteFunc(left, func(i int) bool { return parts[i].Stage != stage })}
}

func (q *partQueue) take(largest bool) (part int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch n := len(q.parts); {
	case n == 0:
		return 0, false
	case largest:
		part, q.parts = q.parts[n-1], q.parts[:n-1]
	default:
		part, q.parts = q.parts[0], q.parts[1:]
	}
	return part, true
}
