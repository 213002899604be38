package mvcc

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/replagent/replagent/internal/postgres/codec"
)

// Snapshot is the set of transactions that had ended at one instant. The
// snapshots of a server are ordered: a later one sees all that an earlier one does.
type Snapshot struct {
	// Next is the 64-bit id after that of the newest transaction to have ended.
	Next uint64
	// Running lists, in order, the lower ids that had not ended.
	Running []uint64
}

// Current returns the snapshot of the session's transaction.
func Current(ctx context.Context, conn *pgx.Conn) (s Snapshot, err error) {
	err = conn.QueryRow(ctx, `SELECT pg_snapshot_xmax(s)::text::int8,
		ARRAY(SELECT x::text::int8 FROM pg_snapshot_xip(s) x ORDER BY 1) FROM pg_current_snapshot() s`).Scan(&s.Next, &s.Running)
	if err != nil {
		return Snapshot{}, fmt.Errorf("take a snapshot: %w", err)
	}
	return s, nil
}

// IsZero reports whether s is no snapshot at all.
func (s Snapshot) IsZero() bool { return s.Next == 0 }

// Sees reports whether a committed transaction is visible. The stream gives
// only the low half of an id, which is taken as the nearest id that has it.
func (s Snapshot) Sees(xid uint32) bool {
	behind := int32(uint32(s.Next) - xid)
	if behind <= 0 {
		return false
	}
	_, running := slices.BinarySearch(s.Running, s.Next-uint64(behind))
	return !running
}

// Equal reports whether both see the same transactions.
func (s Snapshot) Equal(other Snapshot) bool {
	return s.Next == other.Next && slices.Equal(s.Running, other.Running)
}

// Before reports whether s sees less than other. While Next stands still,
// transactions can only leave Running.
func (s Snapshot) Before(other Snapshot) bool {
	if s.Next != other.Next {
		return s.Next < other.Next
	}
	return len(s.Running) > len(other.Running)
}

// Append encodes s in a few bytes.
func (s Snapshot) Append(out []byte) []byte {
	out = codec.AppendUint(codec.AppendUint(out, s.Next), uint64(len(s.Running)))
	for _, xid := range s.Running {
		out = codec.AppendUint(out, s.Next-xid)
	}
	return out
}

// Read is the inverse of Append.
func Read(r *codec.Reader) Snapshot {
	s := Snapshot{Next: r.Uint()}
	for range r.Count() {
		s.Running = append(s.Running, s.Next-r.Uint())
	}
	return s
}
