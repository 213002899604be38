package replication

import (
	"cmp"
	"time"
)

// following reports whether a whole replica is being kept up to date by a
// primary that has proved its history. The caller holds mu.
func (s *standby) following(v view) bool {
	return v.whole() && v.err == nil && s.control.alive() && s.receiver != nil && s.receiver.phase == phaseStream
}

// fullStatus adds to status what is too dear for each acknowledgement.
func (s *standby) fullStatus() Status {
	status := s.status(s.replica.look())
	status.Copy.Tables = s.replica.tables(time.Now())
	status.SetAside = append(status.SetAside, s.replica.target.SetAside()...)
	return status
}

func (s *standby) status(v view) Status {
	now, tail, applied := time.Now(), s.journal.Tail(), v.holding.Position
	s.mu.Lock()
	defer s.mu.Unlock()
	status := newStatus(s.reconnects)
	status.State, status.Ready = s.state(v), s.following(v) && s.report.Capturing
	status.Primary, status.Position = s.primaryName, applied.String()
	status.Copy, status.WaitingOn = v.copy.status(now), s.waitingOn()
	status.LastError = errorText(cmp.Or(v.err, s.candidacy.bar, s.linkError))
	if status.LastError == "" && s.report.Error != "" {
		status.LastError = "on the primary: " + s.report.Error
	}

	if v.holding.Contents == Partial {
		applied = v.holding.Cursor.Plan.Start
	}
	status.LagBytes = behind(max(s.report.Head.Offset, tail.Offset), applied.Offset)
	lag := s.lag.lag(applied.Offset, now)
	if s.control != nil && !s.control.alive() {
		lag = max(lag, s.control.liveness.Silence()) // anything may have happened since
	}
	status.LagSeconds = lag.Seconds()
	return status
}

// state names what the standby is doing. The caller holds mu.
func (s *standby) state(v view) State {
	switch {
	case v.err != nil:
		return StateStopped
	case !v.known:
		return StateStarting
	case s.receiver == nil || s.receiver.phase == phaseResume:
		return StateConnecting
	case s.receiver.phase == phaseCopy:
		return StateCopying
	case s.receiver.phase == phaseFinish:
		return StateFinishing
	}
	return StateStreaming
}

// waitingOn names what holds the standby up. The caller holds mu.
func (s *standby) waitingOn() string {
	switch local := s.replica.work.WaitingOn(); {
	case local != "":
		return local
	case !s.control.alive():
		return "a connection to the primary"
	case s.receiver != nil && s.receiver.remote.WaitingOn != "":
		return "on the primary: " + s.receiver.remote.WaitingOn
	case !s.report.Capturing:
		return "on the primary: " + s.report.WaitingOn
	}
	return ""
}

// ack returns what to tell the primary.
func (s *standby) ack() ack {
	v := s.replica.look()
	status := s.status(v)
	return ack{Applied: v.holding.Position, Pace: s.tuning().pace(), Status: StandbyStatus{
		Name: s.self.Name, State: status.State, Ready: status.Ready, Position: status.Position,
		LagSeconds: status.LagSeconds, Copy: status.Copy, WaitingOn: clip(status.WaitingOn), LastError: status.LastError,
	}}
}
