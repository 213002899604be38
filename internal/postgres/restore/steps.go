package restore

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// StepTable lists the steps that are done.
const StepTable = server.Name + ".step"

const (
	minBuilders, maxBuilders = 4, 8
	// largeTable is the size from which a table's keys are built beside its other indexes.
	largeTable = 8 << 20
	// buildMemory is the least maintenance_work_mem of each builder, in kB.
	buildMemory = 256 << 10
)

// step is a piece of work that commits with the note that it is done.
type step struct {
	id, task string
	run      func(context.Context, *pgx.Conn) error
}

func (r *Restorer) objectStep(o *schema.Object) step {
	return step{fmt.Sprint("object ", o.ID), "create " + strings.ToValidUTF8(o.String(), "?"),
		func(ctx context.Context, conn *pgx.Conn) error { return r.create(ctx, conn, o) }}
}

// A table is analyzed with its descendants, unless that would read a foreign one.
const analyzeQuery = `
	WITH RECURSIVE tree (oid) AS (SELECT $1::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = oid),
	  family AS (SELECT oid, relkind, relhassubclass FROM tree JOIN pg_class USING (oid))
	SELECT 'ANALYZE ' || oid::regclass FROM family
	WHERE CASE WHEN 'f' IN (SELECT relkind FROM family) THEN relkind = 'r' AND NOT relhassubclass ELSE oid = $1::regclass END`

const (
	refreshQuery = `SELECT 'REFRESH MATERIALIZED VIEW ' || $1`
	emptyQuery   = refreshQuery + ` || ' WITH NO DATA' FROM pg_class WHERE oid = $1::regclass AND relispopulated`
)

// InLocalTime gives the rest of the transaction the time zone of an application's session on this server,
// which is the best guess at the one in which the primary ran a view's query.
func (r *Restorer) InLocalTime(ctx context.Context, conn *pgx.Conn) error {
	zone, _, err := r.DB.Unpinned(ctx, "TimeZone")
	if err != nil {
		return err
	}
	return server.Exec(ctx, conn, "SET LOCAL TimeZone = "+server.Literal(zone))
}

func (r *Restorer) refresh(view schema.Name) step {
	s := r.maintain("refresh", refreshQuery, view)
	run := s.run
	s.run = func(ctx context.Context, conn *pgx.Conn) error {
		if err := r.InLocalTime(ctx, conn); err != nil {
			return err
		}
		return run(ctx, conn)
	}
	return s
}

// maintain returns a step for commands that the server itself runs as the table's
// owner. If they fail, perhaps for want of a foreign server, the replica does without.
func (r *Restorer) maintain(verb, query string, name schema.Name) step {
	return step{verb + " " + name.SQL(), verb + " " + name.String(), func(ctx context.Context, conn *pgx.Conn) error {
		commands, err := server.Column[string](ctx, conn, query, name.SQL())
		if err != nil {
			return err
		}
		path := "SELECT set_config('search_path', " + server.Literal(owner.Path(r.Schema.SearchPath)) + ", true)"
		err = server.Exec(ctx, conn, slices.Concat([]string{"SAVEPOINT attempt", path}, commands)...)
		// The classes of a conflict, a lack of resources and a shutdown, which pass.
		if code := server.Code(err); code == "" || slices.Contains([]string{"40", "53", "57"}, code[:2]) {
			return err
		}
		r.Logger.Warn("going on without a step that failed", "step", verb+" "+name.String(), "error", err)
		return server.Exec(ctx, conn, "ROLLBACK TO attempt")
	}}
}

// runSteps does those of the steps that are not done, so many at a time.
func (r *Restorer) runSteps(ctx context.Context, steps []step, atOnce int) error {
	var done []string
	if err := r.DB.Do(ctx, "find what is built", r.Work, func(conn *pgx.Conn) (err error) {
		if done, err = server.Column[string](ctx, conn, `SELECT id FROM `+StepTable+` ORDER BY id COLLATE "C"`); err != nil {
			return err
		}
		return r.readRoles(ctx, conn)
	}); err != nil {
		return err
	}
	steps = slices.DeleteFunc(steps, func(s step) bool {
		_, found := slices.BinarySearch(done, s.id)
		return found
	})
	// A parallel build costs more in all, so it is only for cores that would be idle.
	workers := max(0, runtime.NumCPU()/max(1, min(len(steps), atOnce))-1)
	settings := fmt.Sprintf(`SELECT
		set_config('maintenance_work_mem', greatest(pg_size_bytes(current_setting('maintenance_work_mem')) / 1024, %d)::text, true),
		set_config('max_parallel_maintenance_workers', least(current_setting('max_parallel_maintenance_workers')::int, %d)::text, true)`,
		buildMemory, workers)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, s := range steps {
		group.Go(func() error {
			return r.DB.Do(ctx, s.task, r.Work, func(conn *pgx.Conn) error {
				if err := server.Exec(ctx, conn, "BEGIN", "INSERT INTO "+StepTable+" VALUES ("+server.Literal(s.id)+")", settings); err != nil {
					return err
				}
				if err := s.run(ctx, conn); err != nil {
					return err
				}
				return server.Exec(ctx, conn, "COMMIT")
			})
		})
	}
	return group.Wait()
}

func builders() int { return min(max(runtime.NumCPU(), minBuilders), maxBuilders) }

// waves puts each index in a wave after those that it needs. A constraint locks
// its table against other builds, so constraints have waves of their own.
func (r *Restorer) waves() map[int]int {
	wave, late := map[int]int{}, map[int]bool{}
	for _, o := range r.Schema.Objects {
		if late[o.ID] = o.Late; !o.Late || (o.Kind != "CONSTRAINT" && o.Kind != "INDEX") {
			continue
		}
		n, ready := 0, true
		for _, id := range o.Needs {
			if before, ok := wave[id]; ok {
				n = max(n, before/2+1)
			} else if late[id] {
				ready = false
			}
		}
		if shares := o.Kind == "INDEX" && !strings.Contains(o.Define, "\nALTER TABLE "); ready && shares {
			wave[o.ID] = 2*n + 1
		} else if ready {
			wave[o.ID] = 2 * n
		}
	}
	return wave
}

// Indexes builds keys and indexes, in parallel. Each table must be consistent in itself.
func (r *Restorer) Indexes(ctx context.Context) error {
	large, err := r.largeTables(ctx)
	if err != nil {
		return err
	}
	wave, steps := r.waves(), map[int][]step{}
	for _, o := range r.Schema.Objects {
		switch n, ok := wave[o.ID]; {
		case ok && o.Halves != nil && slices.Contains(large, o.Halves.Table):
			index, constraint := *o, *o
			index.Define, constraint.Define = o.Halves.Index, o.Halves.Constraint
			first := r.objectStep(&index)
			first.id += " index"
			steps[n+1], steps[n+2] = append(steps[n+1], first), append(steps[n+2], r.objectStep(&constraint))
		case ok:
			steps[n] = append(steps[n], r.objectStep(o))
		}
	}
	for _, n := range slices.Sorted(maps.Keys(steps)) {
		if err := r.runSteps(ctx, steps[n], builders()); err != nil {
			return err
		}
	}
	return nil
}

// largeTables gives the same answer after an interruption, since it goes by a
// note that the first call leaves among the steps.
func (r *Restorer) largeTables(ctx context.Context) (large []string, err error) {
	err = r.DB.Do(ctx, "measure the tables", r.Work, func(conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, `INSERT INTO `+StepTable+` SELECT 'large ' || c.oid::regclass FROM pg_class c
			WHERE NOT EXISTS (TABLE `+StepTable+`) AND CASE WHEN c.relkind = 'r' AND c.relpersistence = 'p' THEN pg_relation_size(c.oid) > $1 END`,
			largeTable); err != nil {
			return err
		}
		large, err = server.Column[string](ctx, conn, `SELECT substr(id, 7) FROM `+StepTable+` WHERE id LIKE 'large %'`)
		return err
	})
	return large, err
}

// Complete analyzes the tables and makes all that is left, such as foreign keys
// and triggers. The tables must be consistent with each other. It refreshes the views whose rows were not copied.
func (r *Restorer) Complete(ctx context.Context, copied []schema.Name) error {
	var analyses, rest, last []step
	roots := map[schema.Name]bool{}
	for _, t := range r.Schema.Tables {
		// Analyzing a partitioned table covers its partitions.
		if root := t.Lineage()[len(t.Ancestors)]; !roots[root] {
			roots[root], analyses = true, append(analyses, r.maintain("analyze", analyzeQuery, root))
		}
	}
	if err := r.runSteps(ctx, analyses, builders()); err != nil {
		return err
	}
	wave := r.waves()
	for _, o := range r.Schema.Objects {
		if _, built := wave[o.ID]; built || !o.Late {
			continue
		}
		if o.Kind == "DEFAULT ACL" { // which must not shape the rights on the others
			last = append(last, r.objectStep(o))
		} else {
			rest = append(rest, r.objectStep(o))
		}
	}
	for _, o := range r.Schema.Objects {
		switch view := (schema.Name{Schema: o.Namespace, Table: o.Name}); {
		case o.Kind != "MATERIALIZED VIEW" || slices.Contains(copied, view):
		case slices.Contains(r.Schema.Populated, o.OID):
			last = append(last, r.refresh(view))
		default:
			last = append(last, r.maintain("empty", emptyQuery, view))
		}
	}
	return r.runSteps(ctx, append(rest, last...), 1)
}
