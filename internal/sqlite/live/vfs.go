package live

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// SQLite lets go of the writer's lock at each commit, and an application could
// take it before the agent's next transaction does. So a fence holds that lock
// outside SQLite, and the agent's connections go through this VFS, which is the
// ordinary one but for taking the lock as granted while their fence is up, and
// for writing the WAL in larger pieces.
const (
	vfsName = "replagent"
	// sharedParameter, in the URI of a database, is the address of what its connections share.
	sharedParameter = "shared"
	writerLock      = 0
)

// The states of a latch.
const (
	latchDown uint32 = iota
	latchUp
	// latchInUse: the fence is up, and a connection is writing through it.
	latchInUse
)

// shared is the C memory that the connections of one DB have in common.
type shared struct {
	// latch is how they see their fence.
	latch atomic.Uint32
	// frames belong to the one that has the writer's lock.
	frames gathered
}

func newShared() (uintptr, error) {
	tls := libc.NewTLS()
	defer tls.Close()
	address := libc.Xcalloc(tls, 1, libc.Tsize_t(unsafe.Sizeof(shared{})))
	if address == 0 {
		return 0, errors.New("out of memory")
	}
	return address, nil
}

func freeShared(address uintptr) {
	tls := libc.NewTLS()
	defer tls.Close()
	libc.Xfree(tls, address)
}

// fencedVFS extends SQLite's VFS structure.
type fencedVFS struct {
	sqlite3.Tsqlite3_vfs
	base, parameter uintptr
}

// fencedFile follows the ordinary VFS's own file structure, which points to it.
type fencedFile struct {
	sqlite3.Tsqlite3_io_methods
	baseShmLock, shared uintptr
	through             bool
}

type (
	openFunc    = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	shmLockFunc = func(tls *libc.TLS, file uintptr, first, count, flags int32) int32
)

// registerVFS registers the VFS for the life of the process.
var registerVFS = sync.OnceValue(func() error {
	tls := libc.NewTLS()
	defer tls.Close()
	base := sqlite3.Xsqlite3_vfs_find(tls, 0)
	address := libc.Xcalloc(tls, 1, libc.Tsize_t(unsafe.Sizeof(fencedVFS{})))
	name, nameErr := libc.CString(vfsName)
	parameter, parameterErr := libc.CString(sharedParameter)
	if base == 0 || address == 0 || nameErr != nil || parameterErr != nil {
		return fmt.Errorf("register the VFS %s: out of memory", vfsName)
	}
	vfs := at[fencedVFS](address)
	*vfs = fencedVFS{Tsqlite3_vfs: *at[sqlite3.Tsqlite3_vfs](base), base: base, parameter: parameter}
	vfs.FzName, vfs.FxOpen = name, pointerTo[openFunc](openFenced)
	vfs.FszOsFile += int32(max(unsafe.Sizeof(fencedFile{}), unsafe.Sizeof(gatheringLog{})))
	if code := sqlite3.Xsqlite3_vfs_register(tls, address, 0); code != sqlite3.SQLITE_OK {
		return fmt.Errorf("register the VFS %s: SQLite error %d", vfsName, code)
	}
	return nil
})

func openFenced(tls *libc.TLS, self, name, file uintptr, flags int32, outFlags uintptr) int32 {
	vfs := at[fencedVFS](self)
	base := at[sqlite3.Tsqlite3_vfs](vfs.base)
	code := funcAt[openFunc](base.FxOpen)(tls, vfs.base, name, file, flags, outFlags)
	if code != sqlite3.SQLITE_OK || flags&(sqlite3.SQLITE_OPEN_MAIN_DB|sqlite3.SQLITE_OPEN_WAL) == 0 {
		return code
	}
	common := uintptr(sqlite3.Xsqlite3_uri_int64(tls, name, vfs.parameter, 0))
	if common == 0 {
		return code
	}
	opened, extension := at[sqlite3.Tsqlite3_file](file), file+uintptr(base.FszOsFile)
	methods := *at[sqlite3.Tsqlite3_io_methods](opened.FpMethods)
	if flags&sqlite3.SQLITE_OPEN_WAL != 0 {
		*at[gatheringLog](extension) = gatherWrites(methods, common)
	} else {
		fenced := at[fencedFile](extension)
		*fenced = fencedFile{Tsqlite3_io_methods: methods, baseShmLock: methods.FxShmLock, shared: common}
		fenced.FxShmLock = pointerTo[shmLockFunc](lockFenced)
	}
	opened.FpMethods = extension
	return code
}

func lockFenced(tls *libc.TLS, file uintptr, first, count, flags int32) int32 {
	fenced := at[fencedFile](at[sqlite3.Tsqlite3_file](file).FpMethods)
	common := at[shared](fenced.shared)
	if first == writerLock && flags&sqlite3.SQLITE_SHM_UNLOCK != 0 {
		// What is still held back was rolled back, and its place in the WAL is the next writer's.
		common.frames.length = 0
	}
	if latch := &common.latch; first == writerLock && count == 1 {
		switch {
		case flags == sqlite3.SQLITE_SHM_LOCK|sqlite3.SQLITE_SHM_EXCLUSIVE && latch.CompareAndSwap(latchUp, latchInUse):
			fenced.through = true
			return sqlite3.SQLITE_OK
		case flags&sqlite3.SQLITE_SHM_UNLOCK != 0 && fenced.through:
			fenced.through = false
			latch.Store(latchUp)
			return sqlite3.SQLITE_OK
		}
	}
	return funcAt[shmLockFunc](fenced.baseShmLock)(tls, file, first, count, flags)
}

// at returns the value at an address outside Go's heap.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// funcAt and pointerTo convert between top-level functions and the function
// pointers of the translated C code, which are Go's func values.
func funcAt[F any](pointer uintptr) F { return *(*F)(unsafe.Pointer(&pointer)) }

func pointerTo[F any](function F) uintptr { return *(*uintptr)(unsafe.Pointer(&function)) }
