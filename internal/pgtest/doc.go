// Package pgtest starts scratch PostgreSQL servers for tests.
//
// Each server listens on loopback, lives in a temporary directory and ends
// with its test, or with the test process if that dies first. Under root it
// runs as the user nobody. No server that the package did not start is ever
// contacted.
//
// Three variables steer it:
//
//	REPLAGENT_TEST_PG_DIRS     bin directories of the servers, separated as in PATH.
//	                           When it is set, missing programs fail a test; otherwise they skip it.
//	REPLAGENT_TEST_PG_VERSION  the major version for tests that name none; default: the newest.
//	TMPDIR                     where the servers' files go.
package pgtest
