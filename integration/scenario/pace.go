package scenario

import (
	"sync/atomic"
	"time"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/internal/testrun"
	"github.com/replagent/replagent/replication"
)

// What a break costs a copy is bounded by what is in flight and by what the
// standby has not committed. Both are small beside a copy of full size, but at
// the usual size they depend on the machine's speed, unless the link is paced.

// ScaleDown slows a link until what is in flight is as small a share of a copy
// of so many bytes as it is of one of full size.
func ScaleDown(link *proxy.Proxy, bytes int64) {
	const seconds = 10
	if !testrun.Long() {
		link.Throttle(int(bytes / seconds))
	}
}

// LetCursorCatchUp waits, unless the copy is of full size, until a standby
// whose link is held has committed of its own accord what it has received.
func LetCursorCatchUp(t harness.T, standby *harness.Agent) {
	t.Helper()
	if testrun.Long() {
		return
	}
	// A standby commits twice a second for as long as it has anything to commit.
	const rest = 1500 * time.Millisecond
	done, moved := int64(0), time.Now()
	standby.AwaitStatus("a cursor at rest", func(s replication.Status) bool {
		if s.Copy.DoneBytes != done {
			done, moved = s.Copy.DoneBytes, time.Now()
		}
		return done > 0 && time.Since(moved) > rest
	})
}

// HoldAfter holds all that goes downstream once so many more bytes have, so that
// what a test does next happens at the same point of a copy on any machine.
func HoldAfter(t harness.T, link *proxy.Proxy, bytes int64) (await func()) {
	var held atomic.Bool
	link.Every(bytes, 1, func() {
		link.HoldDownstream(true)
		held.Store(true)
	})
	return func() {
		t.Helper()
		harness.Until(t, "the copy to reach its next mark", held.Load)
	}
}
