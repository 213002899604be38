// Package testrun says how a test is being run: by whom, at what size, and how
// much of a log it may print when it fails.
package testrun
