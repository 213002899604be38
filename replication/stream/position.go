package stream

import "fmt"

// ClusterID names one database and all of its replicas. The first primary
// draws it at random.
type ClusterID string

// Epoch counts the primaries that a cluster has had.
type Epoch uint64

// Offset counts journal bytes from the beginning of a cluster's history.
type Offset uint64

// Position is a point in a cluster's history. Hash covers every batch before
// it, so two nodes at equal positions have seen the same changes, which equal
// offsets alone would not prove.
type Position struct {
	Cluster ClusterID `json:"cluster"`
	Epoch   Epoch     `json:"epoch"`
	Offset  Offset    `json:"offset"`
	Hash    uint64    `json:"hash"`
}

// IsZero reports whether p is the zero Position, which no history contains.
func (p Position) IsZero() bool { return p == Position{} }

// String returns the form that operators see: epoch/offset.
func (p Position) String() string { return fmt.Sprintf("%d/%d", p.Epoch, p.Offset) }
