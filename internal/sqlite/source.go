package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// Source is the engine on a primary.
type Source struct {
	opts Options
	// requests reaches the capture loop, and only while it follows the database.
	requests chan request
	// doubted is set when a comparison has found the hashes wrong, until the next copy.
	doubted atomic.Bool
}

var _ replication.Source = (*Source)(nil)

// want is what a request needs beyond catching up.
type want int

const (
	wantNothing want = iota
	// wantRehash follows finding a page that no commit explains.
	wantRehash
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

// OpenSource checks the database. Capture is what opens it.
func OpenSource(_ context.Context, opts Options) (*Source, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	facts, err := inspectPrimary(opts.Path)
	if err != nil {
		return nil, err
	}
	if err := live.CheckAccess(opts.Path, facts.Info); err != nil {
		return nil, err
	}
	if err := opts.makeDir(); err != nil {
		return nil, err
	}
	return &Source{opts: opts, requests: make(chan request)}, nil
}

func inspectPrimary(path string) (live.Facts, error) {
	facts, err := live.Inspect(path)
	if errors.Is(err, fs.ErrNotExist) {
		return facts, fmt.Errorf("the database %s does not exist, and a primary never creates one: "+
			"check the path, or let the application create it first", path)
	}
	return facts, err
}

// Close does nothing, since the database is open only during Capture.
func (s *Source) Close() error { return nil }

// Capture implements replication.Source.
func (s *Source) Capture(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	for overwritten := false; ; {
		if err := awaitStill(ctx, s.opts.Path, overwritten, work); err != nil {
			return err
		}
		err := s.captureFile(ctx, journal, started, work)
		overwritten = errors.Is(err, live.ErrOverwritten)
		if ctx.Err() != nil || !overwritten && !errors.Is(err, live.ErrReplaced) {
			return err
		}
		s.opts.Logger.Warn("the database file changed: following it as it is now", "cause", err)
		started = func() {}
	}
}

// captureFile follows the file that now has the database's name.
func (s *Source) captureFile(ctx context.Context, journal stream.Writer, started func(), work *watchdog.Work) error {
	ledger, err := openLedger(ctx, s.opts, journal, work)
	if err != nil {
		return err
	}
	db, err := live.Open(ctx, s.opts.live(), work)
	if err != nil {
		return err
	}
	f := newFollower(db, ledger, s.opts.Logger, work)

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return ledger.runSaver(groupCtx) })
	group.Go(func() error { return f.alarm.run(groupCtx) })
	group.Go(func() error { return f.run(groupCtx, s.requests, started) })
	err = group.Wait()
	return errors.Join(err, f.close(ctx, err), ledger.close())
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
