package ha

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrHeartbeat is the cause of a LossError in which the primary fell silent.
var ErrHeartbeat = errors.New("no heartbeat from the primary")

// LossError is the one event in which a session's primary is given up.
type LossError struct {
	// Cause is ErrHeartbeat, or what closed the control link.
	Cause            error
	Timeout, Silence time.Duration
}

func (l *LossError) Error() string {
	if errors.Is(l.Cause, ErrHeartbeat) {
		return fmt.Sprintf("%v for %s (timeout %s)", l.Cause, l.Silence.Round(time.Millisecond), l.Timeout)
	}
	return fmt.Sprintf("the control link closed: %v", l.Cause)
}

func (l *LossError) Unwrap() error { return l.Cause }

// Controller runs a standby's liveness check in one loop that lasts as long
// as the agent, so following a primary starts no goroutine and no timer that
// could outlive its session.
type Controller struct {
	heartbeat func() Heartbeat
	changed   chan struct{}

	mu      sync.Mutex
	current *Session
}

// NewController returns a controller that asks for its settings at each poll.
func NewController(heartbeat func() Heartbeat) *Controller {
	return &Controller{heartbeat: heartbeat, changed: make(chan struct{}, 1)}
}

// Session is the controller's watch on one control link.
type Session struct {
	controller *Controller
	lost       func(*LossError)
	liveness   Liveness // guarded by controller.mu
}

// Follow begins to watch a primary whose hello has just arrived, in place of
// any earlier one. It calls lost at most once, and lost must not block.
func (c *Controller) Follow(lost func(*LossError)) *Session {
	s := &Session{controller: c, lost: lost, liveness: NewLiveness(c.heartbeat(), time.Now())}
	c.mu.Lock()
	if c.current != nil {
		c.current.liveness.Close()
	}
	c.current = s
	c.mu.Unlock()
	select {
	case c.changed <- struct{}{}:
	default:
	}
	return s
}

// Heard records a message from the primary, on either link.
func (s *Session) Heard() {
	s.controller.mu.Lock()
	defer s.controller.mu.Unlock()
	s.liveness.Heard(time.Now())
}

// Silence returns how long the primary has said nothing in this session.
func (s *Session) Silence() time.Duration {
	s.controller.mu.Lock()
	defer s.controller.mu.Unlock()
	return s.liveness.Silence(time.Now())
}

// Closed records that the control link has closed.
func (s *Session) Closed(cause error) {
	s.controller.mu.Lock()
	first := s.liveness.Close()
	s.controller.mu.Unlock()
	if first {
		s.report(cause)
	}
}

func (s *Session) report(cause error) {
	s.lost(&LossError{Cause: cause, Timeout: s.controller.heartbeat().Timeout, Silence: s.Silence()})
}

// Run polls the current session until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	for {
		var due <-chan time.Time
		c.mu.Lock()
		s := c.current
		if s != nil {
			if at, ok := s.liveness.NextPoll(); ok {
				due = time.After(time.Until(at))
			}
		}
		c.mu.Unlock()

		select {
		case <-due:
			heartbeat := c.heartbeat()
			c.mu.Lock()
			expired := s.liveness.Poll(heartbeat, time.Now())
			c.mu.Unlock()
			if expired {
				s.report(ErrHeartbeat)
			}
		case <-c.changed:
		case <-ctx.Done():
			return
		}
	}
}
