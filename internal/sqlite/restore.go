package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/undo"
	"github.com/replagent/replagent/watchdog"
)

// Restore rebuilds, as a new file, the replica as it was when an undo file
// began. The replica is not changed, and its agent may be running, in another
// process. With unproved, a result that fails its checksum is kept, and the
// pages in doubt are logged.
func Restore(ctx context.Context, opts Options, undoFile, to string, unproved bool) error {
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
		if err != nil || table.State() == want {
			return err
		}
		doubt := pagesInDoubt(undoFile, table)
		if unproved {
			opts.Logger.Warn("the restored database is not proved: run PRAGMA integrity_check on it", "in_doubt", doubt)
			return nil
		}
		return fmt.Errorf("%s does not lead back from %s: a later undo file is missing or damaged, "+
			"or the replica was written to by something other than the agent; in doubt: %s; "+
			"try again once the standby has resynced, or give --unproved to keep the result as it is", undoFile, opts.Path, doubt)
	})
}

// pagesInDoubt names the pages that are not as they were when an undo file began.
func pagesInDoubt(undoFile string, got *page.Table) string {
	const mostNamed = 100
	want, err := undo.Hashes(undoFile)
	if err != nil {
		return fmt.Sprintf("any page (%v)", err)
	}
	var named []page.Number
	count := 0
	for i := range want.Pages() {
		if n := i + 1; got.Get(n) != want.Get(n) {
			if count++; count <= mostNamed {
				named = append(named, n)
			}
		}
	}
	if count > mostNamed {
		return fmt.Sprintf("%d of %d pages, beginning with %v", count, want.Pages(), named)
	}
	return fmt.Sprintf("%d of %d pages, %v", count, want.Pages(), named)
}
