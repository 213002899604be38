// Package standby keeps a database as a replica: it implements replication.Target.
//
// All its state is in the schema replagent of that database, and commits with
// the rows that it stands for: a part's progress with the part's rows, a step of
// the finish with what it built, a position with the changes before it. So
// after any crash the database itself says exactly what it holds.
package standby
