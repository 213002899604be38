package digest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/postgres/schema"
	"github.com/replagent/replagent/internal/postgres/server"
)

// maxKeyText is how much of a key, or of a row with none, an operator is shown.
const maxKeyText = 200

// The expressions are about a table called t. They name every function and
// operator in full, since some run under the application's search path.

// Row returns SQL for the 64-bit hash of a row.
func Row(t *schema.Table) string { return hash(t.Columns) }

// Bucket returns SQL for which of n buckets a row is in.
func Bucket(t *schema.Table, n int) string { return bucketOf(hash(keyColumns(t)), n) }

// Scheme is equal for two tables if their rows are hashed and dealt alike.
func Scheme(t *schema.Table) uint64 { return xxh3.HashString(Row(t) + Bucket(t, 1)) }

func bucketOf(hash string, n int) string {
	return fmt.Sprintf("pg_catalog.int8mod(pg_catalog.int8and(%s, 9223372036854775807), %d)", hash, n)
}

// In returns the condition that a row is in one of the buckets of a set.
func In(t *schema.Table, set Set) string {
	return fmt.Sprintf(`pg_catalog.get_bit('\x%x'::pg_catalog.bytea, %s)::pg_catalog.bool`, set.Bits, Bucket(t, set.Buckets))
}

func keyColumns(t *schema.Table) []schema.Column {
	if len(t.Key) == 0 {
		return t.Columns
	}
	columns := make([]schema.Column, len(t.Key))
	for i, k := range t.Key {
		columns[i] = t.Columns[k.Column]
	}
	return columns
}

// keyText returns SQL for a row's key as an operator sees it.
func keyText(t *schema.Table) string {
	var names []string
	for _, c := range keyColumns(t) {
		names = append(names, "t."+server.Ident(c.Name))
	}
	key := strings.Join(names, ", ")
	if len(t.Key) != 1 {
		key = "ROW(" + key + ")"
	}
	return fmt.Sprintf("pg_catalog.left(pg_catalog.concat(%s), %d)", key, maxKeyText)
}

// hash combines a hash of each column, under a seed of its own.
//
// Printing a value is exact for every type, and runs no cast that a user could
// define, but it is slow, so the commonest types have a way around it. Their
// own hash functions serve only where they lose nothing: that of numeric ignores
// the sign and the scale, and those of int8 and of times keep 32 bits. Floats are
// printed, because the stream does not carry the bits of a NaN.
func hash(columns []schema.Column) string {
	// A table that inherits may have its columns in another order once restored.
	columns = slices.SortedFunc(slices.Values(columns), func(a, b schema.Column) int { return cmp.Compare(a.Name, b.Name) })
	var terms, packed []string
	add := func(format string, value string, seed int) {
		terms = append(terms, "coalesce(pg_catalog."+fmt.Sprintf(format, value, seed+1)+", 0)")
	}
	for i, c := range columns {
		switch base := strings.Trim(strings.TrimPrefix(c.Base, "pg_catalog."), `"`); {
		case !strings.HasPrefix(c.Base, "pg_catalog."):
			add(printed, "t."+server.Ident(c.Name), i)
		case base == "bool" || base == "int2" || base == "int4":
			add("hashint4extended(%s::pg_catalog.int4, %d)", c.Stored(), i)
		case base == "int8":
			add("hashint4extended(%[2]d, %[1]s)", c.Stored(), i) // all of a seed's bits count
		case base == "text" || base == "varchar":
			add(`hashtextextended(%s COLLATE pg_catalog."C", %d)`, c.Stored(), i)
		case base == "uuid":
			add("uuid_hash_extended(%s, %d)", c.Stored(), i)
		case base == "bytea" || base == "date":
			packed = append(packed, c.Stored())
		case base == "numeric" || base == "timestamp" || base == "timestamptz":
			packed = append(packed, fmt.Sprintf("pg_catalog.%s_send(%s)", base, c.Stored()))
		default:
			add(printed, "t."+server.Ident(c.Name), i)
		}
	}
	if len(packed) > 0 {
		// Before version 18, bytes can be hashed only as a field of a record.
		add("hash_record_extended(ROW(%s), %d)", strings.Join(packed, ", "), len(columns))
	}
	// Mixing once more keeps a sum from missing two rows that have swapped a value.
	return "pg_catalog.hashint4extended(0, " + cmp.Or(strings.Join(terms, " OPERATOR(pg_catalog.#) "), "0") + ")"
}

// printed gives a NULL, which prints as nothing, a seed that no value has.
const printed = `hashtextextended(pg_catalog.concat(%[1]s) COLLATE pg_catalog."C", pg_catalog.int4shl(%[2]d, pg_catalog.int4mul(16, pg_catalog.num_nulls(%[1]s))))`
