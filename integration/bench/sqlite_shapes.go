package main

import (
	"fmt"
	"strings"

	"github.com/replagent/replagent/integration/sqlitedb"
)

// sqliteShape is a data set and a load on it.
type sqliteShape struct {
	name, about string
	size        int64
	// pageSize is 0 for SQLite's default.
	pageSize int
	// fill adds tables of about size bytes. Without it, the sample application's have that size.
	fill func(size int64) string
	// load is a script for the sqlite3 program, which can be run again.
	load func(size int64) string
}

func (s sqliteShape) create(db *sqlitedb.DB, size int64) {
	if s.pageSize != 0 {
		db.Shell(fmt.Sprintf("PRAGMA page_size = %d; VACUUM;", s.pageSize))
	}
	if s.fill == nil {
		db.Fill(size)
		return
	}
	db.Fill(0)
	db.Shell("BEGIN;" + s.fill(size) + "COMMIT;")
}

// numbered repeats a statement, with each number below count in place of its %d.
func numbered(count int64, statement string) string {
	var script strings.Builder
	for n := range count {
		fmt.Fprintf(&script, statement+"\n", n)
	}
	return script.String()
}

func sqliteOrders() sqliteShape {
	return sqliteShape{name: "orders", about: "orders with one index", size: 500e6}
}

// sqliteShapes are measured both in a first copy and under their load.
func sqliteShapes() []sqliteShape {
	const size, bytesPerTable = 100e6, 16_000
	bulk := func(int64) string {
		return `UPDATE orders SET cents = cents + 1;
			INSERT INTO orders SELECT NULL, customer, reference, placed, status, cents, note, details FROM orders WHERE id % 4 = 0;
			DELETE FROM orders WHERE id % 5 = 0;`
	}
	scattered := func(size int64) string {
		return numbered(size/5000, "UPDATE orders SET cents = cents + 1 WHERE id = 1 + %d * 2654435761 %% (SELECT max(id) FROM orders);")
	}
	return []sqliteShape{
		{name: "bulk", about: "orders, and a bulk UPDATE, INSERT and DELETE", size: size, load: bulk},
		{name: "scattered", about: "orders, and commits of one row each", size: size, load: scattered},
		{name: "pages-512", about: "orders in pages of 512 bytes, changed in bulk", size: size / 4, pageSize: 512, load: bulk},
		{name: "pages-65536", about: "orders in pages of 64 KiB, and commits of one row each", size: size, pageSize: 65536,
			load: func(size int64) string { return scattered(size / 4) }},
		{name: "tables", about: "small tables, each altered and written to", size: 1000 * bytesPerTable,
			fill: func(size int64) string {
				return numbered(size/bytesPerTable, `CREATE TABLE t%[1]d (id INTEGER PRIMARY KEY, v TEXT UNIQUE);
					INSERT INTO t%[1]d SELECT value, hex(randomblob(16)) FROM generate_series(1, 80);`)
			},
			load: func(size int64) string {
				return numbered(size/bytesPerTable, `DROP INDEX IF EXISTS i%[1]d; CREATE INDEX i%[1]d ON t%[1]d (v, id);
					UPDATE t%[1]d SET v = hex(randomblob(16));`)
			}},
		{name: "values", about: "random values of 1 MB, each replaced", size: size,
			fill: func(size int64) string {
				return "CREATE TABLE t (id INTEGER PRIMARY KEY, v BLOB);" + numbered(size/1e6, "INSERT INTO t VALUES (%d, randomblob(1e6));")
			},
			load: func(size int64) string { return numbered(size/1e6, "UPDATE t SET v = randomblob(1e6) WHERE id = %d;") }},
		{name: "hot", about: "one row that takes every commit", size: smallDatabase,
			load: func(size int64) string { return numbered(size/20, "UPDATE orders SET cents = %d WHERE id = 1;") }},
	}
}
