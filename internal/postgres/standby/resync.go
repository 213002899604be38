package standby

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

// The tables of a resync, which are empty at other times.
const (
	resyncTable    = server.Name + ".resync"
	keptTable      = server.Name + ".kept"
	forgottenTable = server.Name + ".forgotten"
	resyncTables   = resyncTable + ", " + keptTable + ", " + forgottenTable

	installResync = `
		CREATE TABLE ` + resyncTable + ` (reason text NOT NULL, began timestamptz NOT NULL, failed bool NOT NULL);
		CREATE TABLE ` + keptTable + ` (number int PRIMARY KEY, schema_name text NOT NULL, table_name text NOT NULL,
		  cleared bool NOT NULL DEFAULT false, swapped bool NOT NULL DEFAULT false);
		CREATE TABLE ` + forgottenTable + ` (number int NOT NULL, key text[] NOT NULL);`

	stagePrefix = "staged_"
	dropStages  = `SELECT 'DROP TABLE ' || oid::regclass FROM pg_class
		WHERE relnamespace = to_regnamespace('` + server.Name + `') AND relkind = 'r' AND relname ~ '^` + stagePrefix + `\d+$'`
)

// resync is a copy that keeps what the database has right.
type resync struct {
	Reason copy.Reason
	Began  time.Time
	// Failed is set once the kept tables have proved to be beyond mending.
	Failed bool
}

// ErrNewBasis ends the link, since only a new one can tell the primary.
var ErrNewBasis = errors.New("tables whose definitions differed were made anew, and the copy goes on by sending them whole")

// readResync returns nil unless one is under way.
func readResync(ctx context.Context, conn *pgx.Conn) (*resync, error) {
	rows, err := server.Rows[resync](ctx, conn, `SELECT reason, began, failed FROM `+resyncTable)
	if len(rows) == 0 {
		return nil, err
	}
	return &rows[0], err
}

// approach decides how a copy deals with what the database holds: by a resync,
// or else by replacing all, after a dump if that is set.
//
// Even a replica that seems only to be behind may hold what the primary has lost,
// since a primary that was restored from a backup can look just the same.
func approach(why copy.Reason, before *state, holding replication.Holding) (r *resync, dump bool) {
	switch {
	case holding.Contents == replication.Empty:
		return nil, false
	case why == copy.ReasonOverwrite:
		return nil, true
	case before == nil || !before.copying:
		return &resync{Reason: why, Began: time.Now()}, false
	case before.resync == nil:
		return nil, why == copy.ReasonDiverged
	case before.resync.Failed:
		return nil, true
	}
	return &resync{Reason: before.resync.Reason, Began: time.Now()}, false
}

// store records the resync, if it is one, with its plan.
func (r *resync) store(ctx context.Context, conn *pgx.Conn) error {
	if r == nil {
		return nil
	}
	_, err := conn.Exec(ctx, `INSERT INTO `+resyncTable+` VALUES ($1, $2, false)`, r.Reason, r.Began)
	return err
}

// makeTables gives the database the tables of the primary's schema, and returns those that it kept.
func (t *Target) makeTables(ctx context.Context, restorer *restore.Restorer, work *watchdog.Work) ([]schema.Name, error) {
	r := t.state.resync
	if r == nil {
		return nil, restorer.Tables(ctx, t.state.thorough)
	}
	kept, err := restorer.Reconcile(ctx, func(endangered []schema.Name) error {
		return t.dumpTables(ctx, r.Reason, endangered, work)
	})
	if errors.Is(err, restore.ErrIrreconcilable) {
		err = t.giveUpResync(ctx, err, work)
	}
	return kept, err
}

// dumpTables sets aside the whole schema, and the rows of some tables.
func (t *Target) dumpTables(ctx context.Context, why copy.Reason, names []schema.Name, work *watchdog.Work) error {
	options := []string{"--schema-only"}
	if len(names) > 0 {
		options = nil
		if err := t.db.Do(ctx, "list the tables", work, func(conn *pgx.Conn) error {
			tables, err := schema.ReadTables(ctx, conn)
			for _, table := range tables {
				if !slices.Contains(names, table.Name) {
					options = append(options, "--exclude-table-data="+table.SQL())
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	if err := t.aside.dump(ctx, t.db, why, t.opts.Logger, work, options...); err != nil {
		return fmt.Errorf("set aside what is to be dropped: %w", err)
	}
	return nil
}

// giveUpResync makes the next plan replace everything, and returns the error that asks for one.
func (t *Target) giveUpResync(ctx context.Context, cause error, work *watchdog.Work) error {
	if err := t.db.Do(ctx, "record that the resync failed", work, func(conn *pgx.Conn) error {
		return server.Exec(ctx, conn, "BEGIN", "UPDATE "+resyncTable+" SET failed = true", durably)
	}); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w: the database will be copied whole: %w", copy.ErrStalePlan, cause)
}

// keep queues the record of which of the schema's tables are kept, and reports whether the
// primary was told of one that is not. Even a first copy keeps those that it cannot load directly.
func (t *Target) keep(batch *pgx.Batch, s *schema.Schema, kept []schema.Name) (misled bool) {
	isKept := map[schema.Name]bool{}
	for _, name := range kept {
		isKept[name] = true
	}
	for i, table := range s.Tables {
		if isKept[table.Name] || table.Prefilled() {
			batch.Queue(`INSERT INTO `+keptTable+` VALUES ($1, $2, $3)`, i, table.Schema, table.Table)
		} else if _, told := t.basis.told[table.Name]; told {
			misled = true
		}
	}
	return misled
}

// keptRow is a table that a copy keeps.
type keptRow struct {
	// Number is its index in the primary's schema.
	Number        int
	Schema, Table string
	// Cleared is set if it was truncated on the primary during the copy, and
	// Swapped once it has its new rows.
	Cleared, Swapped bool
}

func readKept(ctx context.Context, conn *pgx.Conn) ([]keptRow, error) {
	return server.Rows[keptRow](ctx, conn, `SELECT number, schema_name, table_name, cleared, swapped FROM `+keptTable+` ORDER BY number`)
}
