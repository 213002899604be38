// Package owner runs statements on a standby with no more rights than an
// object's owner has.
//
// Writing a row can evaluate what the table's owner wrote: a CHECK, a domain,
// an index expression, a generated column. SET ROLE would not contain that code,
// since it can RESET ROLE. So each owner has a SECURITY DEFINER function, in a
// schema that it cannot reach, through which such statements go.
//
// That code could still leave something in the session for the agent to run
// later with its own rights: a setting, a prepared statement under one of the
// agent's names, a held cursor or a deferred trigger. So a second function
// resets the first and refuses the others, in the same statement. A session in
// which anything failed is never used again.
package owner
