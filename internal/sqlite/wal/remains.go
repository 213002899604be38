package wal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/replagent/replagent/internal/sqlite/page"
)

// Remains are the last commits of a log that has since started again. They are
// held in memory, since the new log may overwrite them at any time.
type Remains struct {
	Run
	// Length is that of the database after them.
	Length page.Number

	frames []byte
	size   int
}

// Remains returns the commits after from that are still in the file, looking
// at about limit bytes.
func (l *Log) Remains(from Head, limit int) (Remains, error) {
	r := Remains{size: l.frameSize()}
	for want := 8 * r.size; ; want *= 4 {
		r.frames = make([]byte, want)
		n, err := l.file.ReadAt(r.frames, l.offset(from.Frame+1))
		if err != nil && !errors.Is(err, io.EOF) {
			return Remains{}, fmt.Errorf("read the WAL: %w", err)
		}
		held := &Log{file: shifted{bytes.NewReader(r.frames[:n]), l.offset(from.Frame + 1)}, size: l.size, block: l.buffer()}
		end := from
		r.Run = Run{First: from.Frame + 1}
		exhausted, err := held.follow(&r.Run, &end, math.MaxUint32, func(uint64) {})
		if r.Length = end.Pages; err != nil || !exhausted || n < want || want >= limit {
			return r, err
		}
	}
}

// Page returns the contents of r.Pages[i].
func (r Remains) Page(i int) []byte { return r.frames[i*r.size+frameHeader : (i+1)*r.size] }

// Bridges reports whether the remains of the log at from, and then run, are
// all the commits up to to. The first salt rises by one each time that the log
// starts again, and padding or unsigned frames would make the count unsure.
func Bridges(from Head, remains, run Run, to Head) bool {
	return uint32(to.Salts>>32) == uint32(from.Salts>>32)+1 &&
		remains.Unsigned+remains.Repeats+run.Repeats == 0 && remains.Commits+run.Commits == to.Change-from.Change
}

// shifted is a piece of a file that begins at offset.
type shifted struct {
	piece  io.ReaderAt
	offset int64
}

func (s shifted) ReadAt(p []byte, offset int64) (int, error) {
	return s.piece.ReadAt(p, offset-s.offset)
}
