package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

const (
	// retryPause is the time between looks for an agent that is not there yet.
	retryPause = 20 * time.Millisecond
	// absentLimit ends a wait that has no timeout, and no agent either.
	absentLimit = 15 * time.Second
	// explainLimit bounds the last look at the status after a timeout.
	explainLimit = 2 * time.Second
)

// ErrNotPrimary is the answer of a standby that is asked to count standbys.
var ErrNotPrimary = errors.New("--standbys is only for a primary, and this agent is not one: leave it out")

// Waiter waits for replication through an agent that may be starting or restarting.
type Waiter struct {
	// Find names the agent. It is asked again at each attempt.
	Find func() Client
	// Standbys is how many must hold a primary's commits.
	Standbys int
	// PrimaryOnly refuses an agent that is a standby.
	PrimaryOnly bool
	// Timeout is the limit for the whole wait, and 0 is none.
	Timeout time.Duration
}

// Wait returns nil once [Node.Wait] has. After a timeout its error says what
// held things up.
func (w Waiter) Wait(ctx context.Context) error {
	limited := ctx
	if w.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, w.Timeout)
		defer cancel()
	}
	for lastSeen := time.Now(); ; {
		reached, err := w.attempt(limited)
		if reached {
			lastSeen = time.Now()
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case limited.Err() != nil || errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("timed out after %s: %s", w.Timeout, w.Find().Explain(ctx, w.Standbys))
		case !errors.Is(err, ErrNoAgent), w.Timeout == 0 && time.Since(lastSeen) > absentLimit:
			return err
		}
		select {
		case <-limited.Done():
		case <-time.After(retryPause):
		}
	}
}

func (w Waiter) attempt(ctx context.Context) (reached bool, err error) {
	client := w.Find()
	status, err := client.Status(ctx)
	if err != nil {
		return false, err
	}
	if w.PrimaryOnly && status.Role != ha.RolePrimary {
		return true, ErrNotPrimary
	}
	return true, client.Wait(ctx, w.Standbys, w.PrimaryOnly)
}

// Explain says what the agent is doing, for a command that has run out of
// time. Standbys is how many a primary was waiting for.
func (c Client) Explain(ctx context.Context, standbys int) string {
	ctx, cancel := context.WithTimeout(ctx, explainLimit)
	defer cancel()
	s, err := c.Status(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return "the agent does not answer"
	}
	if err != nil {
		return err.Error()
	}
	parts := []string{fmt.Sprintf("%s %s is %s", s.Role, s.Name, progress(s.State, s.Copy, s.LagBytes, s.WaitingOn, s.LastError))}
	s.Standbys = slices.DeleteFunc(s.Standbys, func(b replication.StandbyStatus) bool { return b.Witness })
	if s.Role == ha.RolePrimary && standbys > 0 {
		parts = append(parts, fmt.Sprintf("standbys needed: %d, seen: %d", standbys, len(s.Standbys)))
	}
	for _, b := range s.Standbys {
		parts = append(parts, fmt.Sprintf("standby %s is %s", b.Name, progress(b.State, b.Copy, b.LagBytes, b.WaitingOn, b.LastError)))
	}
	return strings.Join(parts, "; ")
}

func progress(state replication.State, copied replication.CopyStatus, lag int64, waitingOn, lastError string) string {
	text := string(state)
	if copied.DoneBytes < copied.TotalBytes {
		text += fmt.Sprintf(", with %s of %s copied", humanize.IBytes(uint64(copied.DoneBytes)), humanize.IBytes(uint64(copied.TotalBytes)))
	} else if lag > 0 {
		text += fmt.Sprintf(", %s behind", humanize.IBytes(uint64(lag)))
	}
	if waitingOn != "" {
		text += ", waiting on " + waitingOn
	}
	if lastError != "" {
		text += " (last error: " + lastError + ")"
	}
	return text
}
