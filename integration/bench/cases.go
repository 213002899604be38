package main

// benchCase is one question that the benchmark answers.
type benchCase struct {
	name  string
	about string
	run   func(b *bench)
}

// cases lists every case in the order that they run.
func cases() []benchCase {
	return []benchCase{
		sqliteCopyCase(),
		sqliteLatencyCase(),
		sqliteWriterCase(),
		sqliteIdleCase(),
		sqliteMemoryCase(),
		sqliteFailoverCase(),
		postgresCopyCase(),
		postgresTablesCase(),
		postgresBacklogCase(),
		postgresLatencyCase(),
		postgresTransactionCase(),
		postgresVerifyCase(),
		postgresFailoverCase(),
		postgresSwitchoverCase(),
		postgresMajorityCase(),
	}
}
