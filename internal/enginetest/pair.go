package enginetest

import (
	"testing"

	"github.com/replagent/replagent/replication"
)

// Pair is a cluster of a primary, A, and its standby, B.
type Pair struct {
	*Cluster
	A, B *Member
}

// NewPair prepares a pair, and starts nothing.
func NewPair(t *testing.T, primary, standby Database) *Pair {
	t.Helper()
	c := NewCluster(t)
	return &Pair{Cluster: c, A: c.Add(primary), B: c.Add(standby)}
}

// Wait returns once the standby has all that the primary has committed.
func (p *Pair) Wait() {
	p.t.Helper()
	p.B.CatchUp()
}

// Until returns the standby's status once it meets a condition.
func (p *Pair) Until(condition func(replication.Status) bool) replication.Status {
	p.t.Helper()
	return p.B.Until(condition)
}

// StallCopy starts both, and returns once the copy has stalled after some chunks, and more than some bytes are
// committed. A stall that had yet to strike would wait for a later session.
func (p *Pair) StallCopy(chunks, bytes int64) {
	fault := &replication.Fault{Kind: replication.FaultCopyStall, After: chunks}
	p.A.Options.Fault = fault
	p.Start()
	p.Until(func(s replication.Status) bool { return fault.Struck() && s.Copy.DoneBytes > bytes })
}
