package sqlite

import (
	"context"
	"os"
	"time"

	"github.com/replagent/replagent/watchdog"
)

// stillTime is how long a file that is being copied into must go unwritten to
// count as complete.
const stillTime = 250 * time.Millisecond

// awaitStill returns once there is a database at path that is safe to open.
// While a file is copied into place it is first empty and then cut short, and
// switching the empty one to WAL mode would write into the copy.
func awaitStill(ctx context.Context, path string, disturbed bool, work *watchdog.Work) error {
	facts, err := inspectPrimary(path)
	for {
		whole := err == nil && facts.Info.Size() >= max(1, facts.Header.Size.Bytes(facts.Header.Pages))
		if whole || !disturbed && (err != nil || time.Since(facts.Info.ModTime()) > stillTime) {
			return err
		}
		done := work.Wait(path + " to be written in full")
		select {
		case <-ctx.Done():
		case <-time.After(stillTime):
		}
		done()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		before := facts.Info
		facts, err = inspectPrimary(path)
		// An application may checkpoint for ever, so only growth is waited for.
		if err != nil || before != nil && os.SameFile(before, facts.Info) && before.Size() == facts.Info.Size() {
			return err
		}
	}
}
