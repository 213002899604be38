package sqlite

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestQuietCommitsShipAtOnceAndBusyOnesInGroups(t *testing.T) {
	shipments := func(interval time.Duration) (count int) {
		var p pace
		for now, i := time.Unix(1, 0), 0; i < 10000; now, i = now.Add(interval), i+1 {
			if p.saw(now, 1); p.due(now) {
				p.shipped(now)
				count++
			}
		}
		return count
	}
	require.Equal(t, 10000, shipments(time.Millisecond))
	require.Less(t, shipments(50*time.Microsecond), 100)
}

func TestEndOfABurstDoesNotWaitForAGroup(t *testing.T) {
	var p pace
	now := time.Unix(1, 0)
	p.shipped(now)
	p.saw(now, 1000)
	require.False(t, p.due(now))
	require.True(t, p.due(now.Add(busyDelay/4)))
}

func TestPollingBacksOffDuringALongTransactionAndStopsWhenIdle(t *testing.T) {
	var p pace
	now := time.Unix(1, 0)
	require.Equal(t, pause{length: shortestNap, deaf: true}, p.next(now, true))
	require.Equal(t, pause{length: longestNap}, p.next(now.Add(time.Minute), true))
	require.Equal(t, pause{length: idlePoll}, p.next(now.Add(time.Minute), false))
}
