package live

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/wake"
	"github.com/replagent/replagent/watchdog"
)

// busyRetry is the pause between attempts at a lock that another process holds.
const busyRetry = 5 * time.Millisecond

// Conn is one SQLite connection. Its statements are short, and none waits for
// a lock, so they take no context.
type Conn struct {
	pool       *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// fileURI names a file to SQLite, whatever characters its path has.
func fileURI(path, query string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query}).String()
}

// connect opens an existing file, and never creates one.
func connect(path string, shared uintptr) (*Conn, error) {
	if err := registerVFS(); err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", fileURI(path, fmt.Sprintf("mode=rw&vfs=%s&%s=%d", vfsName, sharedParameter, shared)))
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	c := &Conn{pool: pool, conn: conn, statements: map[string]*sql.Stmt{}}
	// The agent never runs the schema, so it need not understand it: this makes
	// SQLite pass over what it cannot parse.
	if err := c.Exec("PRAGMA writable_schema=ON"); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// Exec runs a statement, which is prepared once for the life of the connection.
func (c *Conn) Exec(query string, args ...any) error {
	statement, err := c.prepare(query)
	if err == nil {
		_, err = statement.ExecContext(context.Background(), args...)
	}
	return classify(err)
}

// Value runs a statement that yields one value.
func Value[T any](c *Conn, query string, args ...any) (value T, err error) {
	statement, err := c.prepare(query)
	if err == nil {
		err = statement.QueryRowContext(context.Background(), args...).Scan(&value)
	}
	return value, classify(err)
}

// RestoreFrom overwrites the database with the file at path, in one transaction.
func (c *Conn) RestoreFrom(path string, work *watchdog.Work) error {
	const stepPages = 1024
	return c.conn.Raw(func(driver any) error {
		restorer, ok := driver.(interface {
			NewRestore(uri string) (*sqlite.Backup, error)
		})
		if !ok {
			return errors.New("the SQLite driver has no backup interface")
		}
		backup, err := restorer.NewRestore(fileURI(path, "immutable=1"))
		if err != nil {
			return err
		}
		for more := true; more && err == nil; work.Advance(stepPages) {
			more, err = backup.Step(stepPages)
		}
		return errors.Join(err, backup.Finish())
	})
}

func (c *Conn) prepare(query string) (*sql.Stmt, error) {
	if statement, ok := c.statements[query]; ok {
		return statement, nil
	}
	statement, err := c.conn.PrepareContext(context.Background(), query)
	if err == nil {
		c.statements[query] = statement
	}
	return statement, err
}

func (c *Conn) close() error {
	var errs []error
	for _, statement := range c.statements {
		errs = append(errs, statement.Close())
	}
	return errors.Join(append(errs, c.conn.Close(), c.pool.Close())...)
}

// WhileBusy repeats attempt while another process's lock fails it, and names
// that wait to the operator.
func WhileBusy(ctx context.Context, work *watchdog.Work, waitingOn string, attempt func() error) error {
	err := attempt()
	if !isBusy(err) {
		return err
	}
	defer work.Wait(waitingOn)()
	for ; isBusy(err); err = attempt() {
		if err := wake.After(ctx, busyRetry); err != nil {
			return err
		}
	}
	return err
}

// ErrBusy makes [WhileBusy] try again, as SQLITE_BUSY does.
var ErrBusy = errors.New("the database is locked")

func isBusy(err error) bool {
	return errors.Is(err, ErrBusy) || primaryCode(err) == sqlite3.SQLITE_BUSY
}

func classify(err error) error {
	if code := primaryCode(err); code == sqlite3.SQLITE_NOTADB || code == sqlite3.SQLITE_CORRUPT {
		return fmt.Errorf("%w, or a damaged one: %w", page.ErrNotDatabase, err)
	}
	return err
}

func primaryCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return sqlite3.SQLITE_OK
}
