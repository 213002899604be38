package schema

import (
	"fmt"
	"strings"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/server"
)

// Name is the schema and name of a table.
type Name struct{ Schema, Table string }

// String returns the name for an operator.
func (n Name) String() string { return strings.ToValidUTF8(n.Schema+"."+n.Table, "?") }

// SQL returns the name for a statement.
func (n Name) SQL() string { return server.Ident(n.Schema, n.Table) }

// NameOf returns the name of a relation of the stream.
func NameOf(r *change.Relation) Name { return Name{r.Schema, r.Name} }

// Table is a table that holds rows of its own: an ordinary one, a partition or a materialized view.
type Table struct {
	Name
	OID uint32
	// Ancestors are the partitioned tables that it is part of.
	Ancestors []Name
	Owner     uint32
	Unlogged  bool
	// Member is set if it belongs to an extension.
	Member bool
	// View is set for a materialized view, which has no Key and is only ever filled whole. It is Unfilled
	// while it cannot be read, and Sealed if its rows are [OfTheCatalog], or the role is no superuser and so cannot write them.
	View, Unfilled, Sealed bool
	// File changes when the table is rewritten or truncated.
	File uint32
	// Columns leaves out those that are generated, which Generated names.
	Columns   []Column
	Generated []string
	// Virtual is set if a generated column is not stored.
	Virtual bool

	// Key is unique and never NULL at every commit. It may be empty.
	Key []KeyColumn
	// Deferred is set if rows may share a Key within a transaction.
	Deferred bool
	// Order is the schema of the operators that compare keys in the order of
	// their index, or empty if a plain ORDER BY would not follow it.
	Order string
	// Identity is the table's replica identity, as ALTER TABLE spells it.
	Identity string
	// Identified is set if Identity lets a standby find a changed row.
	Identified bool
	// Contended lists the Columns, outside Key, that a plain UPDATE of many rows
	// may not be able to change: another row may still hold the new value.
	Contended []int
	// Probe is a column that narrows the search for a row with no key, or -1.
	Probe int

	// Code is set if writing a row evaluates something that the owner wrote.
	Code bool
	// Mute and Unmute, around a write by the owner, hold off the triggers, rules
	// and policies that would act on it even in a replica's session.
	Mute, Unmute string
	// Uncheck and Recheck, around a write and in its transaction, hold off CHECK
	// constraints that may no longer pass for a row that the primary accepted, such
	// as one on now(). They are empty if there is none, or the role is no superuser.
	// A View cannot be written at all without them.
	Uncheck, Recheck string
}

// Column is a column that the primary sends.
type Column struct {
	Name     string
	Number   int16
	TypeOID  uint32
	Modifier int32
	// Type is qualified and has no modifier. Base is Type without its domains.
	Type, Base string
	// Binary is set if every server reads the binary form of Base alike, and
	// runs no code of a user's to do so.
	Binary bool
	// Inert is set if reading a value of Base runs no code of a user's.
	Inert bool
	// Carrier is a string type from which no user has defined a cast to Base.
	Carrier string
	// Null, if set, is a NULL that passes for one of Type unchecked. An outer join puts those in a view.
	Null string
	// Always is set for GENERATED ALWAYS AS IDENTITY, which UPDATE cannot set.
	Always bool
	// Version changes when the column is altered, even to what it was.
	Version Version
}

// Version tells one state of a column's catalog entry from the next.
type Version struct {
	XID, Default uint32
	// Missing is set while old rows take the column's value from the catalog.
	Missing bool
}

// KeyColumn is one column of a key.
type KeyColumn struct {
	// Column is an index into Table.Columns.
	Column int
	// Equal is the index's own equality operator, and Collate its COLLATE clause.
	Equal, Collate string
}

// UserDefined reports whether the column's type is not built in.
func (c Column) UserDefined() bool { return c.TypeOID >= firstUserOID }

// Parse returns SQL that turns text into a value of the column.
func (c Column) Parse(text string) string { return c.Cast(text + "::" + c.Carrier) }

// Cast returns SQL that makes a value one of the column's type.
func (c Column) Cast(value string) string {
	if c.Null == "" {
		return value + "::" + c.Type
	}
	return fmt.Sprintf("CASE WHEN pg_catalog.num_nulls(%s)::pg_catalog.bool THEN %s ELSE %[1]s::%[3]s END", value, c.Null, c.Type)
}

// Stored returns SQL for the column of the table called t, without its domains.
func (c Column) Stored() string {
	if c.Base == c.Type {
		return "t." + server.Ident(c.Name)
	}
	return "t." + server.Ident(c.Name) + "::" + c.Base
}

// Prefilled reports whether a standby gets the table with its indexes, or even rows, in place,
// since it does not make it by CREATE TABLE.
func (t *Table) Prefilled() bool { return t.Member || t.View }

// Lock returns a statement that keeps the table from being rewritten or altered. LOCK TABLE would
// refuse a view, and a query that is planned may run the owner's code. This one is only parsed.
func (t *Table) Lock() string { return "WITH unused AS (SELECT FROM ONLY " + t.SQL() + ") SELECT" }

// Each joins what fn returns for every column.
func (t *Table) Each(fn func(i int, c Column) string) string {
	parts := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		parts[i] = fn(i, c)
	}
	return strings.Join(parts, ", ")
}

// Target returns the table and its columns as INSERT and COPY take them.
func (t *Table) Target() string {
	if len(t.Columns) == 0 {
		return t.SQL()
	}
	return t.SQL() + " (" + t.Each(func(_ int, c Column) string { return server.Ident(c.Name) }) + ")"
}

// KeyIs returns the condition that the table called t has the key whose
// columns are given as text by the SQL that fn returns.
func (t *Table) KeyIs(fn func(i int, k KeyColumn) string) string {
	terms := make([]string, len(t.Key))
	for i, k := range t.Key {
		c := t.Columns[k.Column]
		terms[i] = fmt.Sprintf("%s %s %s::%s::%s%s", c.Stored(), k.Equal, fn(i, k), c.Carrier, c.Base, k.Collate)
	}
	return strings.Join(terms, " AND ")
}

// Rereadable reports whether the primary can look rows up by a key from the stream.
func (t *Table) Rereadable() bool {
	for _, k := range t.Key {
		if !t.Columns[k.Column].Inert {
			return false
		}
	}
	return len(t.Key) > 0
}

// KeyIn returns the condition that the table called t has one of many keys,
// whose i-th columns are the text array in the i-th parameter.
func (t *Table) KeyIn() string {
	arrays := make([]string, len(t.Key))
	for i := range t.Key {
		arrays[i] = fmt.Sprintf("pg_catalog.unnest($%d::pg_catalog.text[]) AS k%d", i+1, i)
	}
	return fmt.Sprintf("EXISTS (SELECT FROM (SELECT %s) u WHERE %s)", strings.Join(arrays, ", "),
		t.KeyIs(func(i int, _ KeyColumn) string { return fmt.Sprintf("u.k%d", i) }))
}

// Owners returns the owner of each table that can be written.
func Owners(tables []*Table) (owners []uint32) {
	for _, t := range tables {
		if !t.Sealed {
			owners = append(owners, t.Owner)
		}
	}
	return owners
}

// OIDs returns the OID of each table.
func OIDs(tables []*Table) []uint32 {
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.OID
	}
	return oids
}
