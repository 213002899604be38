package server

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATEs that callers act on.
const (
	LockNotAvailable = "55P03"
	CheckViolation   = "23514"
)

// Ident quotes the parts of a name.
func Ident(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Literal quotes text for a session with standard_conforming_strings on.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Exec runs statements without parameters in one round trip.
func Exec(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	return conn.PgConn().Exec(ctx, strings.Join(statements, ";\n")).Close()
}

// Column returns the single column of a query.
func Column[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

// Rows returns the rows of a query as structs whose fields follow its columns.
func Rows[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...) // the rows carry the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// ExecEach runs each statement that a query returns. Unless the session
// is in a transaction, each commits by itself.
func ExecEach(ctx context.Context, conn *pgx.Conn, query string, args ...any) error {
	statements, err := Column[string](ctx, conn, query, args...)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if err := Exec(ctx, conn, statement); err != nil {
			return err
		}
	}
	return nil
}

// RepeatableRead calls fn in a transaction that has one snapshot throughout.
func RepeatableRead(ctx context.Context, conn *pgx.Conn, fn func() error) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(pgx.Tx) error { return fn() })
}

// Briefly calls fn, which only reads, in the session's transaction, and then gives up the locks that it took.
func Briefly(ctx context.Context, conn *pgx.Conn, fn func() error) error {
	if err := Exec(ctx, conn, "SAVEPOINT brief"); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	return Exec(ctx, conn, "ROLLBACK TO brief", "RELEASE brief")
}

// Superuser reports whether the session's role is one.
func Superuser(conn *pgx.Conn) bool { return conn.PgConn().ParameterStatus("is_superuser") == "on" }

// Code returns the SQLSTATE of an error, or "" if the server did not send it.
func Code(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// Permanent reports whether the server would refuse the same statement again: for being
// unsupported, bad data, a constraint, a dependency, a routine, a name or privilege, a limit, or PL/pgSQL.
func Permanent(err error) bool {
	code := Code(err)
	return code != "" && slices.Contains([]string{"0A", "22", "23", "2B", "2F", "38", "39", "3F", "42", "54", "P0"}, code[:2])
}

// Unreachable reports whether an error may pass by itself, as when the server is down,
// starting, stopping or full, or has ended the session, rather than refusing this agent.
func Unreachable(err error) bool {
	if code := Code(err); code != "" {
		return slices.Contains([]string{"08", "53", "57"}, code[:2])
	}
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, broken := errors.AsType[net.Error](err)
	return connecting || broken || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}
