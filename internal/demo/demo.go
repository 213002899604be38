package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
)

// stallLimit replaces the two minutes of timeouts.copy_stall.
const stallLimit = time.Second

// Options describes a demo.
type Options struct {
	// Program is the replagent executable.
	Program string
	// File is a SQLite database to work on a copy of. If empty, one is made up.
	File string
	Out  io.Writer
}

// story is one run of the demo.
type story struct {
	Options
	dir   string
	began time.Time
}

// Run tells the story, and returns nil only if the replica came out equal. It
// leaves no file or process behind.
func Run(ctx context.Context, opts Options) (err error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(temp, "replagent-demo-")
	if err != nil {
		return fmt.Errorf("make a temporary directory (set TMPDIR to choose where): %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err = (story{opts, dir, time.Now()}).tell(ctx); err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func (s story) say(format string, args ...any) {
	fmt.Fprintf(s.Out, "%5.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s story) tell(ctx context.Context) error {
	original, replica := filepath.Join(s.dir, "primary.db"), filepath.Join(s.dir, "standby.db")
	if s.File != "" {
		s.say("Taking a consistent copy of %s.", s.File)
		if err := snapshot(ctx, s.File, original); err != nil {
			return fmt.Errorf("copy %s: %w", s.File, err)
		}
	}
	app, size, err := openApplication(ctx, original)
	if err != nil {
		return err
	}
	defer app.db.Close()
	s.say("Prepared a database of %s in %s.", terminal.Bytes(size), s.dir)

	// An agent that exits ends the story, and so does the story the agents.
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		standby, err := s.startPair(ctx, group, original, replica, size)
		if err == nil {
			err = s.recoverUnderWrites(ctx, app, standby)
		}
		if err == nil {
			err = s.verify(ctx, app, standby, replica)
		}
		if err == nil {
			finish()
		}
		return err
	})
	return group.Wait()
}

func (s story) startPair(ctx context.Context, group *errgroup.Group, original, replica string, size int64) (*process, error) {
	fault := fmt.Sprintf("REPLAGENT_TEST_FAULT=%s:%d", replication.FaultCopyStall, size/copy.ChunkSize/2)
	primary := newProcess(s.Program, "primary", original, []string{"--listen", "127.0.0.1:0"}, fault)
	group.Go(func() error { return primary.run(ctx) })
	listening, err := primary.await(ctx, "listening")
	if err != nil {
		return nil, err
	}
	s.say("Started a primary on %s, rigged to freeze halfway through a copy while its pings go on.", listening.Address)

	standby := newProcess(s.Program, "standby", replica, []string{
		"--follow", "wss://" + listening.Address, "--token-file", filepath.Join(primary.dataDir, "token"),
		"--timeouts-copy-stall", stallLimit.String(),
	})
	group.Go(func() error { return standby.run(ctx) })
	s.say("Started a standby, with timeouts.copy_stall cut from %gs to %s.", replication.DefaultTuning().CopyStall.Seconds(), stallLimit)
	return standby, nil
}

// recoverUnderWrites follows the copy to its end while the application commits.
func (s story) recoverUnderWrites(ctx context.Context, app *application, standby *process) error {
	group, ctx := errgroup.WithContext(ctx)
	copied := make(chan struct{})
	group.Go(func() error { return app.write(ctx, copied) })
	group.Go(func() error {
		defer close(copied)
		return s.followCopy(ctx, standby)
	})
	return group.Wait()
}

func (s story) followCopy(ctx context.Context, standby *process) error {
	if _, err := standby.await(ctx, "copy started"); err != nil {
		return err
	}
	s.say("The copy started over TLS, and the application keeps writing.")

	// On a busy machine the short limit may also fire before the fault does.
	var stalled, resumed bool
	for {
		e, err := standby.await(ctx, "reconnecting", "copy started", "copy resumed", "copy finished")
		switch {
		case err != nil:
			return err
		case e.Message == "reconnecting" && e.Cause == replication.CauseCopyStall:
			stalled = true
			s.say("The copy stalled. The watchdog saw no copy frame in time, and forced a reconnect.")
		case e.Message == "reconnecting":
			s.say("The standby reconnected (%s).", e.Cause)
		case e.Message == "copy started":
			return errors.New("the copy started again where it should have resumed")
		case e.Message == "copy resumed":
			resumed = resumed || stalled && e.DoneBytes > 0
			s.say("The copy resumed from its cursor at %s, not from the beginning.", terminal.Bytes(e.DoneBytes))
		case !resumed:
			return errors.New("the copy finished without having resumed from a stall")
		default:
			s.say("The copy finished, and the standby now streams each commit.")
			return nil
		}
	}
}

func (s story) verify(ctx context.Context, app *application, standby *process, replica string) error {
	client := admin.Client{Dir: standby.dataDir}
	if err := client.Wait(ctx, 0, false); err != nil {
		return err
	}
	committed := time.Now()
	if err := app.commit(ctx); err != nil {
		return err
	}
	if err := client.Wait(ctx, 0, false); err != nil {
		return err
	}
	s.say("One more commit was readable on the standby after %s.", time.Since(committed).Round(100*time.Microsecond))

	pages, err := app.compare(ctx, replica)
	if err != nil {
		return fmt.Errorf("compare the databases: %w", err)
	}
	s.say("Verified by reading both files through SQLite: all %d pages are equal, and all %d live commits arrived.", pages, app.commits)
	return nil
}
