package terminal

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"
)

// LogStyle is the level and format of a logger, which can change while it is
// in use. The zero value is text at the Info level.
type LogStyle struct {
	level slog.LevelVar
	json  atomic.Bool
}

// Set changes the style of every logger made from s.
func (s *LogStyle) Set(level slog.Level, json bool) {
	s.level.Set(level)
	s.json.Store(json)
}

// Logger returns a logger that follows s.
func (s *LogStyle) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: &s.level}
	return slog.New(switched{s, slog.NewTextHandler(w, options), slog.NewJSONHandler(Lines(w), options)})
}

type switched struct {
	style      *LogStyle
	text, json slog.Handler
}

func (h switched) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h switched) Handle(ctx context.Context, r slog.Record) error {
	if h.style.json.Load() {
		return h.json.Handle(ctx, r)
	}
	return h.text.Handle(ctx, r)
}

func (h switched) WithAttrs(attrs []slog.Attr) slog.Handler {
	return switched{h.style, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs)}
}

func (h switched) WithGroup(name string) slog.Handler {
	return switched{h.style, h.text.WithGroup(name), h.json.WithGroup(name)}
}
