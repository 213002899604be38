package replication

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/internal/wire"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/replication/verify"
)

// purpose is what a link is for.
type purpose string

const (
	purposeControl purpose = "control"
	purposeData    purpose = "data"
	purposeVerify  purpose = "verify"
	purposeFetch   purpose = "fetch"
	purposeRaft    purpose = "raft"
	purposeProbe   purpose = "probe"
)

// identity says who a node is, and what it knows of its cluster.
type identity struct {
	// Member has no address if the node does not listen.
	Member ha.Member `json:"member"`
	// Engine is empty on a witness.
	Engine string    `json:"engine"`
	Record ha.Record `json:"record,omitzero"`
}

// hello opens a link.
type hello struct {
	identity
	Purpose purpose `json:"purpose"`
	// Session ties a data link to its control link.
	Session string `json:"session"`
	Pace    pace   `json:"pace"`
}

// pace is what a standby needs of its primary, whose settings may differ.
type pace struct {
	Ping      time.Duration `json:"ping"`
	Heartbeat time.Duration `json:"heartbeat"`
	CopyStall time.Duration `json:"copy_stall"`
	CopyRate  int64         `json:"copy_rate"`
}

// welcome answers a hello.
type welcome struct {
	identity
	// Refusal, if set, says why the link cannot be served.
	Refusal string `json:"refusal,omitempty"`
	Report  report `json:"report"`
}

// report is where the primary stands.
type report struct {
	Head stream.Position `json:"head"`
	// Capturing is false while Head may be behind the database.
	Capturing bool   `json:"capturing"`
	WaitingOn string `json:"waiting_on,omitempty"`
	Error     string `json:"error,omitempty"`
	// Awaited is set while commits wait for a majority to hold them.
	Awaited bool `json:"awaited,omitempty"`
}

// push is a heartbeat. With neither a report nor a record it is a NOP.
type push struct {
	// Sent is the time since the welcome, on the primary's clock.
	Sent   time.Duration `json:"sent"`
	Report *report       `json:"report,omitempty"`
	Record *ha.Record    `json:"record,omitempty"`
}

// promise answers the push that was sent at a time.
type promise struct {
	Sent   time.Duration `json:"sent"`
	Length time.Duration `json:"length"`
}

// ack is where a standby stands.
type ack struct {
	Applied stream.Position `json:"applied"`
	Status  StandbyStatus   `json:"status"`
	Pace    pace            `json:"pace"`
	Promise promise         `json:"promise"`
	// Record is set while it has a newer one than the primary has shown. A voter
	// that has committed its own removal has no other way to say so.
	Record *ha.Record `json:"record,omitempty"`
}

// held is what a standby has durably. It is apart from ack since a commit may
// be waiting for it.
type held struct {
	Position stream.Position `json:"position"`
	// Whole is set if there is a replica to apply it to, and Applied, during a
	// handover, if that has been done.
	Whole   bool `json:"whole,omitempty"`
	Applied bool `json:"applied,omitempty"`
}

// flush asks for a position that has all that is committed by now, and
// answers with it.
type flush struct {
	ID   uint64          `json:"id"`
	Head stream.Position `json:"head,omitzero"`
}

// resume opens the data link with what the standby has.
type resume struct {
	// Head and Tail are the ends of its journal's last transaction and batch.
	Head stream.Position `json:"head"`
	Tail stream.Position `json:"tail"`
	// Cursor is set while it is copying.
	Cursor *copy.Cursor `json:"cursor,omitempty"`
	// NeedsCopy is set when it has nothing to resume.
	NeedsCopy copy.Reason `json:"needs_copy,omitempty"`
}

// streamStart tells a standby that its replica can go on.
type streamStart struct {
	From stream.Position `json:"from"`
	// Age is how long ago the first transaction after From was committed.
	Age time.Duration `json:"age"`
}

// copyPlan follows kindCopyStart. The standby answers with its basis.
type copyPlan struct {
	From stream.Position `json:"from"`
	// Plan is nil when the standby's own copy goes on.
	Plan   *copy.Plan  `json:"plan,omitempty"`
	Reason copy.Reason `json:"reason,omitempty"`
}

// workDone shows that a source which has nothing to send yet is alive.
type workDone struct {
	Count     uint64 `json:"count"`
	WaitingOn string `json:"waiting_on,omitempty"`
}

// alive reports whether w shows progress since an earlier one: a counter that
// has moved, or a wait with a name.
func (w workDone) alive(before workDone) bool { return w.Count != before.Count || w.WaitingOn != "" }

// copyComplete follows the last chunk.
type copyComplete struct {
	End stream.Position `json:"end"`
}

// failure is why the primary is about to close the data link.
type failure struct {
	Error     string `json:"error"`
	StalePlan bool   `json:"stale_plan,omitempty"`
}

func (f failure) err() error { return fmt.Errorf("the primary failed: %s", f.Error) }

// viewTaken opens a verify link. The sums of each subject follow.
type viewTaken struct {
	Position stream.Position  `json:"position"`
	Subjects []verify.Subject `json:"subjects"`
}

// itemsAsk asks for the items in some buckets of a subject.
type itemsAsk struct {
	Subject int   `json:"subject"`
	Buckets []int `json:"buckets"`
}

// message is every body that is JSON.
type message interface {
	hello | welcome | push | held | ha.Envelope | ack | flush | resume | streamStart | copyPlan | workDone | copyComplete | failure |
		viewTaken | itemsAsk | verify.Collection
}

func encode[M message](m M) ([]byte, error) { return json.Marshal(m) }

func decode[M message](body []byte) (m M, err error) {
	if err := json.Unmarshal(body, &m); err != nil {
		return m, fmt.Errorf("%w: decode %T: %w", wire.ErrBadFrame, m, err)
	}
	return m, nil
}

func send[M message](link *wire.Link, kind wire.Kind, m M) error {
	body, err := encode(m)
	if err != nil {
		return err
	}
	return link.Send(kind, body, wire.Mode{})
}

// handle decodes a message and hands it to use.
func handle[M message](body []byte, use func(M) error) error {
	m, err := decode[M](body)
	if err != nil {
		return err
	}
	return use(m)
}

// clip keeps text from pushing a message over its limit.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "..."
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return clip(err.Error())
}
