package standby

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
)

// The agent's tables, beside restore.StepTable.
const (
	stateTable  = server.Name + ".state"
	planTable   = server.Name + ".plan"
	partTable   = server.Name + ".part"
	schemaTable = server.Name + ".schema_chunk"
	tableTable  = server.Name + ".copied_table"
	copyTables  = planTable + ", " + partTable + ", " + schemaTable + ", " + restore.StepTable + ", " + resyncTables
)

// Default privileges of the agent's role must not open the schema to others.
const installSchema = `
	CREATE SCHEMA IF NOT EXISTS ` + server.Name + `;
	COMMENT ON SCHEMA ` + server.Name + ` IS 'The state of replication. Remove it with: replagent detach';
	DO $$ DECLARE grantee text; BEGIN
	  FOR grantee IN SELECT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
	    FROM pg_namespace n, aclexplode(n.nspacl) a WHERE n.nspname = '` + server.Name + `' AND a.grantee <> n.nspowner LOOP
	    EXECUTE 'REVOKE ALL ON SCHEMA ` + server.Name + ` FROM ' || grantee;
	  END LOOP;
	END $$`

const install = installSchema + `;
	CREATE TABLE ` + stateTable + ` (format int PRIMARY KEY, copying bool NOT NULL, cluster text NOT NULL, epoch int8 NOT NULL,
	  journal_offset int8 NOT NULL, hash int8 NOT NULL, search_path text NOT NULL, thorough bool NOT NULL, stopped text NOT NULL);
	CREATE TABLE ` + planTable + ` (id text PRIMARY KEY, plan bytea NOT NULL, sum int8 NOT NULL);
	CREATE TABLE ` + partTable + ` (part int PRIMARY KEY, mark bytea, bytes int8 NOT NULL, done bool NOT NULL, sum int8 NOT NULL);
	CREATE TABLE ` + schemaTable + ` (start int8 PRIMARY KEY, data bytea NOT NULL);
	CREATE TABLE ` + restore.StepTable + ` (id text PRIMARY KEY);
	CREATE TABLE ` + tableTable + ` (schema_name text, table_name text, replaced_identity text NOT NULL, PRIMARY KEY (schema_name, table_name));
	` + installResync + refuseFunction + ";" + owner.Install

// listTablesSQL fills tableTable from arrays of schemas, names and replaced identities.
const listTablesSQL = `INSERT INTO ` + tableTable + ` SELECT * FROM unnest($1::text[], $2::text[], $3::text[])`

// durably ends a transaction that must outlast a crash. Others need not wait for the disk.
const durably = "SET LOCAL synchronous_commit = local; COMMIT"

// state is the one row of stateTable.
type state struct {
	// copying is set until a copy is finished. Meanwhile position is how far its replay has come.
	copying    bool
	position   stream.Position
	searchPath string
	// thorough is set if all that the database held before the copy was set aside.
	thorough bool
	// stopped is why the changes after position could not be applied, if they could not.
	stopped string
	// resync is set while a copy that keeps tables is under way.
	resync *resync
}

// ErrForeignSchema means that the user has a schema with the agent's name.
var ErrForeignSchema = errors.New("the schema " + server.Name + " was not made by the agent: rename or drop it")

// readState returns nil if the database is not a standby's.
func readState(ctx context.Context, conn *pgx.Conn) (*state, error) {
	// Whoever owns the schema can have the agent run anything.
	found, err := server.Rows[struct{ Trusted, Standby, Primary bool }](ctx, conn, `
		SELECT r.rolsuper OR r.rolname = current_user OR r.oid = (SELECT datdba FROM pg_database WHERE datname = current_database()),
		  EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'state'),
		  EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = 'refuse') OR `+ddl.Installed+`
		FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner WHERE n.nspname = $1`, server.Name)
	switch {
	case err != nil || len(found) == 0:
		return nil, err
	case !found[0].Trusted || (!found[0].Standby && !found[0].Primary):
		return nil, ErrForeignSchema
	case !found[0].Standby:
		return nil, nil
	}
	var format int
	if err := conn.QueryRow(ctx, `SELECT coalesce(max(format), 0) FROM `+stateTable).Scan(&format); err != nil {
		return nil, fmt.Errorf("read %s: %w", stateTable, err)
	}
	if err := codec.CheckFormat("the table "+stateTable, format); err != nil {
		return nil, err
	}
	var (
		s                   state
		epoch, offset, hash int64
	)
	if err := conn.QueryRow(ctx, `SELECT copying, cluster, epoch, journal_offset, hash, search_path, thorough, stopped FROM `+stateTable).
		Scan(&s.copying, &s.position.Cluster, &epoch, &offset, &hash, &s.searchPath, &s.thorough, &s.stopped); err != nil {
		return nil, fmt.Errorf("read %s: %w", stateTable, err)
	}
	s.position.Epoch, s.position.Offset, s.position.Hash = stream.Epoch(epoch), stream.Offset(offset), uint64(hash)
	if s.copying {
		s.resync, err = readResync(ctx, conn)
	}
	return &s, err
}

// moveSQL records a position, provided that the table still has the one before.
const moveSQL = `UPDATE ` + stateTable + ` SET epoch = p[1], journal_offset = p[2], hash = p[3], stopped = ''
	FROM (SELECT $1::text[]::int8[]) given (p) WHERE (journal_offset, hash) = (p[4], p[5])`

func moveValues(from, to stream.Position) []string {
	var values []string
	for _, n := range []uint64{uint64(to.Epoch), uint64(to.Offset), to.Hash, uint64(from.Offset), from.Hash} {
		values = append(values, strconv.FormatInt(int64(n), 10))
	}
	return values
}
