package capture

import (
	"sync/atomic"

	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/ddl"
	"github.com/replagent/replagent/replication/stream"
)

// commands is what the appender knows of the schema changes that triggers have captured.
type commands struct {
	ddl.Capture
	// advice ends each Drift if there are no triggers.
	advice string
	// own has the ids of the agent's relations, such as a log that has been dropped since.
	own map[uint32]bool
	// pending is set while the open journal transaction has a command.
	pending bool

	// generation is the id of the schema, counting what is not committed yet.
	generation atomic.Uint64
	// last is the end of the newest journal transaction that changed the generation.
	last atomic.Pointer[stream.Position]
}

func (c *commands) followed() bool { return c.Log != 0 }

// follow prepares the appender for what triggers, if any, have written.
func (a *appender) follow(triggers ddl.Capture, role string) {
	c := &a.commands
	if c.Capture = triggers; !c.followed() {
		c.advice = " (for schema changes to replicate, run " + ddl.Enable(role) + " on the primary and restart its agent)"
	}
	c.generation.Store(a.mark.Schema)
	head := a.journal.Head().Position
	c.last.Store(&head)
}

func (a *appender) driftRecord(what string) []byte {
	return change.DriftRecord(what + a.commands.advice)
}

// writeEntry writes what a change to the log stands for.
func (a *appender) writeEntry(id uint32, message []byte) error {
	if id != a.commands.Log || change.Kind(message[0]) != change.Insert {
		return nil
	}
	altered, err := ddl.Translate(message, func(record []byte) error {
		a.enter()
		// A standby commits here, since a value added to an enum cannot be used until then.
		a.commands.pending = true
		return a.write(record)
	})
	if altered {
		a.turn(a.mark.Schema + 1)
	}
	return err
}

// turn gives the schema a new id.
func (a *appender) turn(id uint64) {
	a.mark.Schema = id
	a.commands.last.Store(nil)
	a.commands.generation.Store(id)
}

// committed is called at each commit of the journal.
func (c *commands) committed(at stream.Position) {
	c.pending = false
	c.last.CompareAndSwap(nil, &at)
}
