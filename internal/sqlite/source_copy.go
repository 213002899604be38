package sqlite

import (
	"context"
	"encoding/binary"
	"os"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// skipBytes is the most that one empty chunk passes over.
const skipBytes = 64 << 20

// Plan implements copy.Source. It holds nothing: a copy reads the live file.
func (s *Source) Plan(ctx context.Context, id string, _ *watchdog.Work) (copy.Plan, error) {
	now, err := s.catchUp(ctx, wantNothing)
	if err != nil {
		return copy.Plan{}, err
	}
	info, err := os.Stat(s.opts.Path)
	if err != nil {
		return copy.Plan{}, err
	}
	return newPlan(id, now.Position, now.State, info.Mode())
}

// End implements copy.Source.
func (s *Source) End(ctx context.Context, _ copy.Cursor, _ *watchdog.Work) (stream.Position, error) {
	now, err := s.catchUp(ctx, wantNothing)
	return now.Position, err
}

// Read implements copy.Source. A chunk is a page number and the pages from
// there on, or empty where it passes over pages that the standby has.
func (s *Source) Read(ctx context.Context, req copy.Request, send func([]byte, copy.Progress) error, work *watchdog.Work) error {
	l, err := parseLayout(req.Cursor.Plan)
	if err != nil {
		return err
	}
	basis, err := page.ParseBasis(req.Basis)
	if err != nil {
		return err
	}
	next, err := l.next(req.Part, req.Cursor.Parts[req.Part])
	if err != nil {
		return err
	}
	r := pageReader{source: s, size: l.Start.Size, work: work}
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	_, last := l.bounds(req.Part)
	buffer := make([]byte, page.NumberSize+copy.ChunkSize)
	for next <= last {
		var chunk []byte
		count := r.view.held(basis, next, min(last-next+1, r.size.Count(skipBytes)))
		if count == 0 {
			limit := min(last-next+1, r.size.Count(copy.ChunkSize))
			for count = 1; count < limit && r.view.held(basis, next+count, 1) == 0; {
				count++
			}
			chunk = buffer[:page.NumberSize+r.size.Bytes(count)]
			binary.BigEndian.PutUint32(chunk, uint32(next))
			if err := r.read(ctx, next, chunk[page.NumberSize:]); err != nil {
				return err
			}
		}
		next += count
		work.Advance(uint64(count))
		if err := send(chunk, l.progress(req.Part, next)); err != nil {
			return err
		}
	}
	return nil
}
