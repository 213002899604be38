package sqlitedb

import (
	"context"
	"fmt"

	"github.com/replagent/replagent/integration/scenario"
)

// bytesPerOrder is what a row of orders takes, with its share of the index.
const bytesPerOrder = 410

// fillOrders makes rows that compress about as application data does: numbers,
// times, random identifiers, prose from a small vocabulary, and JSON.
const fillOrders = `
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -200000;
CREATE TABLE orders (
	id INTEGER PRIMARY KEY, customer INTEGER NOT NULL, reference TEXT NOT NULL, placed TEXT NOT NULL,
	status TEXT NOT NULL, cents INTEGER NOT NULL, note TEXT NOT NULL, details TEXT NOT NULL);
CREATE TABLE writes (n INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE newest (n INTEGER NOT NULL);
INSERT INTO newest VALUES (0);

CREATE TEMP TABLE words AS SELECT key AS id, value AS word FROM json_each('["please","leave","the","parcel","at","door",
	"call","before","delivery","gift","wrap","fragile","second","floor","invoice","to","company","address","customer",
	"asked","for","refund","replacement","blue","large","small","urgent","weekend","after","noon","neighbour","thanks"]');
CREATE TEMP TABLE prose AS SELECT CAST(group_concat(word, ' ') AS BLOB) AS text
	FROM (SELECT random() & 31 AS id FROM generate_series(1, 12000) LIMIT -1 OFFSET 0) CROSS JOIN words USING (id);
CREATE TEMP TABLE notes (id INTEGER PRIMARY KEY, text TEXT);
INSERT INTO notes SELECT value, CAST(substr((SELECT text FROM prose), 1 + (random() & 65535), 120 + (random() & 127)) AS TEXT)
	FROM generate_series(0, 4095);
INSERT INTO orders SELECT value, random() & 262143, lower(hex(randomblob(16))),
	datetime(1700000000 + value * 7, 'unixepoch'),
	CASE random() & 3 WHEN 0 THEN 'open' WHEN 1 THEN 'paid' ELSE 'shipped' END, random() & 65535,
	(SELECT text FROM notes WHERE id = (value * 2654435761 >> 11) & 4095),
	printf('{"sku":"SKU-%%d","quantity":%%d,"warehouse":"W%%d","tracking":"%%s","currency":"EUR","express":false}',
		random() & 65535, 1 + (random() & 7), random() & 15, hex(randomblob(10)))
	FROM generate_series(1, %d);
CREATE INDEX orders_by_customer ON orders (customer);
PRAGMA journal_mode = WAL;
`

// Fill creates the file, in WAL mode, with about size bytes of orders.
func (db *DB) Fill(size int64) {
	db.t.Helper()
	db.Shell(fmt.Sprintf(fillOrders, size/bytesPerOrder+1))
}

// Write commits the nth transaction of the load. It changes orders far apart,
// so that a running copy has some behind its cursor and some ahead.
func (db *DB) Write(ctx context.Context, n int) error {
	const scattered = "1 + ?1 * %d %% (SELECT max(id) FROM orders)"
	tx, err := db.shared.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, statement := range []string{
		"INSERT INTO writes VALUES (?1, randomblob(100))",
		fmt.Sprintf("UPDATE orders SET customer = ?1, cents = cents + 1 WHERE id = "+scattered, 2654435761),
		fmt.Sprintf("DELETE FROM orders WHERE id > 1 AND id = "+scattered, 40503),
		"UPDATE newest SET n = ?1",
	} {
		if _, err := tx.ExecContext(ctx, statement, n); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return tx.Commit()
}

// Bulk adds about size bytes of random rows, in one transaction.
func (db *DB) Bulk(size int64) {
	db.t.Helper()
	db.Shell(fmt.Sprintf(`BEGIN; CREATE TABLE IF NOT EXISTS bulk (body BLOB NOT NULL);
		INSERT INTO bulk SELECT randomblob(1000) FROM generate_series(1, %d); COMMIT;`, size/1000))
}

// Written returns the number of the newest Write that a reader sees, and an
// error if it sees only part of one or misses an earlier one.
func (db *DB) Written(ctx context.Context) (int, error) {
	var newest, rows int
	err := db.shared.QueryRowContext(ctx, "SELECT n, (SELECT count(*) FROM writes) FROM newest").Scan(&newest, &rows)
	if err == nil && rows != newest {
		err = fmt.Errorf("%w: %d as the newest, and the rows of %d", scenario.ErrTorn, newest, rows)
	}
	return newest, err
}
