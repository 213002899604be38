package export

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/watchdog"
)

// planLimit is how long a plan's snapshot waits for the first read.
const planLimit = time.Minute

var errNewSchema = fmt.Errorf("%w: the schema has changed", copy.ErrStalePlan)

// Whether a table may no longer read as it did when the snapshot was taken. Queries show the
// catalog of then, and functions that of now. A row that has been replaced since has an xmax.
// A materialized view's new file has the old rows, or else the journal has all its rows.
const alteredQuery = `
	WITH RECURSIVE used (oid) AS (
	  SELECT atttypid FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND atttypid >= 16384
	  UNION SELECT part FROM used JOIN pg_type t USING (oid), unnest(ARRAY[typbasetype, typelem]
	    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
	    || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))) part WHERE part >= 16384)
	SELECT $2::text::regclass <> $1::oid OR (SELECT relkind <> 'm' AND relfilenode <> pg_relation_filenode($1) FROM pg_class WHERE oid = $1)
	  OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND xmax <> '0'
	    AND (pg_identify_object_as_address('pg_class'::regclass, $1, attnum)).object_names[3] IS DISTINCT FROM attname)
	  OR EXISTS (SELECT FROM pg_enum WHERE enumtypid = ANY (ARRAY(TABLE used)) AND xmax <> '0')
	  OR EXISTS (SELECT FROM pg_type t JOIN pg_class c ON c.oid = typrelid JOIN pg_attribute a ON attrelid = typrelid
	    WHERE t.oid = ANY (ARRAY(TABLE used)) AND (c.xmax <> '0' OR a.xmax <> '0'))`

func (c *running) keep(s *schema.Schema) {
	if s.Followed {
		c.schema.Store(s)
	}
}

// secure takes a new plan's snapshot, so that a schema change from now on is after it.
func (e *Exporter) secure(ctx context.Context, plan copy.Plan, s *schema.Schema) error {
	c, done, err := e.use(plan, planLimit)
	if err != nil {
		return err
	}
	defer done()
	c.keep(s)
	if _, err := c.snapshots.get(ctx, mvcc.Snapshot{}); !errors.Is(err, errNewSchema) {
		return err
	}
	return nil // the first read asks for another plan
}

// unchanged fails if the schema is no longer the one that a copy is of.
func (e *Exporter) unchanged(ctx context.Context, c *running, work *watchdog.Work) error {
	id, err := e.capturer.Generation(ctx, work)
	if err == nil && id != c.meta.Schema {
		return errNewSchema
	}
	return err
}

// admit refuses a snapshot that may see a schema change. The standby makes those after the copy.
func (e *Exporter) admit(ctx context.Context, c *running) error {
	if c.schema.Load() == nil {
		return nil
	}
	return e.unchanged(ctx, c, new(watchdog.Work))
}

// unaltered fails if a schema change has spoiled the reading of a table, which the session has locked.
// Without one, what looks like it is a TRUNCATE or a VACUUM FULL, with which a copy copes.
func (j job) unaltered(ctx context.Context, conn *pgx.Conn, t *schema.Table) error {
	var suspect bool
	if err := conn.QueryRow(ctx, alteredQuery, t.OID, t.SQL()).Scan(&suspect); err != nil || !suspect {
		return err
	}
	if err := j.unchanged(ctx, j.copy, j.work); err != nil {
		return fmt.Errorf("%w before %s was read", err, t.Name)
	}
	return nil
}
