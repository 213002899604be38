// Package watchdog derives deadlines from phase and progress. It knows no
// sockets and no SQL.
//
// A [Guard] is fed from inside a session and fires when the feeding stops.
// [Idle] is a Guard whose threshold widens during a copy. [Supervise] needs no
// feeding: it looks at progress from outside, and so catches a session that
// has stopped running its own guards. [Escalation] widens a threshold that
// keeps firing at one place, and [Work] lets a slow task show that it is alive.
//
// All times are monotonic, so stepping the wall clock has no effect.
package watchdog
