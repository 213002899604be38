package sqlite

import (
	"context"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication/verify"
	"github.com/replagent/replagent/watchdog"
)

// auditBytes of the file are read at once.
const auditBytes = 256 << 10

var _ verify.Freezer = (*Source)(nil)

// Freeze implements verify.Freezer. It holds no lock, and capture goes on.
func (s *Source) Freeze(ctx context.Context, _ *watchdog.Work) (verify.View, error) {
	now, err := s.catchUp(ctx, wantHashes)
	if err != nil {
		return nil, err
	}
	return &comparison{at: now.point, hash: func(ctx context.Context, work *watchdog.Work) (*page.Table, error) {
		return now.hashes, s.audit(ctx, now, work)
	}}, nil
}

// audit reads every page, and fails unless what is stored has the hash in at.hashes. A page
// that a commit has replaced since is taken on trust. To report a damaged one as a mere
// difference would invite a repair, which would spoil the standby's good copy of it.
func (s *Source) audit(ctx context.Context, at caughtUp, work *watchdog.Work) error {
	table, size := at.hashes, at.State.Size
	r := pageReader{source: s, size: size, view: at.view, work: work}
	buffer := make([]byte, auditBytes)
	damaged := damage{}
	for n, block := page.Number(1), buffer[:0]; n <= table.Pages(); n, block = n+1, block[size:] {
		if len(block) == 0 {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			block = buffer
			if err := r.readFile(n, block); err != nil {
				return err
			}
		}
		found, err := r.find(ctx, n, table.Get(n), block[:size])
		if err != nil {
			return err
		}
		if found == differs {
			damaged[n] = blemish{Committed: table.Get(n), Found: table.Hash(n, block[:size])}
		}
		work.Advance(1)
	}
	return s.noteDamage(damaged)
}
