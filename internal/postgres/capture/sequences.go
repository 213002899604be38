package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// sequencesAtOnce bounds the locks that one query takes.
const sequencesAtOnce = 100

// surveySequences journals the sequences that have moved.
func (s *surveyor) surveySequences(ctx context.Context, work *watchdog.Work) error {
	baseline := s.baseline.Load()
	if s.resend.Swap(false) || s.sequences == nil {
		s.sequences = map[string]change.Sequence{}
	}
	if baseline.Schema == nil || len(baseline.Schema.Sequences) == 0 {
		return nil
	}
	var moved []change.Sequence
	err := s.look(ctx, "read the sequences", work, func(conn *pgx.Conn) error {
		for names := range slices.Chunk(baseline.Schema.Sequences, sequencesAtOnce) {
			values, err := readSequences(ctx, conn, names)
			if err != nil {
				return err
			}
			moved = append(moved, slices.DeleteFunc(values, func(v change.Sequence) bool { return s.sequences[v.Name] == v })...)
		}
		return nil
	})
	if err != nil || len(moved) == 0 {
		return err
	}
	if err := s.appender.post(ctx, baseline.ID, change.SequencesRecord(moved)); err != nil {
		return err
	}
	for _, v := range moved {
		s.sequences[v.Name] = v
	}
	return nil
}

// readSequences asks each one itself, since pg_sequences hides the value of one
// that was restarted and not yet used.
func readSequences(ctx context.Context, conn *pgx.Conn, names []string) (values []change.Sequence, err error) {
	selects := make([]string, len(names))
	for i, name := range names {
		selects[i] = fmt.Sprintf("SELECT %s::text, last_value, is_called FROM %s", server.Literal(name), name)
	}
	err = pgx.BeginFunc(ctx, conn, func(pgx.Tx) error {
		if err := server.Exec(ctx, conn, impatient); err != nil {
			return err
		}
		values, err = server.Rows[change.Sequence](ctx, conn, strings.Join(selects, " UNION ALL "))
		return err
	})
	return values, err
}
