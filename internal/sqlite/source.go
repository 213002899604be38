package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Source is the engine on a primary.
type Source struct {
	opts   Options
	keeper *keeper
	// requests reaches the capture loop, and only while it follows the database.
	requests chan request
}

var _ replication.Source = (*Source)(nil)

// want is what a request needs beyond catching up.
type want int

const (
	wantNothing want = iota
	wantHashes
)

// request asks capture to catch up with the database.
type request struct {
	want want
	// reply has room for the answer, and is closed if capture fails first.
	reply chan caughtUp
}

// caughtUp is capture's answer to a request.
type caughtUp struct {
	point
	view *view
	// hashes is the caller's own table at the point, if it was wanted.
	hashes *page.Table
}

func openSource(ctx context.Context, k *keeper) (replication.Source, error) {
	s := &Source{opts: k.opts, keeper: k, requests: make(chan request)}
	facts, err := s.inspect(ctx)
	if err != nil {
		return nil, err
	}
	if err := live.CheckAccess(s.opts.Path, facts.Info); err != nil {
		return nil, err
	}
	if err := s.opts.makeDir(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Source) inspect(ctx context.Context) (live.Facts, error) {
	facts, err := s.keeper.inspect(ctx)
	return facts, explainMissing(s.opts.Path, err)
}

func explainMissing(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the database %s does not exist, and a primary never creates one: "+
			"check the path, or let the application create it first", path)
	}
	return err
}

// Close does nothing, since only Capture borrows the database.
func (s *Source) Close() error { return nil }

// Capture implements replication.Source.
func (s *Source) Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	// The file may change before capture has started, as well as after.
	started = sync.OnceFunc(started)
	for overwritten := false; ; {
		if err := s.awaitStill(ctx, overwritten, work); err != nil {
			return err
		}
		err := s.captureFile(ctx, journal, started, work)
		overwritten = errors.Is(err, live.ErrOverwritten)
		if ctx.Err() != nil || !disturbed(err) {
			return err
		}
		s.opts.Logger.Warn("the database file changed: following it as it is now", "cause", err)
	}
}

// captureFile follows the file that now has the database's name.
func (s *Source) captureFile(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	db, left, err := s.keeper.borrow(ctx, 0, work)
	if err != nil {
		return err
	}
	if left != nil && left.at.Position != journal.Head().Position {
		left = nil
	}
	ledger, err := openLedger(ctx, s.opts, journal, left, work)
	if err != nil {
		return errors.Join(err, s.keeper.giveBack(err, nil))
	}
	f := newFollower(db, ledger, s.opts, work)

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return ledger.runSaver(groupCtx) })
	group.Go(func() error { return f.alarm.run(groupCtx) })
	group.Go(func() error { return f.run(groupCtx, left, s.requests, started) })
	err = group.Wait()
	// Writes may be stopped for a switchover, which should not wait for the hashes to be saved.
	return errors.Join(err, f.close(ctx, err, s.keeper), ledger.close(!s.keeper.fenced.Load()))
}

// Flush implements replication.Source.
func (s *Source) Flush(ctx context.Context) error {
	_, err := s.catchUp(ctx, wantNothing)
	return err
}

// catchUp returns once the journal has every commit made before the call.
func (s *Source) catchUp(ctx context.Context, w want) (caughtUp, error) {
	for {
		req := request{want: w, reply: make(chan caughtUp, 1)}
		select {
		case s.requests <- req:
		case <-ctx.Done():
			return caughtUp{}, context.Cause(ctx)
		}
		select {
		case answer, ok := <-req.reply:
			if ok {
				return answer, nil
			}
		case <-ctx.Done():
			return caughtUp{}, context.Cause(ctx)
		}
	}
}
