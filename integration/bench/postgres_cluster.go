package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
	"github.com/replagent/replagent/replication"
)

const (
	writesTable = `CREATE TABLE writes(id bigserial PRIMARY KEY);`
	// reconnectPause is how long a client rests after no host would take its write.
	reconnectPause = 10 * time.Millisecond
	witness        = -1
)

// host is a server and whatever manages its role.
type host struct {
	db pgtest.Database
	// agent is nil under Patroni.
	agent *harness.Agent
	// freeze stops all of its processes, and promote returns once it has been handed the primary's role.
	freeze, promote func()
}

// hosts is a cluster. The first is the primary, and the others have caught up.
type hosts []host

// replagentHosts starts an agent on a durable server of each version, and a witness where that is given in its place.
func replagentHosts(t harness.T, settings harness.Settings, schema string, versions ...int) (all hosts) {
	var agents []*harness.Agent
	token := replication.NewToken().Reveal()
	for i, version := range versions {
		opts := harness.Options{Name: fmt.Sprint("node", i), Settings: settings.With(nil), Plain: true}
		var db pgtest.Database
		if version == witness {
			opts.Settings["ha.witness"] = "true"
		} else {
			db = durableDatabase(t, version)
			opts.DB, opts.Env = db.URL(), []string{"PATH=" + db.Server.Programs.SearchPath()}
		}
		if i == 0 {
			db.Script(t, schema)
		} else {
			opts.Settings["follow"] = "wss://" + agents[0].Addr
		}
		agent := harness.NewMember(t, token, opts)
		agent.Start()
		agent.AwaitReady()
		if agents = append(agents, agent); version != witness {
			all = append(all, replagentHost(t, agent, db))
		}
	}
	for _, agent := range agents {
		agent.AwaitStatus("the whole cluster", func(s replication.Status) bool {
			return s.Ready && len(s.Members) == len(agents) && s.Failover.Armed == (settings["ha.failover"] == "auto")
		})
	}
	return all
}

func durableDatabase(t harness.T, version int) pgtest.Database {
	return pgtest.Start(t, pgtest.Options{Version: version, Settings: []string{pgtest.Durable}}).CreateDatabase(t)
}

func replagentHost(t harness.T, agent *harness.Agent, db pgtest.Database) host {
	return host{db: db, agent: agent,
		freeze: func() {
			agent.Signal(syscall.SIGSTOP)
			db.Server.Freeze(t)
		},
		promote: func() {
			agent.AwaitReady()
			result := agent.Run("promote")
			require.Zero(t, result.Code, result.Stderr)
		},
	}
}

// client writes to whichever host will have it, as libpq finds one.
type client struct {
	hosts hosts
	conn  *pgconn.PgConn
}

func (h hosts) client(t harness.T) *client {
	c := &client{hosts: h}
	t.Cleanup(c.close)
	return c
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.Close(context.Background())
		c.conn = nil
	}
}

// write returns once a commit is acknowledged, or ctx ends.
func (c *client) write(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(reconnectPause) {
		for _, h := range c.hosts {
			if c.conn == nil {
				c.conn, _ = pgconn.Connect(ctx, h.db.URL()+"&target_session_attrs=read-write") // it is tried again
			}
		}
		if c.conn != nil && c.conn.Exec(ctx, "INSERT INTO writes DEFAULT VALUES").Close() == nil {
			return nil
		}
		c.close()
	}
	return ctx.Err()
}
