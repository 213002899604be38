package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

// A segment is named after its first offset, and begins with:
//
//	  0 magic
//	  8 u64 format version
//	 16 u64 epoch, u64 offset and u64 hash of the position before its first batch
//	 40 cluster id, padded with zeros
//	104 u64 XXH3 of the above
//	112 u64 offset up to which it has been synced, and u64 XXH3 of that
const (
	formatVersion     = 1
	maxVersion        = 255
	segmentMagic      = "RAJOURNL"
	segmentSuffix     = ".seg"
	clusterAt         = 40
	headerHashAt      = 104
	syncedAt          = 112
	segmentHeaderSize = 128
)

// segment is one file of the journal.
type segment struct {
	path string
	base stream.Position
}

// fileOffset returns where in the file a journal offset lies.
func (s segment) fileOffset(at stream.Offset) int64 {
	return segmentHeaderSize + int64(at-s.base.Offset)
}

func sealed(b []byte) []byte { return binary.LittleEndian.AppendUint64(b, xxh3.Hash(b)) }

func intact(b []byte) bool {
	n := len(b) - hashSize
	return xxh3.Hash(b[:n]) == hashAt(b[n:])
}

func syncedNote(at stream.Offset) []byte {
	return sealed(binary.LittleEndian.AppendUint64(nil, uint64(at)))
}

// createSegment durably makes an empty segment, and opens it for writing. The
// header is synced under another name, so a segment never lacks one.
func (j *Journal) createSegment(base stream.Position) (segment, disk.File, error) {
	files, dir := j.opts.Files, j.opts.Dir
	if len(base.Cluster) > headerHashAt-clusterAt {
		return segment{}, nil, fmt.Errorf("cluster id %q is over %d bytes", base.Cluster, headerHashAt-clusterAt)
	}
	header := []byte(segmentMagic)
	for _, n := range []uint64{formatVersion, uint64(base.Epoch), uint64(base.Offset), base.Hash} {
		header = binary.LittleEndian.AppendUint64(header, n)
	}
	header = append(header, base.Cluster...)
	header = sealed(append(header, make([]byte, headerHashAt-len(header))...))
	header = append(header, syncedNote(base.Offset)...)

	s := segment{path: filepath.Join(dir, fmt.Sprintf("%016x%s", uint64(base.Offset), segmentSuffix)), base: base}
	draft := filepath.Join(dir, "draft")
	file, err := files.Open(draft, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return segment{}, nil, err
	}
	if _, err = file.WriteAt(header, 0); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = files.Rename(draft, s.path)
	}
	if err == nil {
		err = files.SyncDir(dir)
	}
	if err != nil {
		return segment{}, nil, errors.Join(err, file.Close())
	}
	return s, file, nil
}

// readSegment reads a segment's header.
func (j *Journal) readSegment(path string) (s segment, synced stream.Offset, err error) {
	file, err := j.opts.Files.Open(path, os.O_RDONLY)
	if err != nil {
		return segment{}, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	h := make([]byte, segmentHeaderSize)
	if _, err := file.ReadAt(h, 0); err != nil && !errors.Is(err, io.EOF) {
		return segment{}, 0, err
	}
	damaged := fmt.Errorf("%w: %s has a bad header", stream.ErrCorrupt, path)
	if !bytes.HasPrefix(h, []byte(segmentMagic)) {
		return segment{}, 0, damaged
	}
	// A newer format may have its checksum anywhere. If ours holds once the
	// version is put back, it is the version that is damaged.
	version := binary.LittleEndian.Uint64(h[8:])
	binary.LittleEndian.PutUint64(h[8:], formatVersion)
	if version > formatVersion && version <= maxVersion && !intact(h[:syncedAt]) {
		return segment{}, 0, fmt.Errorf("%s has journal format %d, and this release reads format %d: run a newer replagent",
			path, version, formatVersion)
	}
	if version != formatVersion || !intact(h[:syncedAt]) || !intact(h[syncedAt:]) {
		return segment{}, 0, damaged
	}
	return segment{path: path, base: stream.Position{
		Cluster: stream.ClusterID(bytes.TrimRight(h[clusterAt:headerHashAt], "\x00")),
		Epoch:   stream.Epoch(binary.LittleEndian.Uint64(h[16:])),
		Offset:  stream.Offset(binary.LittleEndian.Uint64(h[24:])),
		Hash:    binary.LittleEndian.Uint64(h[32:]),
	}}, stream.Offset(binary.LittleEndian.Uint64(h[syncedAt:])), nil
}

// segmentPaths lists the segments, oldest first.
func (j *Journal) segmentPaths() ([]string, error) {
	names, err := j.opts.Files.List(j.opts.Dir)
	var paths []string
	for _, name := range names {
		if filepath.Ext(name) == segmentSuffix {
			paths = append(paths, filepath.Join(j.opts.Dir, name))
		}
	}
	return paths, err
}
