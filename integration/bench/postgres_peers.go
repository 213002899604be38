package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

const publish = "CREATE PUBLICATION everything FOR TABLES IN SCHEMA public"

// builtIn follows PostgreSQL's manual: the schema from pg_dump, a publication
// and a subscription, here in binary. It is not made to analyze the tables.
func builtIn() postgresReplicator {
	return postgresReplicator{name: "built-in", start: func(p *postgresPair) {
		p.follow(p.source.SchemaDump(p.t))
	}}
}

// builtInByHand is what a practised operator does for a large table: only the
// keys are there during the copy.
func builtInByHand() postgresReplicator {
	return postgresReplicator{name: "built-in, indexes added later", start: func(p *postgresPair) {
		var before, after strings.Builder
		for line := range strings.Lines(p.source.SchemaDump(p.t)) {
			if strings.HasPrefix(line, "CREATE INDEX ") {
				after.WriteString(line)
			} else {
				before.WriteString(line)
			}
		}
		p.follow(before.String())
		p.replica.Script(p.t, after.String())
	}}
}

func (p *postgresPair) follow(schema string) {
	p.path = p.network.pathTo(p.t, p.source.Server.Addr())
	p.source.Exec(p.t, publish)
	subscribe(p.t, p.source.urlBy(p.path), p.replica, schema)
	p.pause = func() {
		session := p.replica.Connect(p.t)
		session.Run(p.t, "ALTER SUBSCRIPTION "+p.replica.Name+" DISABLE")
		spinUntil(p.t, "the worker to end", func() bool { return session.Run(p.t, "SELECT count(pid) FROM pg_stat_subscription") == "0" })
	}
	p.resume = func() { p.replica.Exec(p.t, "ALTER SUBSCRIPTION "+p.replica.Name+" ENABLE") }
}

// subscribe names the subscription after the replica, and returns once it has every row.
func subscribe(t harness.T, sourceURL string, replica pgtest.Database, schema string) {
	replica.Script(t, "BEGIN;"+schema+"COMMIT;")
	session := replica.Connect(t)
	session.Run(t, fmt.Sprintf("CREATE SUBSCRIPTION %s CONNECTION '%s' PUBLICATION everything WITH (binary)", replica.Name, sourceURL))
	spinUntil(t, "every table to be synchronized", func() bool {
		return session.Run(t, "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel") == "t"
	})
}

// pgcopydb clones once from the replica's host, with a job for each core. It does not go on to follow.
func pgcopydb() postgresReplicator {
	return postgresReplicator{name: "pgcopydb", start: func(p *postgresPair) {
		p.path = p.network.pathTo(p.t, p.source.Server.Addr())
		jobs, dir := fmt.Sprint(runtime.NumCPU()), harness.Dir(p.t)
		cmd := exec.Command("pgcopydb", "clone", "--source", p.source.urlBy(p.path), "--target", p.replica.URL(), "--dir", dir,
			"--table-jobs", jobs, "--index-jobs", jobs, "--split-tables-larger-than", "100MB", "--skip-large-objects")
		cmd.Env = append(pgtest.Environ(), "PATH="+p.source.Server.Programs.SearchPath(), "XDG_DATA_HOME="+dir)
		result := harness.Spawn(p.t, cmd).WaitFor(spinLimit)
		require.Zero(p.t, result.Code, result.Stderr)
	}}
}

// barePipes is the least that a logical copy can do: two binary COPY pipes with
// half of each table, then the indexes, two at a time. It shares no snapshot,
// analyzes nothing, and can neither resume nor follow.
func barePipes() postgresReplicator {
	return postgresReplicator{name: "two bare COPY pipes", start: func(p *postgresPair) {
		p.replica.Script(p.t, p.source.SchemaDump(p.t, "--section=pre-data"))
		catalog := p.source.Connect(p.t)
		tables := catalog.Run(p.t, "SELECT relname, relpages / 2 FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace")
		pipes, ctx := errgroup.WithContext(p.t.Context())
		for _, half := range []string{"<", ">="} {
			from, to := p.source.Connect(p.t).PgConn(), p.replica.Connect(p.t).PgConn()
			pipes.Go(func() error {
				for line := range strings.SplitSeq(tables, "\n") {
					table, middle, _ := strings.Cut(line, "|")
					if err := pipeRows(ctx, from, to, table, fmt.Sprintf("ctid %s '(%s,0)'", half, middle)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		require.NoError(p.t, pipes.Wait())

		var builds errgroup.Group
		builds.SetLimit(2)
		for index := range strings.Lines(catalog.Run(p.t, "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'")) {
			builds.Go(func() error {
				_, err := p.replica.Try(p.t.Context(), index)
				return err
			})
		}
		require.NoError(p.t, builds.Wait())
	}}
}

func pipeRows(ctx context.Context, from, to *pgconn.PgConn, table, where string) error {
	reader, writer := io.Pipe()
	var reading errgroup.Group
	reading.Go(func() error {
		buffered := bufio.NewWriterSize(writer, 60<<10)
		_, err := from.CopyTo(ctx, buffered, fmt.Sprintf("COPY (SELECT * FROM %s WHERE %s) TO STDOUT (FORMAT binary)", table, where))
		return writer.CloseWithError(errors.Join(err, buffered.Flush()))
	})
	_, err := to.CopyFrom(ctx, reader, "COPY "+table+" FROM STDIN (FORMAT binary)")
	return errors.Join(err, reader.Close(), reading.Wait())
}
