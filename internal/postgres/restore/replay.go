package restore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/owner"
	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// Admit makes those of some roles that are missing, for a Restorer that has no schema to restore.
func (r *Restorer) Admit(ctx context.Context, conn *pgx.Conn, roles []string) error {
	r.Schema = &schema.Schema{Roles: roles}
	return r.createRoles(ctx, conn)
}

// Run runs an object's Define, in the session's transaction, while its owner has
// the rights for that. If the owner runs it, it does so under a search path.
func (r *Restorer) Run(ctx context.Context, conn *pgx.Conn, o *schema.Object, path string) error {
	return r.lending(ctx, conn, o, o.Owner, func() error {
		if !o.AsOwner {
			return server.Exec(ctx, conn, o.Define)
		}
		role := r.roles[o.Owner].OID
		if err := owner.Admit(ctx, conn, []uint32{role}); err != nil {
			return err
		}
		return owner.Run(ctx, conn, role, o.Define, path)
	})
}
