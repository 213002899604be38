package pgtest

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// Database is one database of a scratch server, as seen by one role.
type Database struct {
	Server         *Server
	Name           string
	User, Password string
}

// Admin returns the database that every server begins with.
func (s *Server) Admin() Database {
	return Database{Server: s, Name: "postgres", User: Superuser, Password: s.Password}
}

// CreateDatabase makes a database with a new name. The options are those of
// CREATE DATABASE, such as "ENCODING 'LATIN1' TEMPLATE template0". On a shared
// server it is dropped when the test ends, and its replication slots with it.
func (s *Server) CreateDatabase(t T, options ...string) Database {
	t.Helper()
	db := s.Admin()
	db.Name = fmt.Sprintf("db%d", s.databases.Add(1))
	s.Admin().Exec(t, "CREATE DATABASE "+db.Name+" "+strings.Join(options, " "))
	if s.pooled {
		t.Cleanup(func() {
			// A walsender that has yet to notice its agent's end can prevent it, which costs only room.
			_, _ = s.Admin().Try(context.Background(), "DROP DATABASE "+db.Name+" WITH (FORCE)")
		})
	}
	return db
}

// As returns the same database for another role.
func (d Database) As(user, password string) Database {
	d.User, d.Password = user, password
	return d
}

// URL returns the connection URL, password included.
func (d Database) URL() string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(d.User, d.Password),
		Host: d.Server.Addr(), Path: "/" + d.Name, RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Session is one connection, for statements that depend on each other.
type Session struct{ *pgx.Conn }

// Connect opens a session that is closed when the test ends.
func (d Database) Connect(t T) Session {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), d.URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return Session{conn}
}

// Try runs statements as one simple query, and returns their rows as
// `psql -At` prints them: a line each, with | between columns and NULL empty.
func (s Session) Try(ctx context.Context, sql string) (string, error) {
	return query(ctx, s.PgConn(), sql)
}

// Run is Try for statements that must succeed.
func (s Session) Run(t T, sql string) string {
	t.Helper()
	rows, err := s.Try(t.Context(), sql)
	require.NoError(t, err, sql)
	return rows
}

// Try is Session.Try on a connection of its own.
func (d Database) Try(ctx context.Context, sql string) (string, error) {
	conn, err := pgconn.Connect(ctx, d.URL())
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	return query(ctx, conn, sql)
}

// Query is Try for statements that must succeed.
func (d Database) Query(t T, sql string) string {
	t.Helper()
	rows, err := d.Try(t.Context(), sql)
	require.NoError(t, err, sql)
	return rows
}

// Exec runs statements that must succeed, as one transaction unless they say otherwise.
func (d Database) Exec(t T, sql string) {
	t.Helper()
	d.Query(t, sql)
}

func query(ctx context.Context, conn *pgconn.PgConn, sql string) (string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	var lines []string
	for _, result := range results {
		for _, row := range result.Rows {
			lines = append(lines, string(bytes.Join(row, []byte("|"))))
		}
	}
	return strings.Join(lines, "\n"), err
}

// Command prepares a client program of the server's version, such as pgbench,
// to connect to this database.
func (d Database) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.Server.Programs.Path(program), args...)
	cmd.Env = append(Environ(), "PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", d.Server.Port), "PGSSLMODE=disable",
		"PGDATABASE="+d.Name, "PGUSER="+d.User, "PGPASSWORD="+d.Password)
	return cmd
}

// Output runs a client program that must succeed, and returns what it printed.
func (d Database) Output(t T, program string, args ...string) string {
	t.Helper()
	cmd := d.Command(t.Context(), program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return string(out)
}

// Script runs a script through psql, which commits each statement by itself.
func (d Database) Script(t T, script string) {
	t.Helper()
	d.StartScript(t, script)()
}

// StartScript is Script in the background. The test must call wait.
func (d Database) StartScript(t T, script string) (wait func()) {
	t.Helper()
	cmd := d.Command(t.Context(), "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-")
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), &stderr
	require.NoError(t, cmd.Start())
	return func() {
		t.Helper()
		require.NoError(t, cmd.Wait(), "%s", &stderr)
	}
}

// CreateTablespace makes the server's one tablespace under a directory, and
// returns the option that puts a database in it.
func (s *Server) CreateTablespace(t T, parent string) (option string) {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "tablespace")
	require.NoError(t, err)
	require.NoError(t, handOver(dir))
	s.Admin().Exec(t, "CREATE TABLESPACE elsewhere LOCATION '"+strings.ReplaceAll(dir, "'", "''")+"'")
	return "TABLESPACE elsewhere"
}
