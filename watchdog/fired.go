package watchdog

import (
	"errors"
	"fmt"
	"time"
)

// What each guard has found when it fires.
var (
	ErrIdle          = errors.New("no byte arrived")
	ErrCopyStalled   = errors.New("no copy frame arrived")
	ErrStreamStalled = errors.New("the primary is ahead and no change arrived")
	ErrNoProgress    = errors.New("no durable progress was made")
	ErrEngineStalled = errors.New("work on the local database stood still")
)

// FiredError is the error of a guard that fired.
type FiredError struct {
	// Cause is the error that the guard was made with.
	Cause error
	// Threshold is what applied at that moment, and Silence what was measured.
	Threshold, Silence time.Duration
}

func (f *FiredError) Error() string {
	return fmt.Sprintf("%v for %s (threshold %s)", f.Cause, f.Silence.Round(time.Millisecond), f.Threshold)
}

func (f *FiredError) Unwrap() error { return f.Cause }

// Threshold returns how long a silence may last. It is asked again whenever a
// deadline is set, so it may follow the phase and the settings.
type Threshold func() time.Duration
