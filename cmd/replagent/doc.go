// Command replagent keeps live replicas of SQLite and PostgreSQL databases.
package main
