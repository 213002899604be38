package live

import (
	"encoding/binary"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	frameHeader = 24
	// gatherBytes is the most that the ordinary VFS writes at once.
	gatherBytes = 128<<10 - 1
)

// gathered holds back the frames of an open transaction, for which SQLite would
// make two system calls each. No other connection looks at them before the
// commit frame, and that is never held back and follows all the others. So
// nothing is held once a commit returns, and a failed write fails the commit.
type gathered struct {
	offset int64
	length int32
	data   [gatherBytes]byte
}

// gatheringLog follows the ordinary VFS's own file structure for a WAL, which points to it.
type gatheringLog struct {
	sqlite3.Tsqlite3_io_methods
	baseRead, baseWrite, shared uintptr
}

type transferFunc = func(tls *libc.TLS, file, data uintptr, length int32, offset int64) int32

func gatherWrites(methods sqlite3.Tsqlite3_io_methods, shared uintptr) gatheringLog {
	log := gatheringLog{Tsqlite3_io_methods: methods, baseRead: methods.FxRead, baseWrite: methods.FxWrite, shared: shared}
	log.FxRead, log.FxWrite = pointerTo[transferFunc](readLog), pointerTo[transferFunc](writeLog)
	return log
}

func logOf(file uintptr) (*gatheringLog, *gathered) {
	log := at[gatheringLog](at[sqlite3.Tsqlite3_file](file).FpMethods)
	return log, &at[shared](log.shared).frames
}

func writeLog(tls *libc.TLS, file, data uintptr, length int32, offset int64) int32 {
	log, held := logOf(file)
	bytes := unsafe.Slice(at[byte](data), length)
	adjoins := held.length > 0 && offset == held.offset+int64(held.length)
	// A page goes the way of its header, whose second word is set only in a commit frame.
	hold := adjoins
	if length == frameHeader {
		hold = binary.BigEndian.Uint32(bytes[4:]) == 0
	}
	if !hold || !adjoins || held.length+length > gatherBytes {
		if code := flushLog(tls, file); code != sqlite3.SQLITE_OK {
			return code
		}
		held.offset = offset
	}
	if !hold {
		return funcAt[transferFunc](log.baseWrite)(tls, file, data, length, offset)
	}
	held.length += int32(copy(held.data[held.length:], bytes))
	return sqlite3.SQLITE_OK
}

func readLog(tls *libc.TLS, file, data uintptr, length int32, offset int64) int32 {
	log, held := logOf(file)
	if offset < held.offset+int64(held.length) && offset+int64(length) > held.offset {
		if code := flushLog(tls, file); code != sqlite3.SQLITE_OK {
			return code
		}
	}
	return funcAt[transferFunc](log.baseRead)(tls, file, data, length, offset)
}

// flushLog keeps the frames if it fails, since SQLite takes them for written.
func flushLog(tls *libc.TLS, file uintptr) int32 {
	log, held := logOf(file)
	if held.length == 0 {
		return sqlite3.SQLITE_OK
	}
	code := funcAt[transferFunc](log.baseWrite)(tls, file, uintptr(unsafe.Pointer(&held.data)), held.length, held.offset)
	if code == sqlite3.SQLITE_OK {
		held.length = 0
	}
	return code
}
