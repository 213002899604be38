package terminal

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/replication"
)

// CopyProgress describes a copy, with its rate and ETA once it has them.
func CopyProgress(c replication.CopyStatus) string {
	text := Bytes(c.DoneBytes) + " of " + Bytes(c.TotalBytes)
	if c.BytesPerSecond > 0 && c.DoneBytes < c.TotalBytes {
		text += fmt.Sprintf(", %s/s, ETA %s", Bytes(int64(c.BytesPerSecond)), Seconds(c.ETASeconds).Round(time.Second))
	}
	return text
}

// TableProgress is CopyProgress for one table.
func TableProgress(t replication.TableStatus) string {
	return CopyProgress(replication.CopyStatus{DoneBytes: t.DoneBytes, TotalBytes: t.TotalBytes, BytesPerSecond: t.BytesPerSecond, ETASeconds: t.ETASeconds})
}

// Bytes writes a size as people read it.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Seconds turns a status field into a duration, to the millisecond.
func Seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}
