package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/admin"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/web"
	"github.com/replagent/replagent/replication"
)

// Agent is one node, with its locks held and its database open.
type Agent struct {
	site site
	// given is the settings as they were read, with no path filled in.
	given        config.Config
	logger       *slog.Logger
	certificates certificates
	token        replication.Token
	node         node
	ports        ports
	commands     net.Listener
	isNewPrimary bool
	closers      []func() error
}

// Open makes the checks of [Check], except for the way to the primary, and
// then prepares the node. The fault may be nil.
func Open(ctx context.Context, cfg config.Config, fault *replication.Fault, logger *slog.Logger) (*Agent, error) {
	s, err := startingSite(cfg)
	if err != nil {
		return nil, err
	}
	a := &Agent{site: s, given: cfg, logger: logger}
	if err = a.claim(ctx); err == nil {
		err = a.openNode(ctx, fault)
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

// claim takes the port and the locks, once every check has passed.
func (a *Agent) claim(ctx context.Context) error {
	// A first agent would fail other checks too, and hide the real cause.
	if err := check.Err(a.site.checkLocks()); err != nil {
		return err
	}
	findings := a.site.preflight(ctx, true)
	open, found := a.site.listen(ctx)
	a.ports, a.closers, findings = open, append(a.closers, open.close), append(findings, found...)
	if err := check.Err(findings); err != nil {
		return err
	}
	for _, f := range findings {
		if f.Level == check.Note {
			a.logger.Info("note", "subject", f.Subject, "detail", f.Detail, "fix", f.Fix)
		}
	}
	release, err := a.site.lock()
	if err != nil {
		return err
	}
	a.closers = append(a.closers, release)
	return a.certificates.load(a.site.TLS)
}

// identify returns the node's record and token, and stores them if they are new.
func (a *Agent) identify(ctx context.Context) (record, replication.Token, error) {
	s := a.site
	stored, err := s.storedRecord()
	if err != nil {
		return record{}, replication.Token{}, err
	}
	a.isNewPrimary = stored == record{} && s.Role() == ha.RolePrimary
	token, err := s.loadToken(a.isNewPrimary)
	if err != nil {
		return record{}, token, err
	}
	if stored.contradicts(s) {
		a.logger.Warn("giving up the role of primary", "cluster", stored.Cluster)
		if _, err := s.forget(ctx, stored, a.logger); err != nil {
			return record{}, token, err
		}
		stored = record{}
	}
	r := s.withFile(stored)
	if stored == (record{}) {
		r = s.newRecord()
	}
	if r != stored {
		err = r.write(s.DataDir)
	}
	return r, token, err
}

func (a *Agent) openNode(ctx context.Context, fault *replication.Fault) error {
	r, token, err := a.identify(ctx)
	if err != nil {
		return err
	}
	s := a.site
	a.token = token
	if a.commands, err = admin.Listen(ctx, s.DataDir); err != nil {
		return err
	}
	a.closers = append(a.closers, func() error { return closeListener(a.commands) })
	options := s.options(token, a.logger)
	options.DialTLS, options.Fault = a.certificates.client(s.TLS.Mode, token), fault
	if !s.HA.Witness {
		env := s.env(r, a.logger)
		if err := makePrivate(env.dir); err != nil {
			return err
		}
		db := s.engine.open(env)
		a.closers, options.Engine = append(a.closers, db.Close), db
	}
	if a.ports.peers != nil {
		options.Listener, options.TLS = a.ports.peers, a.certificates.server(s.TLS.Mode, token)
		options.Advertise = s.advertised(a.ports.peers.Addr().(*net.TCPAddr))
	}
	a.node.Node, err = replication.New(options)
	return err
}

func (s site) options(token replication.Token, logger *slog.Logger) replication.Options {
	options := replication.Options{
		Name: s.Name, Token: token, Dir: s.DataDir, JournalMaxSize: s.JournalMaxSize, Tuning: s.Tuning, Logger: logger,
		Follow: s.Follow, Overwrite: s.Overwrite, Voter: s.HA.Voter, AutoFailover: s.HA.Failover == config.FailoverAuto,
	}
	if !s.HA.Witness {
		options.Kind = s.engine.name()
	}
	return options
}

// Run replicates and answers commands until ctx ends, or the application does.
// It returns nil unless something failed.
func (a *Agent) Run(ctx context.Context) error {
	a.logger.Info("started", "name", a.site.Name, "role", a.node.Status().Role, "engine", a.site.engine.name(), "data_dir", a.site.DataDir)
	if a.ports.peers != nil {
		a.logger.Info("listening", "address", a.ports.peers.Addr().String())
	}
	// The node outlasts the application, to replicate what that commits as it stops.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, running := errgroup.WithContext(running)
	group.Go(func() error {
		defer stop()
		return a.node.Run(running)
	})
	group.Go(func() error { return admin.Serve(running, a.commands, a.node) })
	if a.ports.http != nil {
		a.logger.Info("serving http", "address", a.ports.http.Addr().String())
		group.Go(func() error { return web.Serve(running, a.ports.http, a.node.Status) })
	}
	if a.site.OnRoleChange != "" {
		group.Go(func() error {
			a.tellRoles(running)
			return nil
		})
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	var err error
	if a.site.Exec == "" {
		<-ctx.Done()
	} else {
		err = a.runApplication(ctx)
		a.drain(running)
	}
	stop()
	return errors.Join(err, group.Wait())
}

// Status returns the node's view of itself.
func (a *Agent) Status() replication.Status { return a.node.Status() }

// Reload applies the settings that can change while the agent runs, and logs
// those that cannot. After an error nothing has changed.
func (a *Agent) Reload(cfg config.Config) error {
	token, err := readToken(a.site.TokenFile)
	if err != nil {
		return fmt.Errorf("read the token: %w", err)
	}
	if cfg.TLS.Mode == a.site.TLS.Mode {
		if err := a.certificates.load(cfg.TLS); err != nil {
			return err
		}
	}
	a.token.Replace(token)
	a.node.Retune(cfg.Tuning)
	for _, key := range a.given.NeedsRestart(cfg) {
		a.logger.Warn("setting needs a restart", "key", key)
	}
	return nil
}

// Close closes the database and releases the locks. Run must have returned.
func (a *Agent) Close() (err error) {
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	a.closers = nil
	return err
}
