// Package scenario holds the tests of links, guards and restarts that every
// engine must pass with real processes. An engine's test package describes
// its databases with an [Engine] and calls [Run], and for the tests of failover
// with a [Failover] and calls [RunFailover].
package scenario
