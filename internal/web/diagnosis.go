package web

import (
	"fmt"
	"strings"
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/terminal"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/watchdog"
)

const (
	// lateAfter is the lag at which a replica stops being called healthy.
	lateAfter = 5 * time.Second
	// stillAfter is how long nothing must move before the page says so.
	stillAfter = 3 * time.Second
)

// tone is how a member looks on the page.
type tone string

const (
	toneGood tone = "good"
	toneBusy tone = "busy"
	toneBad  tone = "bad"
)

// diagnosis is a verdict in a word or two, and the reasons for it.
type diagnosis struct {
	Tone    tone
	Verdict string
	Reasons []string
}

// diagnose judges a member whose data has not moved for the given time, which
// is 0 if that is not known.
func diagnose(b replication.StandbyStatus, still time.Duration) diagnosis {
	lag := terminal.Seconds(b.LagSeconds)
	d := diagnosis{Tone: toneBad, Verdict: "Not ready"}
	switch {
	case b.State == replication.StateDisconnected:
		return diagnosis{toneBad, "Disconnected", nil}
	case b.State == replication.StateStopped:
		d.Verdict = "Stopped"
	case b.State == replication.StateFenced:
		d.Verdict, d.Reasons = "Fenced", []string{"It takes no writes, for want of a lease or in a handover."}
	case b.State == replication.StatePromoting:
		d.Tone, d.Verdict = toneBusy, "Taking over"
	case b.State == replication.StateCopying && still >= stillAfter:
		d.Verdict, d.Reasons = "Copy stalled", []string{fmt.Sprintf("Nothing has been copied for %s.", still.Round(time.Second))}
	case isCopying(b.State):
		d.Tone, d.Verdict = toneBusy, "Copying"
	case b.Ready && lag >= lateAfter:
		d.Verdict, d.Reasons = "Lagging", []string{fmt.Sprintf("A change has waited for %s.", lag.Round(time.Second))}
		if still >= stillAfter {
			d.Reasons = append(d.Reasons, fmt.Sprintf("The link is up, but nothing has been applied for %s.", still.Round(time.Second)))
		}
	case b.Ready:
		d.Tone, d.Verdict = toneGood, "Healthy"
	}
	if b.WaitingOn != "" {
		d.Reasons = append(d.Reasons, "Waiting on: "+b.WaitingOn+".")
	}
	if b.LastError != "" {
		d.Reasons = append(d.Reasons, "Last error: "+explainError(b.LastError)+".")
	}
	return d
}

// stillFor returns how long ago a sample last showed movement.
func stillFor(samples []sample) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	i := len(samples) - 1
	for i > 0 && samples[i].rate == 0 {
		i--
	}
	return samples[len(samples)-1].at.Sub(samples[i].at)
}

// explainError names the kind of an error in words of its own.
func explainError(text string) string {
	for _, fired := range []error{
		watchdog.ErrIdle, watchdog.ErrCopyStalled, watchdog.ErrStreamStalled, watchdog.ErrNoProgress, watchdog.ErrEngineStalled, ha.ErrHeartbeat,
	} {
		if strings.Contains(text, fired.Error()) {
			return fired.Error()
		}
	}
	for _, known := range []struct{ sign, kind string }{
		{"not enough free disk", "there is not enough free disk"},
		{"connection refused", "a connection was refused"},
		{"no such host", "a host name does not resolve"},
		{"this token", "the primary has another token or tls.mode"},
		{"certificate", "a certificate was not accepted"},
		{"the handshake took over", "the primary does not answer"},
		{"connection closed", "the connection closed"},
	} {
		if strings.Contains(text, known.sign) {
			return known.kind
		}
	}
	return "run “replagent status” on that host to read it"
}

func explainCause(cause replication.Cause) string {
	switch cause {
	case replication.CauseIdle:
		return "no byte arrived on the data link (idle)"
	case replication.CauseCopyStall:
		return "no copy frame arrived (copy_stall)"
	case replication.CauseHeartbeat:
		return "the primary went silent (heartbeat)"
	case replication.CauseStreamStall:
		return "the primary was ahead and nothing arrived (stream_stall)"
	case replication.CauseSupervisor:
		return "there was no durable progress (supervisor)"
	case replication.CauseClosed:
		return "the link closed (closed)"
	}
	return string(cause)
}
