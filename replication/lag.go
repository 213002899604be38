package replication

import (
	"sort"
	"time"

	"github.com/replagent/replagent/replication/stream"
)

// maxSightings bounds a lagClock. Past it, old times become coarser.
const maxSightings = 1024

// lagClock tells how long changes have waited, from when this node first saw
// the journal reach each offset. So it needs no agreement between clocks.
type lagClock struct {
	sightings []sighting
}

type sighting struct {
	head stream.Offset
	at   time.Time
}

// saw records that the journal had reached head at a time.
func (c *lagClock) saw(head stream.Offset, at time.Time) {
	if n := len(c.sightings); n > 0 && head <= c.sightings[n-1].head {
		return
	}
	if len(c.sightings) == maxSightings {
		// Each pair keeps its earlier time, so lag is never understated.
		for i := range maxSightings / 2 {
			c.sightings[i] = sighting{head: c.sightings[2*i+1].head, at: c.sightings[2*i].at}
		}
		c.sightings = c.sightings[:maxSightings/2]
	}
	c.sightings = append(c.sightings, sighting{head: head, at: at})
}

// lag forgets all that is applied, and returns how long the rest has waited.
func (c *lagClock) lag(applied stream.Offset, now time.Time) time.Duration {
	i := sort.Search(len(c.sightings), func(i int) bool { return c.sightings[i].head > applied })
	if c.sightings = c.sightings[i:]; len(c.sightings) == 0 {
		return 0
	}
	return now.Sub(c.sightings[0].at)
}

// behind returns how many bytes lie between two offsets.
func behind(head, at stream.Offset) int64 { return int64(head - min(head, at)) }
