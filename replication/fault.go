package replication

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// FaultKind is a way in which a primary can be made to stall, for tests.
type FaultKind string

// The kinds of fault. Each affects one session, and the next one works.
const (
	// FaultCopyStall sends no more copy frames. Pings and heartbeats go on.
	FaultCopyStall FaultKind = "copy-stall"
	// FaultCopySilence sends nothing more on the data link. Heartbeats go on.
	FaultCopySilence FaultKind = "copy-silence"
	// FaultSessionSilence sends only pings, on both links.
	FaultSessionSilence FaultKind = "session-silence"
	// FaultStreamStall sends no more changes. Pings and heartbeats go on.
	FaultStreamStall FaultKind = "stream-stall"
)

// Fault is a stall that strikes once. A nil *Fault never does.
type Fault struct {
	Kind FaultKind
	// After is how many chunks a session sends first, or for FaultStreamStall
	// how many frames of the journal.
	After int64

	struck atomic.Bool
}

// ParseFault reads KIND[:N], and returns nil for "".
func ParseFault(text string) (*Fault, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	kind, count, counted := strings.Cut(text, ":")
	fault := &Fault{Kind: FaultKind(kind)}
	kinds := []FaultKind{FaultCopyStall, FaultCopySilence, FaultSessionSilence, FaultStreamStall}
	if !slices.Contains(kinds, fault.Kind) {
		return nil, fmt.Errorf("fault %q is not one of %v", kind, kinds)
	}
	if counted {
		var err error
		if fault.After, err = strconv.ParseInt(count, 10, 64); err != nil || fault.After < 0 {
			return nil, fmt.Errorf("fault %q needs a count of frames after the colon, such as %s:10", text, kind)
		}
	}
	return fault, nil
}

// Struck reports whether the fault has been used up.
func (f *Fault) Struck() bool { return f.struck.Load() }

// strikes reports, once, that a session which has sent so many frames stalls now.
func (f *Fault) strikes(copying bool, sent int64) bool {
	return f != nil && copying == (f.Kind != FaultStreamStall) && sent >= f.After && !f.struck.Swap(true)
}
