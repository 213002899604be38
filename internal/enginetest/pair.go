package enginetest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

// patience bounds every wait. It is far beyond what a loaded machine needs.
const patience = 2 * time.Minute

// Source is a replication.Source that is closed when its node stops.
type Source interface {
	replication.Source
	io.Closer
}

// Target is a replication.Target that is closed when its node stops.
type Target interface {
	replication.Target
	io.Closer
}

// Opener opens an engine on one database, anew for each run of its node.
type Opener interface {
	OpenSource(ctx context.Context, cluster stream.ClusterID, log *slog.Logger) (Source, error)
	OpenTarget(ctx context.Context, overwrite bool, log *slog.Logger) (Target, error)
}

// Pair is a primary and a standby that can each be stopped and started again.
// The options apply from a node's next start. Both stop when the test ends.
type Pair struct {
	Network        *Network
	PrimaryOptions replication.PrimaryOptions
	StandbyOptions replication.StandbyOptions
	Primary        *replication.Primary
	Standby        *replication.Standby
	// Patience bounds each wait.
	Patience time.Duration

	t                        *testing.T
	source, target           Opener
	stopPrimary, stopStandby func() error
	standbyEnded             chan struct{}
}

// NewPair prepares a pair with the default tuning, and starts nothing.
func NewPair(t *testing.T, primary, standby Opener) *Pair {
	t.Helper()
	p := &Pair{Network: &Network{}, Patience: patience, t: t, source: primary, target: standby}
	token := replication.NewToken()
	options := func(name string) replication.Options {
		return replication.Options{
			Name: name, NodeID: rand.Text(), Engine: "test", Token: token, JournalDir: t.TempDir(),
			Tuning: replication.DefaultTuning(), Dial: p.Network.Dial,
			Logger: slog.New(slog.NewTextHandler(t.Output(), nil)).With("node", name),
		}
	}
	p.PrimaryOptions = replication.PrimaryOptions{
		Options: options("a"), Cluster: stream.ClusterID(rand.Text()), TLS: token.ServerTLS(),
	}
	p.StandbyOptions = replication.StandbyOptions{
		Options: options("b"), Follow: []string{"wss://127.0.0.1:7400"}, DialTLS: token.ClientTLS(),
	}
	t.Cleanup(func() {
		p.StopStandby()
		p.StopPrimary()
	})
	return p
}

// Start starts both nodes.
func (p *Pair) Start() {
	p.t.Helper()
	p.StartPrimary()
	p.StartStandby()
}

// StartPrimary starts the primary.
func (p *Pair) StartPrimary() {
	p.t.Helper()
	opts := p.PrimaryOptions
	source, err := p.source.OpenSource(p.t.Context(), opts.Cluster, opts.Logger)
	require.NoError(p.t, err)
	opts.Source, opts.Listener = source, p.Network.Listen()
	p.Primary, err = replication.NewPrimary(opts)
	require.NoError(p.t, err)
	p.stopPrimary, _ = launch(p.Primary.Run, source)
}

// StartStandby starts the standby.
func (p *Pair) StartStandby() {
	p.t.Helper()
	opts := p.StandbyOptions
	target, err := p.target.OpenTarget(p.t.Context(), opts.Overwrite, opts.Logger)
	require.NoError(p.t, err)
	opts.Target = target
	p.Standby, err = replication.NewStandby(opts)
	require.NoError(p.t, err)
	p.stopStandby, p.standbyEnded = launch(p.Standby.Run, target)
}

func launch(run func(context.Context) error, engine io.Closer) (stop func() error, ended chan struct{}) {
	ctx, cancel := context.WithCancel(context.Background())
	ended = make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = errors.Join(run(ctx), engine.Close())
	}()
	return func() error {
		cancel()
		<-ended
		return err
	}, ended
}

// StopPrimary stops the primary, if it runs, and expects no error.
func (p *Pair) StopPrimary() { p.t.Helper(); p.stop(&p.stopPrimary) }

// StopStandby stops the standby, if it runs, and expects no error.
func (p *Pair) StopStandby() { p.t.Helper(); p.stop(&p.stopStandby) }

func (p *Pair) stop(node *func() error) {
	p.t.Helper()
	if stop := *node; stop != nil {
		*node = nil
		require.NoError(p.t, stop())
	}
}

// StandbyError waits for the standby to give up, and returns why it did.
func (p *Pair) StandbyError() error {
	p.t.Helper()
	select {
	case <-p.standbyEnded:
	case <-time.After(p.Patience):
		require.FailNow(p.t, "the standby is still running", "%+v", p.Standby.Status())
	}
	stop := p.stopStandby
	p.stopStandby = nil
	return stop()
}

// Wait returns once the standby has all that the primary has committed.
func (p *Pair) Wait() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), p.Patience)
	defer cancel()
	if err := p.Standby.Wait(ctx); err != nil {
		require.NoError(p.t, err, "standby: %+v\nprimary: %+v", p.Standby.Status(), p.Primary.Status())
	}
}

// Until returns the standby's status once it meets a condition.
func (p *Pair) Until(condition func(replication.Status) bool) replication.Status {
	p.t.Helper()
	for deadline := time.Now().Add(p.Patience); ; time.Sleep(10 * time.Millisecond) {
		status := p.Standby.Status()
		if condition(status) {
			return status
		}
		if time.Now().After(deadline) {
			require.FailNow(p.t, "the standby never met the condition", "%+v", status)
		}
	}
}
