// Package demo shows the agent at work on temporary SQLite files.
//
// The primary and the standby are real agents in processes of their own, and
// this process is the application. Everything that it reports is read from
// their logs and sockets, or from the databases.
package demo
