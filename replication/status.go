package replication

import (
	"time"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

// State is what a node is doing.
type State string

// The states of a node.
const (
	// StateStarting: the engine is finding out where the database stands.
	StateStarting State = "starting"
	// StateConnecting: a standby has no data link.
	StateConnecting State = "connecting"
	// StateCopying: a base copy is under way.
	StateCopying State = "copying"
	// StateFinishing: every chunk is stored, and the copy is becoming a replica.
	StateFinishing State = "finishing"
	// StateStreaming: a primary captures commits, or a standby applies them.
	StateStreaming State = "streaming"
	// StateStopped: the engine failed, and is tried again with backoff.
	StateStopped State = "stopped"
	// StateFenced: a primary takes no writes, for want of a lease or in a handover.
	StateFenced State = "fenced"
	// StatePromoting: the node is getting ready to be the primary.
	StatePromoting State = "promoting"
	// StateDisconnected: in a primary's list, a standby that has gone.
	StateDisconnected State = "disconnected"
)

// Cause is why a standby reconnected.
type Cause string

// The causes of a reconnect.
const (
	CauseIdle        Cause = "idle"
	CauseCopyStall   Cause = "copy_stall"
	CauseHeartbeat   Cause = "heartbeat"
	CauseStreamStall Cause = "stream_stall"
	CauseSupervisor  Cause = "supervisor"
	CauseClosed      Cause = "closed"
)

// Causes lists every Cause in the order that status shows them.
func Causes() []Cause {
	return []Cause{CauseIdle, CauseCopyStall, CauseHeartbeat, CauseStreamStall, CauseSupervisor, CauseClosed}
}

// Status is a node's view of itself, computed when asked for.
type Status struct {
	Name  string  `json:"name"`
	Role  ha.Role `json:"role"`
	State State   `json:"state"`
	// Ready is true on a primary that is capturing, and on a standby that
	// holds a whole replica and is following the primary.
	Ready bool `json:"ready"`
	// Writable is true on the one node that clients should write to.
	Writable bool         `json:"writable"`
	Epoch    stream.Epoch `json:"epoch"`
	Primary  string       `json:"primary"`
	// Position is the journal's head on a primary, and what readers see on a standby.
	Position string `json:"position"`
	// LagBytes is the journal that the primary is known to have beyond Position.
	LagBytes int64 `json:"lag_bytes"`
	// LagSeconds is how long the oldest such change has waited.
	LagSeconds float64 `json:"lag_seconds"`
	// Copy is the running copy, or the last one since the agent started.
	Copy CopyStatus `json:"copy"`
	// Reconnects counts lost sessions by cause since the agent started.
	Reconnects map[Cause]int `json:"reconnects"`
	// LastFirings has the latest of each cause that has any.
	LastFirings map[Cause]Firing `json:"last_firings"`
	// Events lists the latest reconnects and changes of role, oldest first.
	Events []Event `json:"events"`
	// WaitingOn names what holds things up.
	WaitingOn string `json:"waiting_on"`
	// LastError is the most recent failure, until the node is ready again.
	LastError string `json:"last_error"`
	// SetAside lists data that was saved before being replaced.
	SetAside []SetAside `json:"set_aside"`
	// Standbys lists, on a primary, each standby seen since the agent started.
	Standbys []StandbyStatus `json:"standbys"`
	// Failover says whether the cluster replaces a lost primary by itself.
	Failover FailoverStatus `json:"failover"`
	// Members lists the nodes that others can reach.
	Members []MemberStatus `json:"members"`
}

// FailoverStatus says whether automatic failover is armed, and if not, why.
type FailoverStatus struct {
	Armed  bool   `json:"armed"`
	Detail string `json:"detail"`
}

// MemberStatus is a node as the cluster's record has it.
type MemberStatus struct {
	ID      ha.NodeID `json:"id"`
	Name    string    `json:"name"`
	Address string    `json:"address"`
	Role    ha.Role   `json:"role"`
	Voter   bool      `json:"voter"`
	// Suspecting is set if it has voted against the primary.
	Suspecting bool `json:"suspecting"`
}

// CopyStatus is the progress of a base copy.
type CopyStatus struct {
	// DoneBytes is the durable cursor: a resume goes on from here.
	DoneBytes      int64   `json:"done_bytes"`
	TotalBytes     int64   `json:"total_bytes"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	ETASeconds     float64 `json:"eta_seconds"`
	// Tables lists, on the standby itself, the first of the parts that are not
	// done, by name, with those under way first.
	Tables []TableStatus `json:"tables,omitempty"`
}

// TableStatus is the progress of the parts of a copy that share a name.
type TableStatus struct {
	Name           string  `json:"name"`
	DoneBytes      int64   `json:"done_bytes"`
	TotalBytes     int64   `json:"total_bytes"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	ETASeconds     float64 `json:"eta_seconds"`
}

// Firing is what a guard measured when it forced a reconnect.
type Firing struct {
	Time             time.Time `json:"time"`
	Phase            string    `json:"phase"`
	CursorBytes      int64     `json:"cursor_bytes"`
	ThresholdSeconds float64   `json:"threshold_seconds"`
	SilenceSeconds   float64   `json:"silence_seconds"`
}

// EventKind is a sort of Event.
type EventKind string

// The kinds of event.
const (
	EventReconnect EventKind = "reconnect"
	EventRole      EventKind = "role"
)

// Event is one entry of a node's timeline.
type Event struct {
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	// What is the Cause of a reconnect, or the new role.
	What string `json:"what"`
	// Detail says why. Like WaitingOn, it never quotes an engine's error.
	Detail string `json:"detail"`
}

// StandbyStatus is a standby as its primary sees it.
type StandbyStatus struct {
	Name       string     `json:"name"`
	State      State      `json:"state"`
	Ready      bool       `json:"ready"`
	Position   string     `json:"position"`
	LagBytes   int64      `json:"lag_bytes"`
	LagSeconds float64    `json:"lag_seconds"`
	Copy       CopyStatus `json:"copy"`
	WaitingOn  string     `json:"waiting_on"`
	LastError  string     `json:"last_error"`
	// Witness is set if it has no database.
	Witness bool `json:"witness"`
	// Heartbeats counts the NOPs sent to it on its present control link.
	Heartbeats int64 `json:"heartbeats"`
}

// newStatus returns a Status whose lists and counts are all present in JSON.
func newStatus(reconnects map[Cause]int) Status {
	status := Status{
		State: StateStarting, Position: stream.Position{}.String(), Reconnects: map[Cause]int{},
		SetAside: []SetAside{}, Standbys: []StandbyStatus{}, Members: []MemberStatus{},
	}
	for _, cause := range Causes() {
		status.Reconnects[cause] = reconnects[cause]
	}
	return status
}
