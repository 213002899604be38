package soak

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/admin"
)

// checkpoint requires, with every fault mended, that the standbys catch up
// while the load goes on, and that they equal the primary once it has stopped.
func (r *run) checkpoint(stopLoad func()) {
	mended := time.Now()
	// A PostgreSQL copy can begin only in a pause between migrations.
	r.app.migrating.Store(false)
	ctx, cancel := context.WithTimeout(r.t.Context(), *recovery)
	defer cancel()
	// Two more, since the write that is under way may have met a fault.
	r.awaitTransaction(ctx, int(r.app.written.Load())+2)
	stopLoad()
	// Only then wait, which prods the primary and so would hide a commit that it had overlooked.
	last := int(r.app.written.Load())
	r.awaitTransaction(ctx, last)
	for _, h := range r.standbys() {
		require.NoError(r.t, admin.Client{Dir: h.agent.DataDir}.Wait(ctx, 0, false), "%s is wedged: wait", h.id)
	}
	r.record.recovered(time.Since(mended))

	want := r.hosts[primary].db.Fingerprint()
	for _, h := range r.hosts {
		written, err := h.db.Written(r.t.Context())
		require.NoError(r.t, err)
		require.Equal(r.t, last, written, "the newest transaction on %s", h.id)
		if h.id != primary {
			require.Equal(r.t, want, h.db.Fingerprint(), "%s differs from the primary", h.id)
			r.judgeCopies(h)
		}
		h.measure()
	}
}

// awaitTransaction waits until every standby is ready and shows a transaction.
func (r *run) awaitTransaction(ctx context.Context, n int) {
	for _, h := range r.standbys() {
		for {
			err := h.shows(context.WithoutCancel(ctx), n)
			if err == nil {
				break
			}
			for _, h := range r.hosts {
				h.requireAlive()
			}
			require.NoError(r.t, ctx.Err(), "%s is wedged, %s after the last fault: %v", h.id, *recovery, err)
			time.Sleep(readInterval)
		}
	}
}

func (h *host) shows(ctx context.Context, n int) error {
	status, err := h.status(ctx)
	if err != nil {
		return err
	}
	if !status.Ready {
		return fmt.Errorf("it is %s, waits on %q, and last failed with %q", status.State, status.WaitingOn, status.LastError)
	}
	written, err := h.written(ctx)
	if err == nil && written < n {
		err = fmt.Errorf("it is ready, but shows transaction %d and not %d", written, n)
	}
	return err
}

// judgeCopies refuses a resync that no fault calls for: it would have mended a
// difference before the comparison could see it.
func (r *run) judgeCopies(h *host) {
	// A copy that cannot be resumed begins again as one to an empty standby.
	allowed := map[copy.Reason]bool{copy.ReasonBehind: true, copy.ReasonEmpty: h.judged.IsZero()}
	for _, diverged := range h.newlyLogged("the replica has diverged and needs a resync") {
		// PostgreSQL lets a migration succeed even if a full disk keeps it from being recorded.
		require.Contains(r.t, diverged.Text("cause"), "could not be captured", "why %s diverged at %s", h.id, diverged.Text("time"))
		allowed[copy.ReasonDiverged] = true
	}
	for _, started := range h.newlyLogged("copy started") {
		reason := copy.Reason(started.Text("reason"))
		require.True(r.t, allowed[reason], "%s took a copy for the reason %q at %s", h.id, reason, started.Text("time"))
		allowed[copy.ReasonEmpty] = true
		r.record.copies[reason]++
	}
	h.judged = time.Now()
}

func (h *host) newlyLogged(message string) []harness.Record {
	return slices.DeleteFunc(h.agent.Logged(message), func(record harness.Record) bool {
		at, err := time.Parse(time.RFC3339, record.Text("time"))
		require.NoError(h.t, err)
		return at.Before(h.judged)
	})
}
