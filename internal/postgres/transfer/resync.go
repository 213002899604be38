package transfer

import (
	"errors"
	"fmt"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/internal/postgres/digest"
	"github.com/replagent/replagent/internal/postgres/mvcc"
	"github.com/replagent/replagent/internal/postgres/schema"
)

// Basis lists the tables that a standby keeps.
type Basis struct{ Tables map[schema.Name]Kept }

// Kept describes the rows of one table.
type Kept struct {
	// Scheme is how they were hashed and dealt.
	Scheme uint64
	// Sums has one for each bucket. It is empty once the table has been compared.
	Sums []uint64
}

// ReadBasis decodes a basis. None at all lists no table.
func ReadBasis(data []byte) (*Basis, error) { return optional[Basis]("the standby's basis", data) }

// Comparison is the mark of the part that compares the kept tables.
type Comparison struct {
	Snapshots []mvcc.Snapshot
	// Tables has those that are compared so far, by their index in the schema.
	Tables map[int]Stale
}

// Stale is the buckets of one table in which the standby differed from a snapshot.
type Stale struct {
	digest.Set
	// Snapshot is an index into Comparison.Snapshots.
	Snapshot int
}

// Add records the result for one table.
func (c *Comparison) Add(table int, stale digest.Set, snapshot mvcc.Snapshot) {
	if n := len(c.Snapshots); n == 0 || !c.Snapshots[n-1].Equal(snapshot) {
		c.Snapshots = append(c.Snapshots, snapshot)
	}
	if c.Tables == nil {
		c.Tables = map[int]Stale{}
	}
	c.Tables[table] = Stale{stale, len(c.Snapshots) - 1}
}

// ReadComparison decodes the mark. No mark has no table.
func ReadComparison(data []byte) (*Comparison, error) {
	c, err := optional[Comparison](aMark, data)
	if err != nil {
		return nil, err
	}
	for _, stale := range c.Tables {
		if stale.Snapshot < 0 || stale.Snapshot >= len(c.Snapshots) || stale.Buckets < 1 || len(stale.Bits) != (stale.Buckets+7)/8 {
			return nil, fmt.Errorf("%s %w", aMark, codec.ErrDamaged)
		}
	}
	return c, nil
}

func optional[T any](what string, data []byte) (*T, error) {
	if len(data) == 0 {
		return new(T), nil
	}
	return codec.Unmarshal[T](what, data)
}

// StaleBuckets returns, for each table of which only some buckets were sent, which those are.
func StaleBuckets(cursor copy.Cursor) (map[int]digest.Set, error) {
	meta, err := ReadMeta(cursor.Plan)
	if err != nil {
		return nil, err
	}
	comparison, err := ReadComparison(cursor.Parts[meta.ComparePart()].Mark)
	if err != nil {
		return nil, err
	}
	sets, sieved := map[int]digest.Set{}, map[int]bool{}
	for i, r := range meta.Ranges {
		mark, err := ReadRangeMark(cursor.Parts[i+1].Mark)
		if err != nil {
			return nil, err
		}
		stale, compared := comparison.Tables[r.Table]
		if others, ok := sieved[r.Table]; (ok && others != mark.Sieved) || (mark.Sieved && !compared) {
			return nil, errors.New("the copy's cursor disagrees on which rows of a table were sent")
		}
		if sieved[r.Table] = mark.Sieved; mark.Sieved {
			sets[r.Table] = stale.Set
		}
	}
	return sets, nil
}
