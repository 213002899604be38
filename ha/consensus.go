package ha

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// TicksPerTimeout is how often a Machine is ticked in a heartbeat timeout. Raft
// elects in 10 to 20 ticks, so it has a leader before any promise is over.
const TicksPerTimeout = 50

const (
	electionTicks  = 10
	heartbeatTicks = 2
	maxMessageSize = 64 << 10
	maxInFlight    = 16
)

// Log is what a voter stores for Raft: the record as a snapshot, and the
// entries that are not applied to it yet.
type Log struct {
	Seat     uint64  `json:"seat"`
	Snapshot Record  `json:"snapshot"`
	Term     uint64  `json:"term"`
	Vote     uint64  `json:"vote"`
	Entries  []Entry `json:"entries"`
}

// Entry is one entry of a Log.
type Entry struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	Type  int32  `json:"type"`
	Data  []byte `json:"data"`
}

// Envelope is a Raft message on its way to another voter. It may be lost,
// delayed or repeated.
type Envelope struct {
	To    NodeID `json:"to"`
	Group string `json:"group"`
	Body  []byte `json:"body"`
}

// consensus is this node's seat in a Raft group. The Raft leader has nothing
// to do with the primary: it only orders the changes.
type consensus struct {
	seat    uint64
	group   string
	record  Record
	storage *raft.MemoryStorage
	node    *raft.RawNode
}

// newLog starts from any armed record, each being a snapshot of the group.
func newLog(seat uint64, from Record) *Log {
	return &Log{Seat: seat, Snapshot: from, Term: from.Term}
}

func openConsensus(l *Log) (*consensus, error) {
	c := &consensus{seat: l.Seat, group: l.Snapshot.Group, record: l.Snapshot, storage: raft.NewMemoryStorage()}
	data, err := json.Marshal(c.record)
	if err != nil {
		return nil, err
	}
	var entries []*raftpb.Entry
	for _, e := range l.Entries {
		entries = append(entries, &raftpb.Entry{Index: &e.Index, Term: &e.Term, Type: new(raftpb.EntryType(e.Type)), Data: e.Data})
	}
	err = errors.Join(
		c.storage.ApplySnapshot(&raftpb.Snapshot{Data: data, Metadata: &raftpb.SnapshotMetadata{
			Index: new(c.record.Index), Term: new(c.record.Term), ConfState: c.seats(),
		}}),
		c.storage.SetHardState(&raftpb.HardState{Term: new(l.Term), Vote: new(l.Vote), Commit: new(c.record.Index)}),
		c.storage.Append(entries),
	)
	if err == nil {
		c.node, err = raft.NewRawNode(&raft.Config{
			ID: c.seat, Storage: c.storage, Applied: c.record.Index,
			ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, MaxSizePerMsg: maxMessageSize, MaxInflightMsgs: maxInFlight,
			MaxUncommittedEntriesSize: maxMessageSize, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
			Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the Raft log: %w", err)
	}
	return c, nil
}

func (c *consensus) seats() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, voter := range c.record.Voters() {
		state.Voters = append(state.Voters, voter.Seat)
	}
	return state
}

// propose offers a change. It may come to nothing, so the caller offers it
// again until it sees it in the record.
func (c *consensus) propose(ch change) error {
	data, err := json.Marshal(ch)
	switch {
	case err != nil:
		return err
	case ch.Vote != nil:
		err = c.node.Propose(data)
	default:
		// Which seat changes, if any, is known only when the entry is applied.
		err = c.node.ProposeConfChange(&raftpb.ConfChange{Context: data})
	}
	if errors.Is(err, raft.ErrProposalDropped) {
		return nil
	}
	return err
}

// ErrForgotten means that a node holds less than it has told other voters it
// does, so it may also have forgotten votes, and must not go on under its id.
var ErrForgotten = errors.New("this node's data directory is older than the cluster remembers: " +
	"move it away, and start the node with --follow and --overwrite to rejoin")

func (c *consensus) step(e Envelope) error {
	message := &raftpb.Message{}
	if ours := e.Group == c.group && proto.Unmarshal(e.Body, message) == nil && message.GetTo() == c.seat; !ours {
		return nil
	}
	last, err := c.storage.LastIndex()
	if err == nil && message.GetType() == raftpb.MsgHeartbeat && message.GetCommit() > last {
		return ErrForgotten // on which Raft would panic
	}
	_ = c.node.Step(message) // Raft refuses what comes from a seat that it no longer knows
	return err
}

// settle does all that Raft has ready. If it returns a log, that must be
// stored before the envelopes are sent or the record is believed.
func (c *consensus) settle() (changed *Log, out []Envelope, err error) {
	dirty := false
	for c.node.HasReady() {
		ready := c.node.Ready()
		dirty = dirty || ready.MustSync || len(ready.CommittedEntries) > 0 || !raft.IsEmptySnap(ready.Snapshot)
		var snapshotsTo []uint64
		for _, message := range ready.Messages {
			if out, err = c.address(out, message); err != nil {
				return nil, nil, err
			}
			if message.GetType() == raftpb.MsgSnap {
				snapshotsTo = append(snapshotsTo, message.GetTo())
			}
		}
		if err := c.take(ready); err != nil {
			return nil, nil, err
		}
		c.node.Advance(ready)
		for _, seat := range snapshotsTo {
			c.node.ReportSnapshot(seat, raft.SnapshotFinish) // if it is lost, the next probe finds out
		}
	}
	if dirty {
		changed, err = c.compact()
	}
	return changed, out, err
}

func (c *consensus) address(out []Envelope, message *raftpb.Message) ([]Envelope, error) {
	for _, voter := range c.record.Voters() {
		if voter.Seat == message.GetTo() {
			body, err := proto.Marshal(message)
			return append(out, Envelope{To: voter.ID, Group: c.group, Body: body}), err
		}
	}
	return out, nil
}

func (c *consensus) take(ready raft.Ready) error {
	if !raft.IsEmptySnap(ready.Snapshot) {
		c.record = Record{}
		if err := errors.Join(json.Unmarshal(ready.Snapshot.GetData(), &c.record), c.storage.ApplySnapshot(ready.Snapshot)); err != nil {
			return err
		}
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		if err := c.storage.SetHardState(ready.HardState); err != nil {
			return err
		}
	}
	if err := c.storage.Append(ready.Entries); err != nil {
		return err
	}
	for _, entry := range ready.CommittedEntries {
		if err := c.apply(entry); err != nil {
			return fmt.Errorf("apply Raft entry %d: %w", entry.GetIndex(), err)
		}
	}
	return nil
}

func (c *consensus) apply(entry *raftpb.Entry) error {
	before, data := c.record, entry.GetData()
	seats := &raftpb.ConfChange{}
	if entry.GetType() == raftpb.EntryConfChange {
		if err := proto.Unmarshal(data, seats); err != nil {
			return err
		}
		data = seats.GetContext()
	}
	var ch change
	if len(data) > 0 && c.record.Group == c.group {
		if err := json.Unmarshal(data, &ch); err != nil {
			return err
		}
		c.record, _ = c.record.apply(ch)
	}
	c.record.Index, c.record.Term = entry.GetIndex(), entry.GetTerm()

	switch grown := len(c.record.Voters()) - len(before.Voters()); {
	case grown > 0:
		c.node.ApplyConfChange(&raftpb.ConfChange{Type: new(raftpb.ConfChangeAddNode), NodeId: new(c.record.Member(ch.Put.ID).Seat)})
	case grown < 0:
		c.node.ApplyConfChange(&raftpb.ConfChange{Type: new(raftpb.ConfChangeRemoveNode), NodeId: new(before.Member(ch.Remove).Seat)})
	}
	return nil
}

// compact keeps no entry that is applied, since the record is smaller than a
// few of them, and returns what there is to store.
func (c *consensus) compact() (*Log, error) {
	data, err := json.Marshal(c.record)
	if err != nil {
		return nil, err
	}
	if _, err = c.storage.CreateSnapshot(c.record.Index, c.seats(), data); err == nil {
		err = c.storage.Compact(c.record.Index)
	}
	if err != nil && !errors.Is(err, raft.ErrSnapOutOfDate) {
		return nil, err
	}
	state := c.node.BasicStatus()
	l := &Log{Seat: c.seat, Snapshot: c.record, Term: state.GetTerm(), Vote: state.GetVote()}
	last, err := c.storage.LastIndex()
	if err != nil || last == c.record.Index {
		return l, err
	}
	entries, err := c.storage.Entries(c.record.Index+1, last+1, math.MaxUint64)
	for _, e := range entries {
		l.Entries = append(l.Entries, Entry{Index: e.GetIndex(), Term: e.GetTerm(), Type: int32(e.GetType()), Data: e.GetData()})
	}
	return l, err
}
