package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/watchdog"
)

// Restore rebuilds, as a new file, the replica as it was when an undo file
// began. The replica is not changed, and its agent may be running, in another
// process.
func Restore(ctx context.Context, opts Options, undoFile, to string) error {
	opts, err := opts.withDefaults()
	if err != nil {
		return err
	}
	for _, suffix := range []string{"", live.WALSuffix, live.JournalSuffix} {
		if _, err := os.Lstat(to + suffix); err == nil {
			return fmt.Errorf("%s exists, and a restore overwrites nothing: choose another name", to+suffix)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if _, err := os.Stat(undoFile); err != nil {
		return fmt.Errorf("find the undo file: %w", err)
	}
	var work watchdog.Work
	return writeNewFile(to, func(file *os.File) error {
		// The undo files are read second, so they have every page that the clone has overwritten.
		size, err := cloneDatabase(ctx, newKeeper(opts), file, &work)
		if err != nil {
			return err
		}
		want, err := undo.Rewind(file, size, undoFile)
		if err != nil {
			return err
		}
		table, err := live.FileImage(file, size, want.Pages).Hash(ctx, &work)
		if err == nil && table.State() != want {
			return fmt.Errorf("%s does not lead back from %s: a later undo file is missing or damaged, "+
				"or the replica was written to by something other than the agent", undoFile, opts.Path)
		}
		return err
	})
}
