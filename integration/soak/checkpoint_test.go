package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/admin"
)

// checkpoint requires, with every fault mended, that the standbys catch up
// while the load goes on, and that they equal the primary once it has stopped.
func (r *run) checkpoint(stopLoad func()) {
	mended := time.Now()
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
			err := h.shows(ctx, n)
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
	status, err := h.status(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	if !status.Ready {
		return fmt.Errorf("it is %s, waits on %q, and last failed with %q", status.State, status.WaitingOn, status.LastError)
	}
	written, err := h.db.Written(ctx)
	if err == nil && written < n {
		err = fmt.Errorf("it is ready, but shows transaction %d and not %d", written, n)
	}
	return err
}

// judgeCopies refuses a resync that no fault calls for: it would have mended a
// difference before the comparison could see it.
func (r *run) judgeCopies(h *host) {
	copies := h.agent.Logged("copy started")
	// A copy that cannot be resumed begins again as one to an empty standby.
	copying := h.copiesJudged == 0
	for _, started := range copies[h.copiesJudged:] {
		reason := copy.Reason(started.Text("reason"))
		r.record.copies[reason]++
		copying = copying || reason == copy.ReasonBehind
		require.True(r.t, copying && (reason == copy.ReasonEmpty || reason == copy.ReasonBehind),
			"%s took a copy for the reason %q at %s", h.id, reason, started.Text("time"))
	}
	h.copiesJudged = len(copies)
}
