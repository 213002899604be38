package demo

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"
)

const (
	// leastSize gives a copy of even an empty database a middle to stall in.
	leastSize     = 8 << 20
	fillerRow     = 1000
	writeInterval = 5 * time.Millisecond
	// headerSize is the start of page 1, whose counters are each file's own.
	headerSize = 100
)

// application uses the primary's database, and knows nothing of the agent.
type application struct {
	db      *sql.DB
	commits int
}

func open(path, mode string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: "mode=" + mode + "&_pragma=busy_timeout(30000)"}
	db, err := sql.Open("sqlite", address.String())
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

// openApplication adds the demo's table to a database, which it may create,
// and returns the database's size.
func openApplication(ctx context.Context, path string) (*application, int64, error) {
	db, err := open(path, "rwc")
	if err != nil {
		return nil, 0, err
	}
	const sizeSQL = `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`
	var size int64
	_, err = db.ExecContext(ctx, fmt.Sprintf(`
		PRAGMA journal_mode = WAL;
		DROP TABLE IF EXISTS replagent_demo;
		CREATE TABLE replagent_demo (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, body TEXT NOT NULL);
		WITH RECURSIVE filler(size) AS (%[1]s UNION ALL SELECT size + %[2]d FROM filler WHERE size < %[3]d)
		INSERT INTO replagent_demo (live, body) SELECT 0, hex(randomblob(%[2]d / 2)) FROM filler`,
		sizeSQL, fillerRow, leastSize))
	if err == nil {
		err = db.QueryRowContext(ctx, sizeSQL).Scan(&size)
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("prepare the database: %w", err), db.Close())
	}
	return &application{db: db}, size, nil
}

// write commits steadily until stop is closed.
func (a *application) write(ctx context.Context, stop <-chan struct{}) error {
	for {
		if err := a.commit(ctx); err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(writeInterval):
		}
	}
}

func (a *application) commit(ctx context.Context) error {
	if _, err := a.db.ExecContext(ctx, `INSERT INTO replagent_demo (live, body) VALUES (1, hex(randomblob(50)))`); err != nil {
		return fmt.Errorf("write to the primary: %w", err)
	}
	a.commits++
	return nil
}

// compare returns how many pages the databases have, if they are equal. Pages
// can be read whatever collations, functions and modules the schema needs.
func (a *application) compare(ctx context.Context, replicaPath string) (pages int, err error) {
	replica, err := open(replicaPath, "ro")
	if err != nil {
		return 0, err
	}
	defer replica.Close()
	var arrived int
	if err := replica.QueryRowContext(ctx, `SELECT count(*) FROM replagent_demo WHERE live`).Scan(&arrived); err != nil {
		return 0, err
	}
	if arrived != a.commits {
		return 0, fmt.Errorf("the standby has %d of %d commits", arrived, a.commits)
	}

	const pagesSQL = `SELECT data FROM sqlite_dbpage ORDER BY pgno`
	want, err := a.db.QueryContext(ctx, pagesSQL)
	if err != nil {
		return 0, err
	}
	defer want.Close()
	got, err := replica.QueryContext(ctx, pagesSQL)
	if err != nil {
		return 0, err
	}
	defer got.Close()
	for skip := headerSize; ; skip = 0 {
		wantMore, gotMore := want.Next(), got.Next()
		if err := errors.Join(want.Err(), got.Err()); err != nil || !wantMore && !gotMore {
			return pages, err
		}
		if pages++; wantMore != gotMore {
			return 0, fmt.Errorf("only one of them has page %d", pages)
		}
		var wantPage, gotPage sql.RawBytes
		if err := errors.Join(want.Scan(&wantPage), got.Scan(&gotPage)); err != nil {
			return 0, err
		}
		if !bytes.Equal(wantPage[skip:], gotPage[skip:]) {
			return 0, fmt.Errorf("page %d differs", pages)
		}
	}
}
