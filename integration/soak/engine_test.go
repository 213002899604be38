package soak

import (
	"context"
	"fmt"
	"time"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
)

const stallThreshold = 3 * time.Second

// engine is what the soak needs to know of a kind of database.
type engine struct {
	name string
	// copyRate makes a copy last some seconds, and journalSize is as much as the load writes in a round or so.
	copyRate, journalSize int64
	mishaps               []mishap
	// install prepares a host whose disk is at dir. Each call of create makes an empty database there.
	install func(t harness.T, dir string) (create func(t harness.T, dir string) database)
}

// database is one database as its application and its operator see it.
type database interface {
	scenario.Database
	// prepare gives the primary's database its first schema and rows.
	prepare()
	// churn makes random changes of rows, and migrate of the schema too.
	churn(ctx context.Context, n int) error
	migrate(ctx context.Context, n int) error
	// dropBulk drops what Bulk has added.
	dropBulk()
	// suffer is like the strike of a kind.
	suffer(m mishap, dice int) (mend func())
	// revive starts a server that a full disk has brought down.
	revive()
	// agentEnv lists the variables that an agent needs.
	agentEnv() []string
}

// settings are short, so that guards fire within a fault. The supervisor stays
// out of reach, since it would hide a wedge that the other guards miss.
func (e engine) settings() harness.Settings {
	return harness.QuickReconnect().With(harness.Settings{
		"copy.max_rate": fmt.Sprintf("%dKiB", e.copyRate>>10), "journal.max_size": fmt.Sprintf("%dKiB", e.journalSize>>10),
		"heartbeat.interval": "300ms", "heartbeat.timeout": "2s", "timeouts.handshake": "1s",
		"timeouts.idle": "1500ms", "timeouts.copy_idle": stallThreshold.String(), "timeouts.supervisor": "10h",
		"timeouts.copy_stall": stallThreshold.String(), "timeouts.stream_stall": stallThreshold.String(),
	})
}
