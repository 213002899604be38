package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// scope stands in for a test, as the owner of what the harness starts.
type scope struct {
	ctx    context.Context
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

// inScope runs body, cleans up after it, and reports whether nothing failed.
func inScope(ctx context.Context, body func(*scope)) bool {
	ctx, cancel := context.WithCancel(ctx)
	s := &scope{ctx: ctx}
	contain(func() { body(s) })
	cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		contain(cleanup)
	}
	return !s.Failed()
}

// contain gives step a goroutine for FailNow to end.
func contain(step func()) {
	var running sync.WaitGroup
	running.Go(step)
	running.Wait()
}

func (s *scope) Helper() {}

func (s *scope) Context() context.Context { return s.ctx }

func (s *scope) Failed() bool { return s.failed.Load() }

func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *scope) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}
