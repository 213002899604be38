package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/capture"
	"github.com/replagent/replagent/internal/postgres/majority"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/internal/postgres/standby"
)

// Detach undoes all that an agent put in a database, as a primary or as a
// standby. It fails while an agent is running there.
func Detach(ctx context.Context, opts Options) error {
	db, err := server.Open(opts.URL, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := db.Evict(ctx); err != nil {
		return err
	}
	return db.Use(ctx, func(conn *pgx.Conn) error {
		if err := majority.Release(ctx, conn, opts.Dir, new(majority.Gate)); err != nil {
			return err
		}
		if err := capture.Detach(ctx, conn, opts.capture()); err != nil {
			return err
		}
		if err := standby.Detach(ctx, conn, db.Database()); err != nil && !errors.Is(err, standby.ErrForeignSchema) {
			return fmt.Errorf("remove the replica's state: %w", err)
		}
		return nil
	})
}
