package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// sequencesAtOnce bounds the locks that one query takes.
const sequencesAtOnce = 100

const undefinedTable = "42P01"

// surveySequences journals the sequences that have moved.
func (s *surveyor) surveySequences(ctx context.Context, work *watchdog.Work) error {
	// After a schema change a name may be another sequence's, or one that a standby did not have yet.
	if id := s.inForce().ID; s.resend.Swap(false) || s.sequences == nil || id != s.sequenced {
		s.sequences, s.sequenced = map[string]change.Sequence{}, id
	}
	var moved []change.Sequence
	err := s.look(ctx, "read the sequences", work, func(conn *pgx.Conn) error {
		all, err := s.sequenceNames(ctx, conn)
		if err != nil {
			return err
		}
		for names := range slices.Chunk(all, sequencesAtOnce) {
			values, err := readSequences(ctx, conn, names)
			if server.Code(err) == undefinedTable && s.appender.commands.followed() {
				return unsettled()
			} else if err != nil {
				return err
			}
			moved = append(moved, slices.DeleteFunc(values, func(v change.Sequence) bool { return s.sequences[v.Name] == v })...)
		}
		return nil
	})
	if err != nil || len(moved) == 0 {
		return err
	}
	if err := s.appender.post(ctx, note{records: [][]byte{change.SequencesRecord(moved)}}); err != nil {
		return err
	}
	for _, v := range moved {
		s.sequences[v.Name] = v
	}
	return nil
}

func (s *surveyor) sequenceNames(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	if s.appender.commands.followed() {
		return server.Column[string](ctx, conn, `SELECT c.oid::regclass::text FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid
			JOIN pg_namespace n ON n.oid = c.relnamespace WHERE `+schema.UserRelation)
	}
	if known := s.baseline.Load().Schema; known != nil {
		return slices.Concat(known.Sequences, known.MemberSequences), nil
	}
	return nil, nil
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
