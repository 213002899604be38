package postgres

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/pgtest"
)

// BytesPerOrder is about what a row of orders takes in its table.
const BytesPerOrder = 190

// fillOrders makes rows that compress about as application data does: numbers,
// times, random identifiers and prose from a small vocabulary.
const fillOrders = `
SET maintenance_work_mem = '256MB';
CREATE TABLE orders (
	id bigint NOT NULL, customer int NOT NULL, placed timestamptz NOT NULL, reference uuid NOT NULL,
	status text NOT NULL, amount numeric(12, 2) NOT NULL, note text NOT NULL);
CREATE TABLE writes (n int PRIMARY KEY, body text NOT NULL);
CREATE TABLE newest (n int NOT NULL, orders bigint NOT NULL);
INSERT INTO newest VALUES (0, %[1]d);
WITH prose AS MATERIALIZED (
	SELECT convert_to(string_agg(('{please,leave,the,parcel,at,door,call,before,delivery,gift,wrap,fragile,second,floor,
		invoice,to,company,address,customer,asked,for,refund,replacement,blue,large,small,urgent,weekend,after,noon,
		neighbour,thanks}'::text[])[1 + (hashint4(w) & 31)], ' '), 'UTF8') AS words FROM generate_series(1, 12000) w)
INSERT INTO orders
SELECT g, hashint4(g) & 262143, to_timestamp(1700000000 + g * 7), md5(g::text)::uuid,
	('{open,paid,shipped,shipped}'::text[])[1 + (hashint4(-g) & 3)], (hashint4(g + 1) & 65535) * 0.01,
	encode(substr(words, 1 + (hashint4(g + 2) & 65535), 72 + (g & 63)), 'escape')
FROM prose, generate_series(1, %[1]d) g;
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX orders_by_customer ON orders (customer);
CREATE INDEX orders_by_time ON orders (placed);
CREATE INDEX orders_by_reference ON orders (reference);
ANALYZE orders;`

// writeOrders changes orders far apart, so that a running copy has some
// behind its cursor and some ahead, and moves keys to both ends of the table.
// It does nothing the second time, so it can follow a commit of unknown fate.
const writeOrders = `DO $$
DECLARE turn constant bigint := %d; size bigint;
BEGIN
	UPDATE newest SET n = turn WHERE n = turn - 1 RETURNING orders INTO size;
	IF NOT FOUND THEN RETURN; END IF;
	INSERT INTO writes VALUES (turn, md5(turn::text));
	INSERT INTO orders VALUES (size + 2 * turn, turn, now(), gen_random_uuid(), 'open', 1, 'new');
	UPDATE orders SET customer = turn, amount = amount + 1 WHERE id = 1 + turn * 2654435761 %% size;
	UPDATE orders SET id = CASE turn %% 2 WHEN 0 THEN -turn ELSE size + 2 * turn + 1 END WHERE id = 1 + turn * 104729 %% size;
	DELETE FROM orders WHERE id = 1 + turn * 40503 %% size;
END $$`

// Orders is a database with the sample application's tables. It implements
// scenario.Database.
type Orders struct {
	pgtest.Database
	t harness.T

	mu   sync.Mutex
	conn *pgconn.PgConn
}

// NewOrders makes an empty database on a server, with options of CREATE DATABASE.
func NewOrders(t harness.T, server *pgtest.Server, options ...string) *Orders {
	t.Helper()
	db := &Orders{Database: server.CreateDatabase(t, options...), t: t}
	t.Cleanup(func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.conn != nil {
			_ = db.conn.Close(context.Background())
		}
	})
	return db
}

// Address returns the database's URL.
func (db *Orders) Address() string { return db.URL() }

// Fill is FillOrders.
func (db *Orders) Fill(size int64) { FillOrders(db.t, db.Database, size) }

// FillOrders creates the tables, with about size bytes of orders under four indexes.
func FillOrders(t harness.T, db pgtest.Database, size int64) {
	t.Helper()
	db.Exec(t, fmt.Sprintf(fillOrders, max(1, size/BytesPerOrder)))
}

// Write commits the nth transaction of the load. It may be called again after an error.
func (db *Orders) Write(ctx context.Context, n int) error {
	_, err := db.run(ctx, fmt.Sprintf(writeOrders, n))
	return err
}

// Bulk adds about size bytes in one transaction. Its rows are cut from a
// megabyte of noise, which is more than the agent compresses at a time.
func (db *Orders) Bulk(size int64) {
	db.t.Helper()
	db.Exec(db.t, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS bulk (body bytea NOT NULL);
		WITH noise AS MATERIALIZED (SELECT string_agg(sha512(int4send(g)), '') AS bytes FROM generate_series(0, 16400) g)
		INSERT INTO bulk SELECT substr(bytes, 1 + g %% 1024 * 1024, 1000) FROM noise, generate_series(1, %d) g`, size/1000))
}

// Written returns the number of the newest Write that a reader sees, and an
// error if it sees only part of one or misses an earlier one.
func (db *Orders) Written(ctx context.Context) (int, error) {
	results, err := db.run(ctx, "SELECT coalesce((SELECT n FROM newest), -1), (SELECT count(*) FROM writes)")
	if err != nil {
		return 0, err
	}
	newest, rows := string(results[0].Rows[0][0]), string(results[0].Rows[0][1])
	if newest != rows {
		return 0, fmt.Errorf("%w: %s as the newest, and the rows of %s", scenario.ErrTorn, newest, rows)
	}
	return strconv.Atoi(newest)
}

// Fingerprint covers the application's schema and all of its rows.
func (db *Orders) Fingerprint() string {
	db.t.Helper()
	return fmt.Sprintln(db.Digests(db.t)) + ApplicationSchema(db.t, db.Database)
}

// Block locks the tables against the agent until release is called.
func (db *Orders) Block() (release func()) {
	db.t.Helper()
	session := db.Connect(db.t)
	session.Run(db.t, "BEGIN READ WRITE; LOCK newest IN EXCLUSIVE MODE")
	return func() { require.NoError(db.t, session.Close(context.Background())) }
}

// run keeps one connection, and opens another after the server has dropped it.
func (db *Orders) run(ctx context.Context, sql string) ([]*pgconn.Result, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.conn == nil || db.conn.IsClosed() {
		conn, err := pgconn.Connect(ctx, db.URL())
		if err != nil {
			return nil, err
		}
		db.conn = conn
	}
	return db.conn.Exec(ctx, sql).ReadAll()
}

// ApplicationSchema returns the schema dump, less what the agent keeps in a
// database until it is detached.
func ApplicationSchema(t harness.T, db pgtest.Database, options ...string) string {
	t.Helper()
	agents := regexp.MustCompile(`(?m)^((CREATE|ALTER) (EVENT )?TRIGGER replagent_[^;]*|.* REPLICA IDENTITY (FULL|NOTHING));\n`)
	return agents.ReplaceAllString(db.SchemaDump(t, append(options, "--exclude-schema=replagent", "--no-publications")...), "")
}
