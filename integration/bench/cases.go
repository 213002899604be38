package main

import "slices"

// benchCase is one question that the benchmark answers.
type benchCase struct {
	name  string
	about string
	run   func(b *bench)
}

// cases lists every case in the order that they run.
func cases() []benchCase {
	return slices.Concat(
		sqliteCopyCases(),
		sqliteBacklogCases(),
		[]benchCase{
			sqliteLatencyCase(),
			sqliteWriterCase(),
			sqliteVerifyCase(),
			sqliteRestartCase(),
			sqliteIdleCase(),
			sqliteMemoryCase(),
			sqliteFailoverCase(),
		},
		postgresCopyCases(),
		postgresBacklogCases(),
		postgresMajorityCases(),
		[]benchCase{
			postgresLatencyCase("postgres-latency", network{}),
			postgresLatencyCase("postgres-latency-wan", wideArea()),
			postgresFanoutCase(),
			postgresTransactionCase(),
			postgresVerifyCase(),
			postgresRestartCase(),
			postgresFailoverCase(),
			postgresSwitchoverCase(),
		})
}
