// Package soak puts a primary and three standbys through a long storm of random
// faults, under writes and schema changes, and fails if a standby wedges or
// differs, or an agent exits or leaks. `make soak` runs it.
//
// A run is a series of rounds. Each replaces a standby by an empty one and may
// leave another behind the journal, so that faults land in copies and resyncs
// too. It plays some overlapping faults, mends them all, and then requires every
// standby to catch up with no help and to equal the primary. The seed fixes the
// faults and their order, but not what the agents are doing when each strikes.
package soak
