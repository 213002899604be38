package standby

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/apply"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// migration replays schema changes among an applier's rows.
type migration struct {
	applier  *apply.Applier
	replayer ddl.Replayer
	// tables is tableTable by OID, so that it outlasts renames. It is nil until a transaction has a command.
	tables map[uint32]string
}

const tablesByOID = `SELECT coalesce(to_regclass(format('%I.%I', schema_name, table_name))::oid, 0), replaced_identity FROM `

// resyncDue begins the reason for stopping of a replica that needs no operator to go on.
const resyncDue = "resync: "

// add takes any record.
func (m *migration) add(ctx context.Context, record *change.Record) error {
	switch record.Kind {
	case change.Command, change.Refresh:
		return m.replay(ctx, record.Body)
	case change.Lost:
		return fmt.Errorf("%w: %s", ddl.ErrResync, record.Body)
	}
	err := m.applier.Add(ctx, record)
	// The primary said nothing of it, so it did not know.
	if _, drifted := errors.AsType[*schema.DriftError](err); drifted && record.Kind != change.Drift {
		return fmt.Errorf("%w: %w", ddl.ErrResync, err)
	}
	return err
}

func (m *migration) replay(ctx context.Context, body []byte) error {
	command, err := ddl.Parse(body)
	if err != nil {
		return err
	}
	if err := m.applier.Clear(ctx, command.Emptied()); err != nil {
		return err
	}
	return m.applier.Alter(ctx, func(conn *pgx.Conn) error {
		if m.tables == nil {
			m.tables = map[uint32]string{}
			if err := m.note(ctx, conn, tablesByOID+tableTable); err != nil {
				return err
			}
		}
		if err := m.replayer.Replay(ctx, conn, command); err != nil {
			return err
		}
		var schemas, names, identities []string
		for name, identity := range command.Tables() {
			schemas, names, identities = append(schemas, name.Schema), append(names, name.Table), append(identities, identity)
		}
		return m.note(ctx, conn, tablesByOID+`unnest($1::text[], $2::text[], $3::text[]) t (schema_name, table_name, replaced_identity)`, schemas, names, identities)
	})
}

func (m *migration) note(ctx context.Context, conn *pgx.Conn, query string, args ...any) error {
	type row struct {
		OID      uint32
		Identity string
	}
	rows, err := server.Rows[row](ctx, conn, query, args...)
	for _, r := range rows {
		m.tables[r.OID] = r.Identity
	}
	return err
}

func (m *migration) begun() bool { return m.tables != nil }

// end brings the agent's own objects in line, before the transaction commits.
func (m *migration) end(ctx context.Context) error {
	if !m.begun() {
		return nil
	}
	oids, identities := slices.Sorted(maps.Keys(m.tables)), []string{}
	for _, oid := range oids {
		identities = append(identities, m.tables[oid])
	}
	m.tables = nil
	return m.applier.Alter(ctx, func(conn *pgx.Conn) error {
		var batch pgx.Batch
		batch.Queue(`DELETE FROM ` + tableTable)
		batch.Queue(`INSERT INTO `+tableTable+` SELECT n.nspname, c.relname, t.identity FROM unnest($1::oid[], $2::text[]) t (oid, identity)
			JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace`, oids, identities)
		if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
		return server.ExecEach(ctx, conn, guardQuery)
	})
}
