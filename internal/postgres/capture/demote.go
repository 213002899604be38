package capture

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

const (
	peekLimit = 10_000

	commitQuery = `SELECT data` + peek + ` WHERE get_byte(data, 0) = ascii('C') AND lsn = $1::text::pg_lsn`
	// The agent's deletions from its own log are no change to the database.
	changesQuery = `SELECT count(*) >= $2::int OR count(*) FILTER (WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T')
	  AND substr(data, 1, 5) IS DISTINCT FROM 'D'::bytea || oidsend(to_regclass('` + server.Name + `.log'))) > 0` + peek
)

// Account is what a primary's database holds when it gives up that role.
type Account struct {
	// Difference says why it may not hold just what the journal does, or is empty.
	Difference string
	// Tables are those in the publication, and Identities has, by OID, the
	// replica identities that the agent replaced.
	Tables     []*schema.Table
	Identities map[uint32]string
}

// Audit compares a fenced database, which nothing is capturing, with the journal.
func Audit(ctx context.Context, db *server.DB, opts Options, head stream.Commit, work *watchdog.Work) (a Account, err error) {
	// A commit that did not wait for the disk reaches the slot only once it is flushed.
	if _, err := Barrier(ctx, db); err != nil {
		return a, err
	}
	sender, err := dialWalsender(ctx, db)
	if err != nil {
		return a, err
	}
	defer server.Close(sender.conn)
	now, flushed, err := sender.identify(ctx)
	if err != nil {
		return a, err
	}
	err = db.Do(ctx, "compare the database with the journal", work, func(conn *pgx.Conn) error {
		if err := a.list(ctx, conn); err != nil {
			return err
		}
		last, _, err := lastMark(opts, head)
		if a.Difference = "it never began to capture"; last == nil || err != nil {
			return err
		}
		var confirmed pglogrepl.LSN
		if confirmed, a.Difference, err = findGap(ctx, conn, opts, *last, now, flushed, work); a.Difference != "" || err != nil {
			return err
		}
		if a.Difference, err = unjournaled(ctx, conn, *last, confirmed); a.Difference != "" || err != nil {
			return err
		}
		a.Difference, err = schemaMoved(ctx, conn, opts, *last)
		return err
	})
	return a, err
}

func (a *Account) list(ctx context.Context, conn *pgx.Conn) error {
	l, err := readLedger(ctx, conn)
	if l == nil || err != nil {
		return err
	}
	tables, err := readTables(ctx, conn)
	if err != nil {
		return err
	}
	published, err := schema.Published(ctx, conn, tables)
	for i, id := range published {
		if id != 0 {
			a.Tables = append(a.Tables, tables[i])
		}
	}
	a.Identities = l.Identities
	return err
}

// unjournaled says how the commits in the slot differ from the journal's, or returns "".
func unjournaled(ctx context.Context, conn *pgx.Conn, last mark, confirmed pglogrepl.LSN) (string, error) {
	if confirmed < last.LSN {
		commits, err := server.Column[[]byte](ctx, conn, commitQuery, last.LSN.String(), nil)
		if err != nil {
			return "", fmt.Errorf("read the slot: %w", err)
		}
		if !slices.ContainsFunc(commits, func(message []byte) bool {
			r := codec.NewReader(message[1:])
			_, at := readCommit(&r)
			return at == last.Time
		}) {
			return restored, nil
		}
		if _, err := conn.Exec(ctx, `SELECT pg_replication_slot_advance(`+server.SlotName+`, $1::text::pg_lsn)`, last.LSN.String()); err != nil {
			return "", fmt.Errorf("move the slot up to the journal: %w", err)
		}
	}
	var changed bool
	if err := conn.QueryRow(ctx, changesQuery, nil, peekLimit).Scan(&changed); err != nil {
		return "", fmt.Errorf("read the slot: %w", err)
	}
	if changed {
		return "it made commits that never reached the journal", nil
	}
	return "", nil
}

// schemaMoved says why the catalog may not be the one that the journal has, or returns "".
func schemaMoved(ctx context.Context, conn *pgx.Conn, opts Options, last mark) (string, error) {
	baseline, err := load[Baseline](opts, baselineFile)
	if err != nil {
		return "", err
	}
	if last.Schema == 0 {
		return "", nil // it was promoted, and has been fenced ever since
	}
	print, _, err := (&surveyor{opts: opts}).fingerprint(ctx, conn)
	if err != nil || (baseline != nil && baseline.ID == last.Schema && baseline.Fingerprint == print) {
		return "", err
	}
	if known, err := load[audited](opts, auditFile); err != nil || (known != nil && known.Origin == last.Origin && known.Fingerprint == print) {
		return "", err
	}
	return "its schema changed after the journal's last record of it", nil
}

// Withdraw drops the slot and the publication of a database that is becoming a
// standby's. The replica identities stay, since the new primary has them too.
func Withdraw(ctx context.Context, conn *pgx.Conn, work *watchdog.Work) error {
	if err := dropSlot(ctx, conn, work); err != nil {
		return err
	}
	if l, err := readLedger(ctx, conn); l == nil || err != nil {
		return err
	}
	return server.Exec(ctx, conn, "DROP PUBLICATION "+server.Name)
}
