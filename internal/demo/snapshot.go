package demo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"

	"github.com/replagent/replagent/internal/disk"
)

// stepPages is how much is copied between looks at the context.
const stepPages = 4096

// snapshot copies one committed state of a database that may be in use.
func snapshot(ctx context.Context, from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a SQLite file")
	}
	if err := disk.Room(filepath.Dir(to), 2*info.Size()); err != nil {
		return fmt.Errorf("%w, or set TMPDIR to a larger disk", err)
	}

	// A reader that may not write leaves behind the WAL files that it creates,
	// and one that may would checkpoint a WAL that was already there.
	mode := "rw"
	if _, err := os.Stat(from + "-wal"); err == nil {
		mode = "ro"
	}
	db, err := open(from, mode)
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Without a transaction of its own, a backup starts again at each write by another.
	if _, err := conn.ExecContext(ctx, `BEGIN; SELECT count(*) FROM sqlite_schema`); err != nil {
		return err
	}
	return conn.Raw(func(driverConn any) error {
		backup, err := driverConn.(interface {
			NewBackup(uri string) (*sqlite.Backup, error)
		}).NewBackup((&url.URL{Scheme: "file", Path: to}).String())
		if err != nil {
			return err
		}
		for more := true; more && err == nil; {
			if err = ctx.Err(); err == nil {
				more, err = backup.Step(stepPages)
			}
		}
		return errors.Join(err, backup.Finish())
	})
}
