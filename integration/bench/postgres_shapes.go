package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/postgres"
	"github.com/replagent/replagent/internal/pgtest"
)

// postgresShape is a data set and a load on it. In its SQL, {rows} stands for the number of rows.
type postgresShape struct {
	name, about string
	// rows is the usual number of rows, of about rowBytes each.
	rows, rowBytes int64
	// fill is a psql script. Without one, the tables are the sample application's.
	fill string
	// turn is the PL/pgSQL of the load's ith transaction, and turns how many of
	// them make a backlog at the usual number of rows.
	turn  string
	turns int64
	// writers is how many connections share the turns, if more than one.
	writers int
}

func withRows(sql string, rows int64) string {
	return strings.ReplaceAll(sql, "{rows}", fmt.Sprint(rows))
}

func (s postgresShape) create(t harness.T, db pgtest.Database, rows int64) {
	if s.fill == "" {
		postgres.FillOrders(t, db, rows*s.rowBytes)
		return
	}
	db.Script(t, "SET synchronous_commit = off;"+withRows(s.fill, rows))
}

func (s postgresShape) title(rows int64) string {
	return fmt.Sprintf("%s rows, %s", humanize.Comma(rows), s.about)
}

func ordersShape(rows int64) postgresShape {
	return postgresShape{name: "orders", about: "one table with 4 indexes", rows: rows, rowBytes: postgres.BytesPerOrder}
}

// pgbenchShape has the tables of pgbench --initialize and the statements of its
// default script. A loop in the server makes a backlog several times sooner.
func pgbenchShape(rows int64) postgresShape {
	return postgresShape{name: "pgbench", about: "pgbench's tables and script", rows: rows, rowBytes: 150, turns: rows / 5, writers: 2,
		fill: `
		CREATE TABLE pgbench_branches(bid int PRIMARY KEY, bbalance int, filler char(88));
		CREATE TABLE pgbench_tellers(tid int PRIMARY KEY, bid int, tbalance int, filler char(84));
		CREATE TABLE pgbench_accounts(aid int NOT NULL, bid int, abalance int, filler char(84));
		CREATE TABLE pgbench_history(tid int, bid int, aid int, delta int, mtime timestamp, filler char(22));
		INSERT INTO pgbench_branches SELECT g, 0 FROM generate_series(1, ({rows} + 99999) / 100000) g;
		INSERT INTO pgbench_tellers SELECT g, (g + 9) / 10, 0 FROM generate_series(1, ({rows} + 99999) / 100000 * 10) g;
		INSERT INTO pgbench_accounts SELECT g, (g + 99999) / 100000, 0, '' FROM generate_series(1, {rows}) g;
		ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);`,
		turn: `DECLARE
			scale int := ({rows} + 99999) / 100000; a int := 1 + floor(random() * {rows}); t int := 1 + floor(random() * scale * 10);
			b int := 1 + floor(random() * scale); d int := floor(random() * 10001) - 5000;
		BEGIN
			UPDATE pgbench_accounts SET abalance = abalance + d WHERE aid = a;
			UPDATE pgbench_tellers SET tbalance = tbalance + d WHERE tid = t;
			UPDATE pgbench_branches SET bbalance = bbalance + d WHERE bid = b;
			INSERT INTO pgbench_history VALUES (t, b, a, d, now());
		END;`}
}

// bulkShapes change every row in one statement. Each has a backlog of its own,
// so that no change can cancel another.
func bulkShapes() []postgresShape {
	const (
		create = "CREATE TABLE t(id bigint PRIMARY KEY, customer int, placed timestamptz, note text);"
		insert = "INSERT INTO t SELECT g, hashint4(g) & 262143, to_timestamp(1700000000 + g * 7), md5(g::text) FROM generate_series(1, {rows}) g;"
	)
	shape := func(name, fill, turn string) postgresShape {
		return postgresShape{name: name, about: "one bulk " + strings.ToUpper(name), rows: 1e6, rowBytes: 110, fill: fill, turn: turn}
	}
	return []postgresShape{
		shape("insert", create, insert),
		shape("update", create+insert, "UPDATE t SET customer = customer + 1;"),
		shape("delete", create+insert, "DELETE FROM t;"),
	}
}

// postgresShapes are measured both in a first copy and in a backlog.
func postgresShapes() []postgresShape {
	const scattered = "(1 + i * 2654435761 % {rows})"
	var columns, values []string
	for n := range 33 {
		columns = append(columns, fmt.Sprintf("n%[1]d int, at%[1]d timestamptz, s%[1]d text", n))
		values = append(values, fmt.Sprintf("hashint8(i + %[1]d) & 65535, to_timestamp(1700000000 + i * %[1]d), to_hex(hashint8(i * %[1]d))", n))
	}
	wideRow := strings.Join(values, ", ")
	return []postgresShape{
		{name: "tables", about: "in tables of 100", rows: 100_000, rowBytes: 250, turns: 50_000,
			fill: `SELECT format('CREATE TABLE t%1$s(id int PRIMARY KEY, v text);
				INSERT INTO t%1$s SELECT g, md5(g::text) FROM generate_series(1, 100) g', n) FROM generate_series(0, ({rows} - 1) / 100) n \gexec`,
			turn: `EXECUTE format('UPDATE t%s SET v = md5($1::text) WHERE id = $2', (` + scattered + ` - 1) / 100) USING i, 1 + ` + scattered + ` % 100;`},
		{name: "uuid", about: "with random uuid keys", rows: 500_000, rowBytes: 130, turns: 100_000,
			fill: `CREATE TABLE t AS SELECT md5(i::text)::uuid AS id, i AS n, md5((-i)::text) AS v FROM generate_series(1::bigint, {rows}) i;
				ALTER TABLE t ADD PRIMARY KEY (id);`,
			turn: `INSERT INTO t VALUES (gen_random_uuid(), i, 'new'); UPDATE t SET n = -i WHERE id = md5(` + scattered + `::text)::uuid;`},
		{name: "composite", about: "with keys of two text columns", rows: 500_000, rowBytes: 150, turns: 100_000,
			fill: `CREATE TABLE t AS SELECT 'tenant ' || i % 100 AS tenant, md5(i::text) AS name, i AS n FROM generate_series(1::bigint, {rows}) i;
				ALTER TABLE t ADD PRIMARY KEY (tenant, name);`,
			turn: `INSERT INTO t VALUES ('tenant ' || i % 100, md5((-i)::text), i);
				UPDATE t SET n = -i WHERE tenant = 'tenant ' || ` + scattered + ` % 100 AND name = md5(` + scattered + `::text);`},
		{name: "wide", about: "of 100 columns", rows: 100_000, rowBytes: 850, turns: 30_000,
			fill: `CREATE TABLE t(id bigint PRIMARY KEY, ` + strings.Join(columns, ", ") + `);
				INSERT INTO t SELECT i, ` + wideRow + ` FROM generate_series(1::bigint, {rows}) i;`,
			turn: `INSERT INTO t VALUES (-i, ` + wideRow + `); UPDATE t SET n7 = i WHERE id = ` + scattered + `;`},
		{name: "values", about: "with values of 1 MB", rows: 200, rowBytes: 1e6, turns: 200,
			fill: `CREATE TABLE t(id bigint PRIMARY KEY, n bigint, body bytea);
				WITH noise AS MATERIALIZED (SELECT string_agg(sha256(int4send(g)), '') AS bytes FROM generate_series(1, 62500) g)
				INSERT INTO t SELECT i, 0, substr(bytes, 1 + i * 104729 % 1000000, 1000000) FROM noise, generate_series(1, {rows}) i;`,
			turn: `INSERT INTO t SELECT -i, 0, body FROM t WHERE id = ` + scattered + `; UPDATE t SET n = i WHERE id = ` + scattered + `;`},
		{name: "keyless", about: "with no key and one index", rows: 500_000, rowBytes: 110, turns: 50_000,
			fill: `CREATE TABLE t AS SELECT i AS device, 0::bigint AS n, md5(i::text) AS v FROM generate_series(1::bigint, {rows}) i;
				CREATE INDEX ON t (device); ALTER TABLE t REPLICA IDENTITY FULL;`,
			turn: `INSERT INTO t VALUES (-i, i, 'new'); UPDATE t SET n = i WHERE device = ` + scattered + `; DELETE FROM t WHERE device = i;`},
		{name: "hot", about: "of which one takes every write", rows: 1000, rowBytes: 70, turns: 200_000,
			fill: `CREATE TABLE t(id int PRIMARY KEY, n bigint); INSERT INTO t SELECT i, 0 FROM generate_series(1, {rows}) i;`,
			turn: `UPDATE t SET n = i WHERE id = 1;`},
		{name: "unique", about: "with 4 unique indexes", rows: 500_000, rowBytes: 250, turns: 50_000,
			fill: `CREATE TABLE t AS SELECT i AS id, md5(i::text) || '@example.com' AS email, 'user ' || i AS login, md5((-i)::text)::uuid AS token
					FROM generate_series(1::bigint, {rows}) i;
				ALTER TABLE t ADD PRIMARY KEY (id), ADD UNIQUE (email), ADD UNIQUE (login), ADD UNIQUE (token);`,
			turn: `DELETE FROM t WHERE id = i; INSERT INTO t VALUES (-i, i || '@example.org', 'user ' || i, gen_random_uuid());
				UPDATE t SET token = gen_random_uuid() WHERE id = ` + scattered + `;`},
	}
}
