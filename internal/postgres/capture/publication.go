package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// impatient keeps the application from queueing for long behind a lock that the agent wants.
const impatient = `SET LOCAL lock_timeout = '100ms'`

// publicationID returns the transaction that last set the publication's options,
// or 0 if it is absent or leaves anything out.
func publicationID(ctx context.Context, conn *pgx.Conn) (id uint32, err error) {
	err = conn.QueryRow(ctx, `
		SELECT coalesce((SELECT xmin::text::oid FROM pg_publication p WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
		  AND NOT pubviaroot AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'), 0)`, server.Name).Scan(&id)
	return id, err
}

func createPublication(ctx context.Context, conn *pgx.Conn, version int, opts Options, inherited map[uint32]string) (uint32, error) {
	l, err := readLedger(ctx, conn)
	if err != nil {
		return 0, err
	}
	options := "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	if version >= 18 {
		// Without this, a full identity that has a generated column makes UPDATE fail.
		options += ", publish_generated_columns = stored"
	}
	statement := "ALTER PUBLICATION " + server.Name + " SET (" + options + ")"
	if l == nil {
		l = &ledger{Format: codec.Format, Identities: map[uint32]string{}}
		statement = "CREATE PUBLICATION " + server.Name + " WITH (" + options + ")"
	}
	l.Cluster = opts.Cluster
	maps.Copy(l.Identities, inherited)
	if err := server.Exec(ctx, conn, statement, l.statement()); err != nil {
		return 0, fmt.Errorf("create the publication: %w", err)
	}
	return publicationID(ctx, conn)
}

// Unfit says why publishing a table would break the application's updates, or returns "".
func Unfit(t *schema.Table) string {
	if t.Virtual && (!t.Identified || t.Identity == schema.FullIdentity) {
		return fmt.Sprintf("%s has a virtual generated column and no key as its replica identity", t.Name)
	}
	return ""
}

func readTables(ctx context.Context, conn *pgx.Conn) (tables []*schema.Table, err error) {
	err = server.RepeatableRead(ctx, conn, func() error {
		tables, err = schema.ReadTables(ctx, conn)
		return err
	})
	return tables, err
}

// publish makes the publication list the chosen tables, each with a replica
// identity. It does all that it can, and returns the first thing that it could not.
// If a slot is reading, a table joins only while nobody is writing to it, since
// a transaction's earlier changes would be in neither the stream nor a copy.
func publish(ctx context.Context, conn *pgx.Conn, opts Options, reading bool) error {
	tables, err := readTables(ctx, conn)
	if err != nil {
		return err
	}
	var failure error
	wanted := slices.DeleteFunc(opts.Filter.Replicated(tables), func(t *schema.Table) bool {
		why := Unfit(t)
		if why != "" && failure == nil {
			failure = errors.New(why + ": give it a primary key, or list it in tables.exclude")
		}
		return why != ""
	})
	return errors.Join(publishOnly(ctx, conn, opts, tables, wanted, reading), failure)
}

func publishOnly(ctx context.Context, conn *pgx.Conn, opts Options, tables, wanted []*schema.Table, reading bool) (failure error) {
	l, err := readLedger(ctx, conn)
	if err != nil || l == nil {
		return err
	}
	whole, err := schema.Published(ctx, conn, tables)
	if err != nil {
		return err
	}
	listed, err := server.Column[uint32](ctx, conn,
		`SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1`, server.Name)
	if err != nil {
		return err
	}
	for i, t := range tables {
		m := member{Table: t, listed: slices.Contains(listed, t.OID), whole: whole[i] != 0, wanted: slices.Contains(wanted, t)}
		if err := m.settle(ctx, conn, l, opts, reading); err != nil {
			if server.Code(err) == server.LockNotAvailable {
				err = lockHolder(ctx, conn, t.OID, err)
			}
			if failure == nil {
				failure = fmt.Errorf("publish %s: %w", t.Name, err)
			}
		}
	}
	return failure
}

// member is a table and its place in the publication.
type member struct {
	*schema.Table
	listed, whole, wanted bool
}

// settle changes the table's identity and membership in one transaction, so
// that it is never published without an identity.
func (m member) settle(ctx context.Context, conn *pgx.Conn, l *ledger, opts Options, reading bool) error {
	var statements []string
	alter := "ALTER PUBLICATION " + server.Name
	if m.listed && !(m.wanted && m.whole) { //nolint:staticcheck // reads better than its negation
		statements = append(statements, alter+" DROP TABLE ONLY "+m.SQL())
	}
	before, replaced := l.Identities[m.OID]
	switch {
	case m.wanted && !m.Identified:
		l.Identities[m.OID] = m.Identity
		statements = append(statements, m.SetIdentity(schema.FullIdentity), l.statement())
	case !m.wanted && replaced:
		delete(l.Identities, m.OID)
		statements = append(statements, m.RestoreIdentity(before), l.statement())
	}
	if m.wanted && !m.whole {
		if reading {
			statements = append(statements, "LOCK TABLE ONLY "+m.SQL()+" IN SHARE MODE")
		}
		statements = append(statements, alter+" ADD TABLE ONLY "+m.SQL())
	}
	if len(statements) == 0 {
		return nil
	}
	// Statements sent together are one transaction. Whatever relies on it flushes the WAL first.
	err := server.Exec(ctx, conn, append([]string{impatient, "SET LOCAL synchronous_commit = off"}, statements...)...)
	switch {
	case err == nil && m.wanted && !m.Identified:
		opts.Logger.Info("set REPLICA IDENTITY FULL on a table with no usable key", "table", m.String(), "was", m.Identity)
	case err != nil && replaced:
		l.Identities[m.OID] = before
	case err != nil:
		delete(l.Identities, m.OID)
	}
	return err
}
