// Package gate keeps the application from reusing WAL frames that the agent
// has yet to read, without holding up its checkpoints as an open read
// transaction would.
//
// It works with the locks of the -shm file, and always holds one of two:
//
//   - a guard, a shared lock on read slot 2, 3 or 4. The log cannot start
//     again, so its frames stay in place. Checkpoints go on, because the slot's
//     mark is unused or recent.
//   - slot 0, once every frame is both read and checkpointed. The log can
//     start again, but no checkpoint can run, so it cannot do so twice.
//
// The next lock is taken before the last is released. The writer's lock is
// never taken, since that is what gives an application SQLITE_BUSY.
package gate
