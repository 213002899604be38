package wire

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// cross sends full frames over a model of a path for a while. It returns the
// share of the path's rate that was used, and the longest queue in time.
func cross(bytesPerSecond float64, roundTrip, measured, length time.Duration) (used float64, queue time.Duration) {
	const size = 64 << 10
	w := &window{roundTrip: measured}
	start := time.Unix(0, 0)
	now, free := start, start
	var receipts []time.Time
	for now.Sub(start) < length {
		if !w.open() {
			now, receipts = receipts[0], receipts[1:]
			w.receipt(now)
			continue
		}
		if free.Before(now) {
			free = now
		}
		free = free.Add(time.Duration(size / bytesPerSecond * float64(time.Second)))
		queue = max(queue, free.Sub(now))
		if w.send(size, now) {
			receipts = append(receipts, free.Add(roundTrip))
		}
	}
	return float64(w.read) / now.Sub(start).Seconds() / bytesPerSecond, queue
}

func TestTheWindowFillsAPathWithoutStarvingHeartbeats(t *testing.T) {
	for name, path := range map[string]struct {
		bits                float64
		roundTrip, measured time.Duration
	}{
		"slow":                {256e3, 300 * time.Millisecond, 300 * time.Millisecond},
		"wide area":           {100e6, 40 * time.Millisecond, 40 * time.Millisecond},
		"long and fat":        {1e9, 100 * time.Millisecond, 100 * time.Millisecond},
		"local":               {10e9, 100 * time.Microsecond, 100 * time.Microsecond},
		"longer than it was":  {20e6, 100 * time.Millisecond, time.Millisecond},
		"shorter than it was": {10e6, 10 * time.Millisecond, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			used, queue := cross(path.bits/8, path.roundTrip, path.measured, time.Minute)
			require.Greater(t, used, 0.85)
			require.Less(t, queue, 3*time.Second)
		})
	}
}
