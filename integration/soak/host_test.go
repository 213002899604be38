package soak

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/replication"
)

type hostID int

const (
	primary hostID = iota
	// veteran is a standby whose agent lives through the whole run.
	veteran
	// regular is a standby that is replaced now and then.
	regular
	// newcomer is a standby that is replaced in every round.
	newcomer
	hostCount
)

func (id hostID) String() string { return [...]string{"primary", "veteran", "regular", "newcomer"}[id] }

const (
	diskSize = 1 << 30
	// answerLimit ends a question to an agent or a server that is frozen.
	answerLimit = 2 * time.Second
)

// host is a disk with a database and its agent.
type host struct {
	id hostID
	// disk is nil if this user may not mount.
	disk *harness.Disk
	db   database
	// link is a standby's way to the primary.
	link    *proxy.Proxy
	agent   *harness.Agent
	killed  bool
	copying atomic.Bool
	// verified counts the comparisons that faults let finish.
	verified atomic.Int64
	// judged is the time of its last checkpoint, and zero before the first.
	judged time.Time
	// usage has what each process of its agents held at the checkpoints.
	usage map[*harness.Process][]usage

	t      harness.T
	engine engine
	token  string
	dir    string
	create func(t harness.T, dir string) database
	tenant *tenant
}

// tenant owns a host's database and agent, which may end before the test does.
type tenant struct {
	harness.T
	cleanups []func()
}

func (t *tenant) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *tenant) leave() {
	cleanups := t.cleanups
	t.cleanups = nil
	// Deferred, so that one which fails does not keep the others from running.
	for _, cleanup := range cleanups {
		defer cleanup()
	}
}

func newHost(t harness.T, e engine, id hostID, token string) *host {
	h := &host{id: id, t: t, engine: e, token: token, tenant: &tenant{T: t}, usage: map[*harness.Process][]usage{}}
	if h.disk = harness.NewDisk(t, diskSize); h.disk != nil {
		h.dir = h.disk.Dir
	} else {
		h.dir = harness.Dir(t)
	}
	h.create = e.install(t, h.dir)
	t.Cleanup(h.tenant.leave)
	return h
}

func (h *host) startPrimary() {
	options, dataDir := h.moveIn()
	h.db.prepare()
	h.start(harness.NewMember(h.tenant, h.token, options), dataDir)
	h.agent.AwaitReady()
}

// startStandby starts an empty standby in place of any earlier one.
func (h *host) startStandby(primary *harness.Agent) {
	options, dataDir := h.moveIn()
	h.link = proxy.Start(h.tenant, primary.Addr)
	options.Via = h.link.Addr()
	h.start(harness.NewStandby(h.tenant, primary, options), dataDir)
	harness.Background(h.tenant, h.read)
}

// moveIn clears the host and makes an empty database on it.
func (h *host) moveIn() (options harness.Options, dataDir string) {
	h.tenant.leave()
	dir := filepath.Join(h.dir, "tenant")
	require.NoError(h.t, os.Mkdir(dir, 0o755))
	h.tenant.Cleanup(func() { require.NoError(h.t, os.RemoveAll(dir)) })
	h.db, dataDir = h.create(h.tenant, dir), filepath.Join(dir, "data")
	own := harness.Settings{"data_dir": strconv.Quote(dataDir), "http": harness.ReserveAddr(h.tenant)}
	return harness.Options{
		Name: h.id.String(), DB: h.db.Address(), Env: h.db.agentEnv(), Plain: true,
		Settings: h.engine.settings().With(own),
	}, dataDir
}

// start returns once the agent answers: a very first start may refuse what a later one waits for.
func (h *host) start(agent *harness.Agent, dataDir string) {
	h.agent, h.judged, agent.DataDir = agent, time.Time{}, dataDir
	agent.Start()
	agent.Status()
}

func (h *host) requireAlive() {
	require.True(h.t, h.killed || h.agent.Running(), "the agent on %s has exited by itself", h.id)
}

func (h *host) written(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return h.db.Written(ctx)
}

func (h *host) status(ctx context.Context) (replication.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return admin.Client{Dir: h.agent.DataDir}.Status(ctx)
}
