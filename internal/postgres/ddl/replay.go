package ddl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/restore"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// maxPasses bounds the rounds over a command's objects. The first makes them, the second joins
// them up, and others put right what a statement changed in passing.
const maxPasses = 8

// ErrResync means that a standby cannot follow a schema change, and that a resync will get it past.
var ErrResync = errors.New("a schema change could not be followed")

// Replayer makes a standby's objects match descriptions, in its session's transaction.
type Replayer struct {
	// Restorer acts for the owners. SearchPath is the application's.
	Restorer   *restore.Restorer
	SearchPath string

	prepared bool
}

// replay is the replay of one command.
type replay struct {
	*Replayer
	*Command
	conn *pgx.Conn
	pass int
	// ran counts the statements, and unmet is the first difference of this pass that had none.
	ran   int
	unmet error
}

// Replay does all of a command but empty its tables.
func (r *Replayer) Replay(ctx context.Context, conn *pgx.Conn, c *Command) error {
	if !r.prepared {
		if err := prepare(ctx, conn); err != nil {
			return err
		}
		r.prepared = true
	}
	err := (&replay{Replayer: r, Command: c, conn: conn}).all(ctx)
	switch code := server.Code(err); {
	case code == "42501" && !server.Superuser(conn):
		// A resync would lack the same right.
	case server.Permanent(err) && !errors.Is(err, errExtension), strings.HasPrefix(code, "2B"), code == "3F000", code == "55000", code == "55P04":
		return fmt.Errorf("%w: %w", ErrResync, err)
	}
	return err
}

var errExtension = errors.New("install the extension's package on this server")

func (r *replay) all(ctx context.Context) error {
	if err := r.admit(ctx); err != nil {
		return err
	}
	for _, s := range r.Steps {
		if err := r.step(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.SQL, err)
		}
	}
	if err := r.converge(ctx); err != nil {
		return err
	}
	for _, address := range r.Gone {
		if _, found, err := r.look(ctx, string(address)); err != nil {
			return err
		} else if found {
			return fmt.Errorf("%w: the primary no longer has %s", ErrResync, address)
		}
	}
	return r.refresh(ctx)
}

// refresh runs the query of each view, unless its rows follow and this role can write them.
func (r *replay) refresh(ctx context.Context) error {
	if r.Filled != 0 && server.Superuser(r.conn) {
		return nil
	}
	for _, view := range r.Refreshed {
		if err := r.Restorer.InLocalTime(ctx, r.conn); err != nil {
			return err
		}
		// A refresh runs as the view's owner by itself, and may leave settings behind as other code may.
		if _, err := r.conn.Exec(ctx, `SELECT replagent.checked(count(replagent.refresh(v, $2))) FROM to_regclass($1) v WHERE v IS NOT NULL`,
			string(view), owner.Path(r.SearchPath)); err != nil {
			return fmt.Errorf("refresh %s: %w", view, err)
		}
	}
	return nil
}

// admit makes the roles that the command mentions.
func (r *replay) admit(ctx context.Context) error {
	var roles []string
	for _, o := range r.Objects {
		for _, role := range o.Roles {
			roles = append(roles, string(role))
		}
	}
	slices.Sort(roles)
	return r.Restorer.Admit(ctx, r.conn, slices.Compact(roles))
}

func (r *replay) step(ctx context.Context, s step) error {
	if s.Drops != nil {
		var present bool
		if err := r.conn.QueryRow(ctx, `SELECT * FROM replagent.droppable($1::text::jsonb)`, string(s.Drops)).Scan(&present, &s.Actor); err != nil || !present {
			return err
		}
	}
	return r.run(ctx, &object{}, facet{Actor: s.Actor}, s.SQL)
}

func (r *replay) converge(ctx context.Context) error {
	for r.pass = 0; r.pass < maxPasses; r.pass++ {
		r.ran, r.unmet = 0, nil
		for _, o := range r.Objects {
			if err := r.match(ctx, o); err != nil {
				return fmt.Errorf("%s: %w", o.Label, err)
			}
		}
		if r.ran == 0 && (r.pass > 0 || r.unmet == nil) {
			return r.unmet
		}
	}
	return fmt.Errorf("%w: %s and the objects with it do not settle", ErrResync, r.Objects[0].Label)
}

func (r *replay) look(ctx context.Context, address string) (facets []facet, found bool, err error) {
	r.Restorer.Work.Advance(1)
	var described *string
	if err := r.conn.QueryRow(ctx, `SELECT replagent.look($1::text::jsonb)::text`, address).Scan(&described); err != nil || described == nil {
		return nil, false, err
	}
	return facets, true, json.Unmarshal([]byte(*described), &facets)
}

// match takes one object a pass nearer to its description.
func (r *replay) match(ctx context.Context, o *object) error {
	have, found, err := r.look(ctx, o.address)
	if err != nil || (!found && o.Optional) {
		return err
	}
	// What else differs depends on these two.
	for _, key := range []text{createKey, ownerKey} {
		want, _ := find(o.Facets, key)
		if now, _ := find(have, key); found && (key == createKey || now.Value == want.Value || want.Key == "") {
			continue
		}
		want.Key = key
		if made, err := r.make(ctx, o, want); err != nil || (!made && !found) {
			return err
		}
		if have, found, err = r.look(ctx, o.address); err != nil {
			return err
		} else if !found {
			return fmt.Errorf("%w: making it here gave something else", ErrResync)
		}
	}
	if err := r.undoSurplus(ctx, o, have); err != nil {
		return err
	}
	for _, want := range o.Facets {
		now, has := find(have, want.Key)
		if want.Key == createKey || want.Key == ownerKey || (has && now.Value == want.Value) || (want.is(deparsed) && (o.tried[want.Key] || (has && want.Make == ""))) {
			continue
		}
		if o.tried[want.Key], err = r.make(ctx, o, want); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) undoSurplus(ctx context.Context, o *object, have []facet) error {
	for _, f := range slices.Backward(have) {
		if _, wanted := find(o.Facets, f.Key); wanted || f.Undo == "" {
			continue
		}
		if r.pass == 0 && f.is(undoneLate) {
			r.differs(o, f)
		} else if err := r.run(ctx, o, f, f.Undo); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) differs(o *object, f facet) {
	if r.unmet == nil {
		r.unmet = fmt.Errorf("%w: %s differs from the primary's (%s)", ErrResync, o.Label, f.Key)
	}
}

// make runs a facet's statement, if it has one that may run now.
func (r *replay) make(ctx context.Context, o *object, f facet) (made bool, err error) {
	if f.Make == "" || (r.pass == 0 && f.is(late)) || (r.Audit && f.is(needsRows)) {
		r.differs(o, f)
		return false, nil
	}
	err = r.run(ctx, o, f, f.Make)
	if code := server.Code(err); o.Type == "extension" && slices.Contains([]string{"0A000", "22023", "58P01"}, code) {
		err = fmt.Errorf("%w: %w", err, errExtension)
	}
	return true, err
}

func (r *replay) run(ctx context.Context, o *object, f facet, statement text) error {
	r.ran++
	made := &schema.Object{Namespace: string(o.Schema), Owner: string(o.Owner), Define: string(statement), AsOwner: f.is(asOwner) && o.Owner != ""}
	switch {
	case f.Actor != "":
		made.Owner, made.AsOwner = string(f.Actor), true
	case !made.AsOwner && f.Key != ownerKey:
		return server.Exec(ctx, r.conn, made.Define)
	}
	for _, right := range o.Rights {
		made.Rights = append(made.Rights, schema.Right{Privilege: string(right[0]), Kind: string(right[1]), Object: string(right[2])})
	}
	// What goes over rows runs the application's functions.
	path := owner.CatalogPath
	if slices.Contains([]text{"table", "index", "table constraint", "domain constraint"}, o.Type) {
		path = owner.Path(r.SearchPath)
	}
	return r.Restorer.Run(ctx, r.conn, made, path)
}
