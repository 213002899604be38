package enginetest

import (
	"context"
	"log/slog"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
	"github.com/replagent/replagent/watchdog"
)

// stepFinished comes after a Finish that has succeeded, before the core hears of it.
const stepFinished Step = "finished"

// hooked is a database whose engine calls at before each chunk is sent, and before
// End, Commit and Finish. The engine can neither be compared nor change role.
type hooked struct {
	Database
	at func(ctx context.Context, step Step) error
}

// hook puts at between both nodes and their engines.
func (s *suite) hook(at func(ctx context.Context, step Step) error) {
	s.A.Database, s.B.Database = hooked{s.primary, at}, hooked{s.standby, at}
}

func (h hooked) OpenEngine(overwrite bool, log *slog.Logger) Engine {
	return hookedEngine{h.Database.OpenEngine(overwrite, log), h}
}

type hookedEngine struct {
	Engine
	hooks hooked
}

func (e hookedEngine) OpenSource(ctx context.Context, cluster stream.ClusterID) (replication.Source, error) {
	source, err := e.Engine.OpenSource(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return hookedSource{source, e.hooks}, nil
}

func (e hookedEngine) OpenTarget(ctx context.Context) (replication.Target, error) {
	target, err := e.Engine.OpenTarget(ctx)
	if err != nil {
		return nil, err
	}
	return hookedTarget{target, e.hooks}, nil
}

type hookedSource struct {
	replication.Source
	hooks hooked
}

func (s hookedSource) Read(ctx context.Context, req copy.Request, send func([]byte, copy.Progress) error, work *watchdog.Work) error {
	return s.Source.Read(ctx, req, func(data []byte, reached copy.Progress) error {
		if err := s.hooks.at(ctx, StepRead); err != nil {
			return err
		}
		return send(data, reached)
	}, work)
}

func (s hookedSource) End(ctx context.Context, cursor copy.Cursor, work *watchdog.Work) (stream.Position, error) {
	if err := s.hooks.at(ctx, StepEnd); err != nil {
		return stream.Position{}, err
	}
	return s.Source.End(ctx, cursor, work)
}

type hookedTarget struct {
	replication.Target
	hooks hooked
}

func (t hookedTarget) OpenPart(ctx context.Context, part int, work *watchdog.Work) (copy.PartWriter, error) {
	writer, err := t.Target.OpenPart(ctx, part, work)
	if err != nil {
		return nil, err
	}
	return hookedWriter{writer, func() error { return t.hooks.at(ctx, StepCommit) }}, nil
}

func (t hookedTarget) Finish(ctx context.Context, history stream.History, end stream.Position, work *watchdog.Work) (stream.Position, error) {
	if err := t.hooks.at(ctx, StepFinish); err != nil {
		return stream.Position{}, err
	}
	at, err := t.Target.Finish(ctx, history, end, work)
	if err != nil {
		return at, err
	}
	return at, t.hooks.at(ctx, stepFinished)
}

type hookedWriter struct {
	copy.PartWriter
	beforeCommit func() error
}

func (w hookedWriter) Commit(reached copy.Progress) error {
	if err := w.beforeCommit(); err != nil {
		return err
	}
	return w.PartWriter.Commit(reached)
}
