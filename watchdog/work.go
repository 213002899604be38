package watchdog

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Work is how a slow task tells the guards that it is not a stalled one. The
// zero value is ready, and it is safe for concurrent use.
type Work struct {
	count atomic.Uint64

	mu    sync.Mutex
	waits []*string
}

// Advance records n more units of work that has no other visible result yet,
// such as pages hashed or index tuples built. Only the change matters, so the
// unit is free, but it must never be called merely because time has passed.
func (w *Work) Advance(n uint64) { w.count.Add(n) }

// Count returns the units recorded so far.
func (w *Work) Count() uint64 { return w.count.Load() }

// Wait records that the task waits for something outside the agent, named in
// an operator's words, until done is called. No guard fires meanwhile, since
// starting again would only rejoin the same queue.
func (w *Work) Wait(on string) (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits = append(w.waits, &on)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waits = slices.DeleteFunc(w.waits, func(s *string) bool { return s == &on })
	}
}

// WaitingOn names the current waits, or returns "" if there is none.
func (w *Work) WaitingOn() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var names []string
	for _, on := range w.waits {
		if !slices.Contains(names, *on) {
			names = append(names, *on)
		}
	}
	return strings.Join(names, "; ")
}
