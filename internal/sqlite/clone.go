package sqlite

import (
	"context"
	"errors"
	"os"

	"github.com/replagent/replagent/internal/sqlite/gate"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/watchdog"
)

// cloneDamaged copies a file that SQLite can't read, most of whose pages may
// be right all the same.
func cloneDamaged(ctx context.Context, path string, want page.State, to *os.File, work *watchdog.Work) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	return live.FileImage(from, want.Size, min(want.Pages, want.Size.Count(info.Size()))).CopyTo(ctx, to, work)
}

// cloneDatabase copies the database into an empty file, and returns its page size.
func cloneDatabase(ctx context.Context, k *keeper, to *os.File, work *watchdog.Work) (size page.Size, err error) {
	err = withImage(ctx, k, work, func(image *live.Image) error {
		size = image.Size
		return image.CopyTo(ctx, to, work)
	})
	return size, err
}

// withImage lends the database as of one commit. It holds off checkpoints, and
// neither waits for a writer nor stops one.
func withImage(ctx context.Context, k *keeper, work *watchdog.Work, use func(*live.Image) error) (err error) {
	db, _, err := k.borrow(ctx, 0, work)
	if err != nil {
		return err
	}
	g := gate.New(db.SHM)
	defer func() { err = errors.Join(err, g.Release(), k.giveBack(err, nil)) }()
	if err := freeze(ctx, db, g, work); err != nil {
		return err
	}
	image, err := lockedImage(ctx, db, work)
	if err != nil {
		return err
	}
	return use(image)
}
