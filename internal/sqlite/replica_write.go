package sqlite

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/watchdog"
)

func (r *replica) readPage(n page.Number) ([]byte, error) {
	return live.Value[[]byte](r.db.Conn, "SELECT data FROM sqlite_dbpage WHERE pgno = ?", int64(n))
}

// preserve saves a page for undo, if it is wanted, before it changes.
func (r *replica) preserve(n page.Number) error {
	if !r.undo.Wants(r.db.Size, n) {
		return nil
	}
	data, err := r.readPage(n)
	if err != nil {
		return err
	}
	return r.undo.Save(n, data)
}

// put writes a page. The caller keeps the table.
func (r *replica) put(n page.Number, data []byte) error {
	if err := r.preserve(n); err != nil {
		return err
	}
	if n == 1 {
		// SQLite keeps reading page 1 while it writes the others.
		r.first = bytes.Clone(data)
		return nil
	}
	if r.unchecked += int64(len(data)); r.unchecked >= roomBytes {
		r.unchecked = 0
		if err := disk.Room(filepath.Dir(r.db.File.Name()), roomBytes); err != nil {
			return err
		}
	}
	return r.db.Conn.Exec("INSERT INTO sqlite_dbpage(pgno, data) VALUES (?, ?)", int64(n), data)
}

// commit shows the transaction to readers, at the table's length.
func (r *replica) commit(ctx context.Context, work *watchdog.Work) error {
	for n := r.table.Pages(); n < r.before; n++ {
		if err := r.preserve(n + 1); err != nil {
			return err
		}
		work.Advance(1)
	}
	if r.first != nil || r.schema {
		if err := r.putFirst(); err != nil {
			return err
		}
	}
	if err := r.undo.Flush(); err != nil {
		return err
	}
	if err := r.db.Conn.Exec("COMMIT"); err != nil {
		return err
	}
	r.writing = false
	if r.schema {
		if err := r.reconnect(); err != nil {
			return err
		}
	}
	return r.checkFile(ctx)
}

// putFirst writes page 1 and truncates. No statement may follow but COMMIT.
func (r *replica) putFirst() error {
	current, err := r.readPage(1)
	if err != nil {
		return err
	}
	if r.first == nil {
		r.first = current
	}
	old, oldErr := page.ParseHeader(current)
	next, nextErr := page.ParseHeader(r.first)
	if err := errors.Join(oldErr, nextErr); err != nil {
		return err
	}
	if old.FullVacuum && (!next.FullVacuum || next.FreePages > 0) {
		// The connection goes by the old header. At commit it would vacuum, or
		// take a last page where a pointer map would be for damage.
		if err := r.db.Conn.Exec("PRAGMA auto_vacuum=INCREMENTAL"); err != nil {
			return err
		}
	}
	// The cookie is the replica's own and only rises: a reader that met an
	// equal one over another schema would go on with the columns it knew.
	cookie := old.Cookie
	if r.schema {
		cookie = max(cookie+1, next.Cookie)
	}
	page.SetCookie(r.first, cookie)
	if pages := r.table.Pages(); pages < r.before {
		return r.db.Conn.Exec("INSERT INTO sqlite_dbpage(pgno, data) VALUES (1, ?), (?, NULL)", r.first, int64(pages)+1)
	}
	return r.db.Conn.Exec("INSERT INTO sqlite_dbpage(pgno, data) VALUES (?, ?)", 1, r.first)
}

// reconnect follows a change of the schema. The old connection would parse the
// new one through what it remembers of the pages that it overwrote.
func (r *replica) reconnect() error {
	return r.db.Reconnect(func(old, fresh *live.Conn) error {
		version, freshErr := dataVersion(fresh)
		latest, oldErr := dataVersion(old)
		if latest != r.version {
			version-- // someone wrote in between, so the next check must rehash
		}
		r.version = version
		return errors.Join(freshErr, oldErr, configure(fresh))
	})
}
