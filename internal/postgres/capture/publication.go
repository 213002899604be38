package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// impatient keeps the application from queueing for long behind a lock that the agent wants.
const impatient = `SET LOCAL lock_timeout = '100ms'`

// ledger is kept as the publication's comment, so that it commits with what it
// records and detach needs nothing but the database.
type ledger struct {
	Format  int              `json:"format"`
	Cluster stream.ClusterID `json:"cluster"`
	// Identities has, by table OID, each replica identity that the agent replaced.
	Identities map[uint32]string `json:"identities"`
}

// ErrNotOurs means that the user has a publication with the agent's name.
var ErrNotOurs = errors.New("the publication " + server.Name + " was not made by the agent")

// readLedger returns nil if there is no publication.
func readLedger(ctx context.Context, conn *pgx.Conn) (*ledger, error) {
	comments, err := server.Column[string](ctx, conn,
		`SELECT coalesce(obj_description(oid, 'pg_publication'), '') FROM pg_publication WHERE pubname = $1`, server.Name)
	if err != nil || len(comments) == 0 {
		return nil, err
	}
	l := &ledger{Identities: map[uint32]string{}}
	if json.Unmarshal([]byte(comments[0]), l) != nil || l.Format == 0 || l.Identities == nil {
		return nil, fmt.Errorf("%w: rename or drop it", ErrNotOurs)
	}
	since, err := ddl.Replaced(ctx, conn)
	maps.Copy(l.Identities, since)
	maps.DeleteFunc(l.Identities, func(_ uint32, identity string) bool { return identity == "" })
	return l, errors.Join(err, codec.CheckFormat("the publication's comment", l.Format))
}

// CheckPublication fails if a publication is in the way of the agent's own.
func CheckPublication(ctx context.Context, conn *pgx.Conn) error {
	_, err := readLedger(ctx, conn)
	return err
}

func (l *ledger) statement() string {
	text, _ := json.Marshal(l) // of plain types
	return "COMMENT ON PUBLICATION " + server.Name + " IS " + server.Literal(string(text))
}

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
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(pgx.Tx) error {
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

// Detach drops the slot, the triggers and the publication, and gives each table back its replica identity.
func Detach(ctx context.Context, conn *pgx.Conn, opts Options) error {
	var work watchdog.Work
	if err := dropSlot(ctx, conn, &work); err != nil {
		return err
	}
	// This waits for the transactions in which the triggers have published a table.
	if err := ddl.Remove(ctx, conn); err != nil {
		return fmt.Errorf("drop the event triggers: %w", err)
	}
	if l, err := readLedger(ctx, conn); l == nil || err != nil {
		if errors.Is(err, ErrNotOurs) {
			return nil
		}
		return err
	}
	tables, err := readTables(ctx, conn)
	if err != nil {
		return err
	}
	if err := patiently(ctx, &work, func() error {
		err := publishOnly(ctx, conn, opts, tables, nil, false)
		if blocked, ok := errors.AsType[*blockedError](err); ok && work.WaitingOn() != blocked.on {
			opts.Logger.Info("waiting", "on", blocked.on)
		}
		return err
	}); err != nil {
		return err
	}
	return server.Exec(ctx, conn, "DROP PUBLICATION "+server.Name)
}
