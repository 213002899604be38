package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pglogrepl"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/postgres/change"
	"github.com/replagent/replagent/internal/postgres/codec"
	"github.com/replagent/replagent/replication/stream"
)

// The files in Options.Dir.
const (
	idleFile      = "slot"
	baselineFile  = "schema"
	promotionFile = "promotion"
)

// origin is what an LSN is relative to.
type origin struct {
	System                uint64
	Timeline              uint32
	Database, Publication uint32
}

// mark goes with each commit of the journal.
type mark struct {
	Origin origin
	// LSN and Time are the end and the timestamp of the last commit record captured.
	LSN  pglogrepl.LSN
	Time uint64
	// Schema is the id of the Baseline in force.
	Schema uint64
	// Settled is a position before which every transaction is visible.
	Settled stream.Position
}

func (m mark) encode() []byte {
	out := append(make([]byte, 0, 128), codec.Format)
	for _, n := range []uint64{
		m.Origin.System, uint64(m.Origin.Timeline), uint64(m.Origin.Database), uint64(m.Origin.Publication), uint64(m.LSN), m.Time, m.Schema,
	} {
		out = codec.AppendUint(out, n)
	}
	return change.AppendPosition(out, m.Settled)
}

func decodeMark(data []byte) (mark, error) {
	const what = "the journal's mark"
	r := codec.NewReader(data)
	if err := codec.CheckFormat(what, int(r.Byte())); err != nil {
		return mark{}, err
	}
	m := mark{
		Origin: origin{r.Uint(), uint32(r.Uint()), uint32(r.Uint()), uint32(r.Uint())},
		LSN:    pglogrepl.LSN(r.Uint()), Time: r.Uint(), Schema: r.Uint(), Settled: change.ReadPosition(&r),
	}
	return m, r.Err(what)
}

// idle records that the WAL held nothing for the journal from one place to another.
type idle struct {
	Origin   origin
	From, To pglogrepl.LSN
}

const checksumSize = 16

// save durably replaces a file with a value and its checksum, whole or not at all.
func save[T any](dir, name string, value *T) error {
	data, err := codec.Marshal(value)
	if err != nil {
		return err
	}
	sum := xxh3.Hash128(data).Bytes()
	return disk.Replace(filepath.Join(dir, name), append(data, sum[:]...))
}

// load returns nil for a file that is absent or, with a warning, damaged. Either
// costs standbys a new copy, which is no reason to stop the primary.
func load[T any](opts Options, name string) (*T, error) {
	path := filepath.Join(opts.Dir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the state of capture: %w", err)
	}
	size := len(data) - checksumSize
	if size < 0 || xxh3.Hash128(data[:size]).Bytes() != [checksumSize]byte(data[size:]) {
		opts.Logger.Warn("ignoring a damaged file", "path", path)
		return nil, nil
	}
	return codec.Unmarshal[T](path, data[:size])
}
