package transfer

import (
	"fmt"
	"slices"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/postgres/codec"
)

// SchemaPart is the first part of a plan. Range i is part i+1. The mend follows, and then the comparison.
const SchemaPart = 0

// The stages of a plan.
const (
	SchemaStage = iota
	RangeStage
	MendStage
)

// Meta is the engine's part of a plan.
type Meta struct {
	// Schema is the id of the primary's schema that the plan copies.
	Schema  uint64
	Primary Primary
	// Tables counts the tables of that schema.
	Tables int
	Ranges []Range
}

// Primary is what a standby must be able to match before it gives anything up.
type Primary struct {
	Version          int
	Encoding, Locale string
	Extensions       []string
}

// Range is a part of one table.
type Range struct {
	// Table is an index into the schema's tables.
	Table int
	// Physical is set if it is read in the order of ctid, and not of the key.
	Physical bool
	// Bulky is set if most of the table is TOASTed, so that any row may be huge.
	Bulky bool
	// After and Through are the keys that bound it, where nil is no bound.
	After, Through [][]byte
}

// MendPart returns the index of the part that is read last.
func (m *Meta) MendPart() int { return len(m.Ranges) + 1 }

// ComparePart returns the index of the part that compares a standby's basis, beside the schema.
func (m *Meta) ComparePart() int { return len(m.Ranges) + 2 }

// ReadMeta decodes the engine's part of a plan, and checks it against the rest.
func ReadMeta(plan copy.Plan) (*Meta, error) {
	const what = "the copy's plan"
	meta, err := codec.Unmarshal[Meta](what, plan.Meta)
	if err != nil {
		return nil, err
	}
	outside := func(r Range) bool { return r.Table < 0 || r.Table >= meta.Tables }
	if len(plan.Parts) != meta.ComparePart()+1 || meta.Tables > len(meta.Ranges) || slices.ContainsFunc(meta.Ranges, outside) {
		return nil, fmt.Errorf("%s %w", what, codec.ErrDamaged)
	}
	return meta, nil
}

// LocaleQuery returns how a database sorts text by default, on any version.
const LocaleQuery = `
	SELECT current_setting('server_encoding'), concat_ws(' ', datcollate, to_jsonb(d) ->> 'daticulocale', to_jsonb(d) ->> 'datlocale')
	FROM pg_database d WHERE datname = current_database()`
