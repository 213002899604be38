package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// maxRounds bounds how often dropping objects may alter others, which then go too.
const maxRounds = 5

// ErrIrreconcilable means that the database cannot be given the schema piece by piece.
var ErrIrreconcilable = errors.New("the schema cannot be mended in place")

// survey is how the database's schema differs from the one that is wanted.
type survey struct {
	here *schema.Schema
	// surplus are objects of here, and present and missing of the wanted schema.
	surplus, present, missing []*schema.Object
}

// Reconcile is Tables for a database that keeps every object whose definition is
// right. It drops the others, and returns the tables that are still as they were.
// Before it drops anything, it calls save with the tables whose rows may then be lost.
func (r *Restorer) Reconcile(ctx context.Context, save func(endangered []schema.Name) error) (kept []schema.Name, err error) {
	err = r.DB.Do(ctx, "mend the schema", r.Work, func(conn *pgx.Conn) error {
		s, err := r.prune(ctx, conn, save)
		if err != nil {
			return err
		}
		for _, t := range s.here.Tables {
			kept = append(kept, t.Name)
		}
		err = r.fill(ctx, conn, s)
		if server.Permanent(err) {
			return fmt.Errorf("%w: %w", ErrIrreconcilable, err)
		}
		return err
	})
	return kept, err
}

// prune drops objects until all that are left are wanted.
func (r *Restorer) prune(ctx context.Context, conn *pgx.Conn, save func([]schema.Name) error) (*survey, error) {
	saved := map[schema.Name]bool{}
	for round := 0; ; round++ {
		s, err := r.survey(ctx, conn)
		if err != nil || (len(s.surplus) == 0 && (round > 0 || len(s.missing) == 0)) {
			return s, err
		} else if round == maxRounds {
			return nil, fmt.Errorf("%w: %s differs and cannot be dropped", ErrIrreconcilable, s.surplus[0])
		}
		endangered := slices.DeleteFunc(s.endangered(), func(name schema.Name) bool { return saved[name] })
		if len(endangered) > 0 || (round == 0 && len(s.surplus) > 0) {
			if err := save(endangered); err != nil {
				return nil, err
			}
		}
		for _, name := range endangered {
			saved[name] = true
		}
		if err := r.drop(ctx, conn, s); err != nil {
			return nil, err
		}
	}
}

func (r *Restorer) survey(ctx context.Context, conn *pgx.Conn) (s *survey, err error) {
	s = &survey{}
	if err := server.RepeatableRead(ctx, conn, func() error {
		s.here, err = schema.Read(ctx, r.DB, conn, schema.Filter{})
		return err
	}); err != nil {
		return nil, err
	}
	filled, err := r.filledInVain(ctx, conn, s.here)
	if err != nil {
		return nil, err
	}
	wanted, unmatched := digest.Definitions(r.Schema), map[uint64]int{}
	for _, d := range wanted {
		unmatched[d.Hash]++
	}
	for _, d := range digest.Definitions(s.here) {
		if unmatched[d.Hash] == 0 || (d.Kind == "TABLE" && slices.Contains(filled, d.OID)) {
			s.surplus = append(s.surplus, d.Object)
		} else {
			unmatched[d.Hash]--
		}
	}
	for _, d := range wanted {
		if unmatched[d.Hash] == 0 {
			s.present = append(s.present, d.Object)
		} else {
			unmatched[d.Hash]--
			s.missing = append(s.missing, d.Object)
		}
	}
	return s, nil
}

// filledInVain lists the tables that have held rows, though the primary sends them none.
func (r *Restorer) filledInVain(ctx context.Context, conn *pgx.Conn, here *schema.Schema) ([]uint32, error) {
	replicated := map[schema.Name]bool{}
	for _, t := range r.Schema.Tables {
		replicated[t.Name] = true
	}
	var others []uint32
	for _, t := range here.Tables {
		if !replicated[t.Name] {
			others = append(others, t.OID)
		}
	}
	return server.Column[uint32](ctx, conn, `SELECT t FROM unnest($1::oid[]) t WHERE pg_relation_size(t) > 0`, others)
}

// drop goes on past an object that has gone with another, or that will.
func (r *Restorer) drop(ctx context.Context, conn *pgx.Conn, s *survey) error {
	for _, o := range slices.Backward(s.surplus) {
		r.Logger.Info("dropping an object that differs from the primary's", "object", o.String())
		statement, _ := s.removal(o)
		if err := server.Exec(ctx, conn, statement); err != nil && !server.Permanent(err) {
			return fmt.Errorf("drop %s: %w", o, err)
		}
		r.Work.Advance(1)
	}
	return server.ExecEach(ctx, conn, defaultsQuery)
}

// fill makes what is missing and comes before the rows, and notes what need not be made after them.
func (r *Restorer) fill(ctx context.Context, conn *pgx.Conn, s *survey) error {
	for _, extension := range s.here.Extensions() {
		if err := r.updateExtension(ctx, conn, extension); err != nil {
			return err
		}
	}
	if err := r.build(ctx, conn, s.missing); err != nil {
		return err
	}
	// A table that was a primary's has lost the full identity that the agent gave it.
	identities := map[schema.Name]string{}
	for _, t := range s.here.Tables {
		identities[t.Name] = t.Identity
	}
	for _, t := range r.Schema.Tables {
		if was, ok := identities[t.Name]; ok && was != t.Identity && (was == schema.FullIdentity || t.Identity == schema.FullIdentity) {
			if err := server.Exec(ctx, conn, t.SetIdentity(t.Identity)); err != nil {
				return err
			}
		}
	}
	var done []string
	for _, o := range s.present {
		if o.Late {
			done = append(done, r.objectStep(o).id)
		}
	}
	if err := server.Exec(ctx, conn, "DELETE FROM "+StepTable); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, `INSERT INTO `+StepTable+` SELECT unnest($1::text[])`, done)
	return err
}
