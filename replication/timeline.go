package replication

import (
	"maps"
	"sync"
	"time"
)

// maxEvents bounds a timeline.
const maxEvents = 50

// timeline is what has happened to a node lately, whatever its role was.
type timeline struct {
	mu      sync.Mutex
	events  []Event
	firings map[Cause]Firing
}

func (t *timeline) add(kind EventKind, what, detail string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events[max(len(t.events)+1-maxEvents, 0):], Event{Time: time.Now(), Kind: kind, What: what, Detail: detail})
}

func (t *timeline) fired(cause Cause, firing Firing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.firings == nil {
		t.firings = map[Cause]Firing{}
	}
	t.firings[cause] = firing
}

func (t *timeline) list() ([]Event, map[Cause]Firing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	firings := map[Cause]Firing{}
	maps.Copy(firings, t.firings)
	return append([]Event{}, t.events...), firings
}
