package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/replagent/replagent/replication"
)

const (
	// Home clears a terminal for a new frame.
	Home      = "\x1b[H\x1b[2J"
	eraseLine = "\r\x1b[K"
	barWidth  = 16
)

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Screen is a terminal with a progress bar on its last line, above which it
// writes whole lines. It is safe for concurrent use.
type Screen struct {
	mu  sync.Mutex
	out io.Writer
	// bar is nil while none is shown.
	bar *progressbar.ProgressBar
}

// NewScreen returns a Screen with no bar.
func NewScreen(out io.Writer) *Screen { return &Screen{out: out} }

// Write writes in place of the bar, which returns at the next Show.
func (s *Screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	return s.out.Write(p)
}

// Show draws the bar for a copy.
func (s *Screen) Show(label string, c replication.CopyStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar == nil || s.bar.GetMax64() != c.TotalBytes {
		s.erase()
		// The rate and ETA are the agent's: the bar's own would count a resumed
		// copy's whole past as one moment's work.
		s.bar = progressbar.NewOptions64(max(c.TotalBytes, 1), progressbar.OptionSetWriter(s.out),
			progressbar.OptionSetWidth(barWidth), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
	}
	// The total may be an estimate, and a bar that has been full draws no more.
	_ = s.bar.Set64(min(c.DoneBytes, c.TotalBytes-1)) // A bar that cannot be drawn must not stop a copy.
	s.bar.Describe(Clean(label) + " " + CopyProgress(c))
}

// Hide removes the bar.
func (s *Screen) Hide() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
}

func (s *Screen) erase() {
	if s.bar != nil {
		fmt.Fprint(s.out, eraseLine)
		s.bar = nil
	}
}

// CopyProgress describes a copy, with its rate and ETA once it has them.
func CopyProgress(c replication.CopyStatus) string {
	text := Bytes(c.DoneBytes) + " of " + Bytes(c.TotalBytes)
	if c.BytesPerSecond > 0 && c.DoneBytes < c.TotalBytes {
		text += fmt.Sprintf(", %s/s, ETA %s", Bytes(int64(c.BytesPerSecond)), Seconds(c.ETASeconds).Round(time.Second))
	}
	return text
}

// Bytes writes a size as people read it.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// TableProgress is CopyProgress for one table.
func TableProgress(t replication.TableStatus) string {
	return CopyProgress(replication.CopyStatus{DoneBytes: t.DoneBytes, TotalBytes: t.TotalBytes, BytesPerSecond: t.BytesPerSecond, ETASeconds: t.ETASeconds})
}

// Seconds turns a status field into a duration, to the millisecond.
func Seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}
