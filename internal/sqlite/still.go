package sqlite

import (
	"context"
	"io/fs"
	"os"
	"time"

	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

const (
	// stillTime is how long a file that is being copied into must go unwritten
	// to count as complete.
	stillTime = 250 * time.Millisecond
	// An application may checkpoint for ever, so writes that don't change the
	// file's length are waited for only so many times.
	stillRounds = 20
)

// awaitStill returns once there is a database that is safe to open.
// While a file is copied into place it is first empty and then cut short, and
// switching the empty one to WAL mode would write into the copy.
func (s *Source) awaitStill(ctx context.Context, overwritten bool, work *watchdog.Work) error {
	path := s.opts.Path
	facts, err := s.inspect(ctx)
	if !overwritten && (err != nil || facts.Info.Size() >= max(1, facts.Header.Size.Bytes(facts.Header.Pages))) {
		return err
	}
	defer work.Wait(path + " to be written in full")()
	var before fs.FileInfo
	for round := 0; ; round++ {
		now, err := os.Stat(path)
		if err != nil || before != nil && now.Size() == before.Size() && (now.ModTime().Equal(before.ModTime()) || round >= stillRounds) {
			_, err := s.inspect(ctx)
			return err
		}
		before = now
		if err := wake.After(ctx, stillTime); err != nil {
			return err
		}
	}
}
