package capture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// Baseline is the schema from one change of it in the journal to the next.
type Baseline struct {
	// ID is new at each change, and is 0 before the schema was first read.
	ID          uint64
	Fingerprint string
	// Schema is nil if it could not be read, or if triggers capture its changes and no copy has asked for it.
	Schema *schema.Schema
	// Unreadable names the tables that kept it from being read.
	Unreadable string
}

// ErrLargeObjects refuses a database whose copy would have dangling references.
var ErrLargeObjects = errors.New("the database has large objects, which no stream carries")

// LargeObjectsFix is the way past ErrLargeObjects.
const LargeObjectsFix = "move them to bytea columns, or set tables.skip_large_objects to replicate without them"

var errPublicationChanged = errors.New("the publication was dropped or altered")

// HasLargeObjects reports whether the database holds any.
func HasLargeObjects(ctx context.Context, conn *pgx.Conn) (has bool, err error) {
	err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_largeobject_metadata)`).Scan(&has)
	return has, err
}

// Unreadable lists some of the tables and sequences that pg_dump or a copy would fail on.
func Unreadable(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	return server.Column[string](ctx, conn, `
		SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p', 'S') AND `+schema.UserRelation+`
		  AND NOT (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')) ORDER BY 1 LIMIT 5`)
}

// obstacle says why no copy can begin from b.
func (b *Baseline) obstacle() error {
	switch {
	case b.Schema == nil:
		return fmt.Errorf("the agent's role cannot read %s: grant it pg_read_all_data", b.Unreadable)
	case b.Schema.LargeObjects:
		return fmt.Errorf("%w: %s", ErrLargeObjects, LargeObjectsFix)
	case slices.Contains(b.Schema.Published, 0):
		return &blockedError{"a new table to be published"}
	}
	return nil
}

// fingerprint covers all that a Baseline depends on.
func (s *surveyor) fingerprint(ctx context.Context, conn *pgx.Conn) (print string, largeObjects bool, err error) {
	if !s.opts.SkipLargeObjects {
		if largeObjects, err = HasLargeObjects(ctx, conn); err != nil {
			return "", false, err
		}
	}
	print, err = schema.Fingerprint(ctx, conn)
	return fmt.Sprintf("%s %t %q %q", print, largeObjects, s.opts.Filter.Include, s.opts.Filter.Exclude), largeObjects, err
}

// inspectIfChanged is inspect, unless no transaction has ended on the server
// since the last one found nothing to do.
func (s *surveyor) inspectIfChanged(ctx context.Context, conn *pgx.Conn) (next *Baseline, drift string, err error) {
	now, err := mvcc.Current(ctx, conn)
	if err != nil || now.Equal(s.quiet) {
		return nil, "", err
	}
	if next, drift, err = s.inspect(ctx, conn); next == nil && err == nil && s.unpublished == nil {
		s.quiet = now
	}
	return next, drift, err
}

// inspect returns a new baseline if the catalog has changed, and what that
// means to a standby, which is often nothing.
func (s *surveyor) inspect(ctx context.Context, conn *pgx.Conn) (next *Baseline, drift string, err error) {
	before := s.baseline.Load()
	print, _, err := s.fingerprint(ctx, conn)
	if err != nil {
		return nil, "", err
	}
	if print != s.checked || s.unpublished != nil {
		if id, err := publicationID(ctx, conn); err != nil {
			return nil, "", err
		} else if id != s.place.Publication {
			return nil, "", errPublicationChanged
		}
		s.checked, s.unpublished = print, publish(ctx, conn, s.opts, true)
		if print, _, err = s.fingerprint(ctx, conn); err != nil {
			return nil, "", err
		}
	}
	if print == before.Fingerprint && before.Schema != nil {
		return nil, "", nil
	}
	next = &Baseline{ID: before.ID}
	if err := server.RepeatableRead(ctx, conn, func() error {
		return s.read(ctx, conn, next)
	}); err != nil {
		return nil, "", err
	}
	if drift = next.changes(before); drift != "" {
		next.ID = rand.Uint64() | 1
	} else if next.Schema == nil {
		return nil, "", nil
	}
	return next, drift, nil
}

func (s *surveyor) read(ctx context.Context, conn *pgx.Conn, into *Baseline) error {
	if err := server.Exec(ctx, conn, impatient); err != nil {
		return err
	}
	var (
		largeObjects bool
		l            *ledger
	)
	err := server.Briefly(ctx, conn, func() (err error) {
		if into.Fingerprint, largeObjects, err = s.fingerprint(ctx, conn); err != nil {
			return err
		}
		unreadable, err := Unreadable(ctx, conn)
		if into.Unreadable = strings.Join(unreadable, ", "); err != nil {
			return err
		}
		l, err = readLedger(ctx, conn)
		return err
	})
	if err != nil || into.Unreadable != "" {
		return err
	} else if l == nil {
		return errPublicationChanged
	}
	if into.Schema, err = schema.Read(ctx, s.db, conn, s.opts.Filter); err != nil {
		return err
	}
	into.Schema.LargeObjects, into.Schema.Followed = largeObjects, s.appender.commands.followed()
	for _, t := range into.Schema.Tables {
		into.Schema.Identities = append(into.Schema.Identities, l.Identities[t.OID])
	}
	return nil
}

func (b *Baseline) changes(before *Baseline) string {
	switch {
	case before.ID == 0:
		return "its record of the schema was lost"
	case b.Schema != nil && before.Schema != nil:
		return b.Schema.Changes(before.Schema)
	case b.Schema != nil:
		return "it can be read again"
	case before.Schema != nil:
		return "the agent's role cannot read " + b.Unreadable
	}
	return ""
}
