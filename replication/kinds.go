package replication

import (
	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/replication/internal/wire"
)

// The kinds of message. Batches and chunks are binary, and the rest JSON.
const (
	// On the control link, from the primary.
	kindPush wire.Kind = wire.FirstKind + iota
	kindFlushed
	kindHandoverFailed
	kindDismissed
	// On the control link, from the standby.
	kindAck
	kindHeld
	kindFlush
	kindHandover
	// On the data link, from the standby.
	kindResume
	kindCopyReady
	// On the data link, from the primary.
	kindStreamStart
	kindBatches
	kindFailure
	kindCopyStart
	kindCopyPlan
	kindWork
	kindChunk
	kindCopyComplete
	// On a verify link, which also carries kindWork and kindFailure.
	kindView
	kindSums
	kindItemsAsk
	kindItems
	// On a Raft link, from the dialer.
	kindRaft
)

func isCopyFrame(kind wire.Kind) bool { return kind >= kindCopyStart && kind <= kindCopyComplete }

// Limits on messages.
const (
	maxSmallMessage = 64 << 10
	maxPlanMessage  = 32 << 20
	// maxText bounds a name or an error that goes into a message.
	maxText = 2 << 10
)

// only returns the limits of a link that receives the given kinds.
func only(kinds ...wire.Kind) func(wire.Kind) int {
	limits := map[wire.Kind]int{}
	for _, kind := range kinds {
		switch kind {
		case kindResume, kindCopyPlan, kindView, kindSums, kindItems:
			limits[kind] = maxPlanMessage
		case kindCopyReady:
			limits[kind] = copy.MaxBasis
		case kindBatches, kindRaft:
			limits[kind] = 2 * maxSmallMessage
		case kindChunk:
			limits[kind] = maxChunkMessage
		default:
			limits[kind] = maxSmallMessage
		}
	}
	return func(kind wire.Kind) int {
		if limit, ok := limits[kind]; ok {
			return limit
		}
		return -1
	}
}
