// Package postgres tests the real program against real PostgreSQL servers,
// and holds the sample application that those tests and the benchmarks share.
package postgres
