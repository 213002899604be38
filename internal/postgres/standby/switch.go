package standby

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
)

// divergedPrefix begins state.stopped in a former primary that holds more, or
// less, than the journal does.
const divergedPrefix = "as the primary, "

// Leaving is what a primary needs to know of the replica that it was.
type Leaving struct {
	// Identities has, by table OID, each replica identity that an agent replaced.
	Identities map[uint32]string
}

// Leave checks that the database is a whole replica at a position, and ends its
// readers, whose locks could hold the promotion up. It returns nil if
// Retire has been through already.
func Leave(ctx context.Context, conn *pgx.Conn, at stream.Position, log *slog.Logger) (*Leaving, error) {
	s, err := readState(ctx, conn)
	if s == nil {
		return nil, err
	}
	if s.copying || s.position != at {
		return nil, fmt.Errorf("the replica is at %s and its journal at %s", s.position, at)
	}
	if _, err := endSessions(ctx, conn, log); err != nil {
		return nil, err
	}
	l := &Leaving{Identities: map[uint32]string{}}
	var (
		oid      uint32
		identity string
	)
	rows, _ := conn.Query(ctx, `SELECT c.oid, replaced_identity FROM `+tableTable+`
		JOIN pg_namespace n ON n.nspname = schema_name::name JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, table_name::name)
		WHERE replaced_identity <> ''`) // the rows carry the error
	_, err = pgx.ForEachRow(rows, []any{&oid, &identity}, func() error {
		l.Identities[oid] = identity
		return nil
	})
	return l, err
}

// Retire removes a replica's state, and leaves it a fenced primary's database.
func Retire(ctx context.Context, conn *pgx.Conn) error {
	if err := owner.Dismiss(ctx, conn); err != nil {
		return err
	}
	return server.Exec(ctx, conn, "BEGIN", "DROP TABLE "+stateTable+", "+tableTable+", "+copyTables, shutFunction, durably)
}

// Joining is what a standby needs to know of the primary that it was.
type Joining struct {
	Position stream.Position
	// Difference says why the database may not be the one at Position, or is empty.
	Difference string
	// Tables are those that were replicated, and Identities has, by OID, the
	// replica identities that the agent replaced.
	Tables     []*schema.Table
	Identities map[uint32]string
}

// Joined reports whether the database is a standby's.
func Joined(ctx context.Context, conn *pgx.Conn) (bool, error) {
	s, err := readState(ctx, conn)
	return s != nil, err
}

// Join makes a fenced primary's database a standby's, in one transaction.
func Join(ctx context.Context, conn *pgx.Conn, j Joining) error {
	searchPath, err := schema.SearchPath(ctx, conn)
	if err != nil {
		return err
	}
	if err := server.Exec(ctx, conn, "BEGIN", install); err != nil {
		return err
	}
	if j.Difference != "" {
		j.Difference = divergedPrefix + j.Difference
	}
	var schemas, names, identities []string
	for _, t := range j.Tables {
		schemas, names, identities = append(schemas, t.Schema), append(names, t.Table), append(identities, j.Identities[t.OID])
	}
	var batch pgx.Batch
	at := j.Position
	batch.Queue(`INSERT INTO `+stateTable+` (format, copying, cluster, epoch, journal_offset, hash, search_path, thorough, stopped)
		VALUES ($1, false, $2, $3, $4, $5, $6, false, $7)`,
		codec.Format, at.Cluster, int64(at.Epoch), int64(at.Offset), int64(at.Hash), searchPath, j.Difference)
	batch.Queue(listTablesSQL, schemas, names, identities)
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	return server.Exec(ctx, conn, durably)
}
