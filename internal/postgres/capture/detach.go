package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/internal/postgres/server"
	"github.com/replagent/replagent/watchdog"
)

// Detach drops the slot, the triggers and the publication, and gives each table back its replica identity.
func Detach(ctx context.Context, conn *pgx.Conn, opts Options) error {
	var work watchdog.Work
	if err := dropSlot(ctx, conn, &work); err != nil {
		return err
	}
	// This waits for the transactions in which the triggers have published a table.
	if err := ddl.Remove(ctx, conn); err != nil {
		return fmt.Errorf("drop the event triggers: %w", err)
	}
	if l, err := readLedger(ctx, conn); l == nil || err != nil {
		if errors.Is(err, ErrNotOurs) {
			return nil
		}
		return err
	}
	tables, err := readTables(ctx, conn)
	if err != nil {
		return err
	}
	if err := patiently(ctx, &work, func() error {
		err := publishOnly(ctx, conn, opts, tables, nil, false)
		if blocked, ok := errors.AsType[*blockedError](err); ok && work.WaitingOn() != blocked.on {
			opts.Logger.Info("waiting", "on", blocked.on)
		}
		return err
	}); err != nil {
		return err
	}
	return server.Exec(ctx, conn, "DROP PUBLICATION "+server.Name)
}
