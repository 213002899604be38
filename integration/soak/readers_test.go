package soak

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/replication"
)

const readInterval, verifyInterval = 100 * time.Millisecond, 2 * time.Second

// read is a client that reads a standby whenever it is ready. Faults may make
// its reads fail, but must never show it part of a transaction.
func (h *host) read(ctx context.Context) error {
	ready := func() bool {
		status, err := h.status(ctx)
		switch {
		case status.State == replication.StateCopying || status.State == replication.StateFinishing:
			h.copying.Store(true)
		case status.Ready:
			h.copying.Store(false)
		}
		return err == nil && status.Ready
	}
	return every(ctx, readInterval, func() error {
		if !ready() {
			return nil
		}
		if _, err := h.written(ctx); errors.Is(err, scenario.ErrTorn) && ready() {
			return err
		}
		return nil
	})
}

// verify has the agents compare their databases. Faults may make that fail, but
// must not make it find a difference.
func (h *host) verify(ctx context.Context) error {
	return every(ctx, verifyInterval, func() error {
		report, err := admin.Client{Dir: h.agent.DataDir}.Verify(ctx, false)
		if err == nil && !report.Equal {
			return fmt.Errorf("verify says that %s differs: %+v", h.id, report)
		}
		if err == nil {
			h.verified.Add(1)
		}
		return nil
	})
}
