// Package schema reads what a database consists of.
//
// [ReadTables] describes tables from the catalog, on either end: their columns,
// the key that finds a row, and whether writing a row runs code of the table's
// owner. [Read] adds the statements that recreate everything,
// as pg_dump writes them. [Fingerprint] tells cheaply that nothing has changed,
// and [Schema.Changes] says what has.
package schema
