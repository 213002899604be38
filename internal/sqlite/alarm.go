package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/replagent/replagent/internal/sqlite/sys"
)

// unheardTime is how long a ring waits before the watch rests.
const unheardTime = 100 * time.Millisecond

// alarm wakes the capture loop when a file of the database is touched.
type alarm struct {
	paths []string
	// rings has no buffer, so that while the loop isn't listening the events
	// stay with the kernel, which merges them.
	rings chan struct{}
}

func newAlarm(paths ...string) *alarm { return &alarm{paths: paths, rings: make(chan struct{})} }

// run watches until ctx ends. Being watched slows each of the application's
// writes, so the watch rests while the loop does not listen.
func (a *alarm) run(ctx context.Context) error {
	for {
		// If a file is gone, the ring has the loop find that out.
		if err := a.watch(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		select {
		case a.rings <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
	}
}

// watch returns once a ring has gone unheard. It rings when the watch has
// begun, for whatever came before.
func (a *alarm) watch(ctx context.Context) error {
	events, err := sys.Watch(a.paths...)
	if err != nil {
		return err
	}
	defer events.Close()
	defer context.AfterFunc(ctx, func() { _ = events.SetReadDeadline(time.Unix(0, 1)) })()
	buffer := make([]byte, 4096)
	for {
		select {
		case a.rings <- struct{}{}:
		case <-time.After(unheardTime):
			return nil
		case <-ctx.Done():
			return nil
		}
		if _, err := events.Read(buffer); err != nil && ctx.Err() == nil {
			return fmt.Errorf("watch for commits: %w", err)
		}
	}
}

// wait returns after the pause or a ring, or with a request.
func (a *alarm) wait(ctx context.Context, p pause, requests <-chan request) request {
	if p.deaf {
		sys.Nap(p.length)
		select {
		case req := <-requests:
			return req
		default:
			return request{}
		}
	}
	timer := time.NewTimer(p.length)
	defer timer.Stop()
	select {
	case req := <-requests:
		return req
	case <-a.rings:
	case <-timer.C:
	case <-ctx.Done():
	}
	return request{}
}
