package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"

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
