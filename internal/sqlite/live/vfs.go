package live

import (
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
// ordinary one but for taking the lock as granted while their fence is up.
const (
	vfsName = "replagent"
	// latchParameter, in the URI of a database, is the address of its latch.
	latchParameter = "latch"
	writerLock     = 0
)

// The states of a latch, which is a word of C memory.
const (
	latchDown uint32 = iota
	latchUp
	// latchInUse: the fence is up, and a connection is writing through it.
	latchInUse
)

// fencedVFS extends SQLite's VFS structure.
type fencedVFS struct {
	sqlite3.Tsqlite3_vfs
	base, parameter uintptr
}

// fencedFile follows the ordinary VFS's own file structure, which points to it.
type fencedFile struct {
	sqlite3.Tsqlite3_io_methods
	baseShmLock, latch uintptr
	through            bool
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
	parameter, parameterErr := libc.CString(latchParameter)
	if base == 0 || address == 0 || nameErr != nil || parameterErr != nil {
		return fmt.Errorf("register the VFS %s: out of memory", vfsName)
	}
	vfs := at[fencedVFS](address)
	*vfs = fencedVFS{Tsqlite3_vfs: *at[sqlite3.Tsqlite3_vfs](base), base: base, parameter: parameter}
	vfs.FzName, vfs.FxOpen = name, pointerTo[openFunc](openFenced)
	vfs.FszOsFile += int32(unsafe.Sizeof(fencedFile{}))
	if code := sqlite3.Xsqlite3_vfs_register(tls, address, 0); code != sqlite3.SQLITE_OK {
		return fmt.Errorf("register the VFS %s: SQLite error %d", vfsName, code)
	}
	return nil
})

func openFenced(tls *libc.TLS, self, name, file uintptr, flags int32, outFlags uintptr) int32 {
	vfs := at[fencedVFS](self)
	base := at[sqlite3.Tsqlite3_vfs](vfs.base)
	code := funcAt[openFunc](base.FxOpen)(tls, vfs.base, name, file, flags, outFlags)
	if code != sqlite3.SQLITE_OK || flags&sqlite3.SQLITE_OPEN_MAIN_DB == 0 {
		return code
	}
	if latch := sqlite3.Xsqlite3_uri_int64(tls, name, vfs.parameter, 0); latch != 0 {
		opened, extension := at[sqlite3.Tsqlite3_file](file), file+uintptr(base.FszOsFile)
		methods := *at[sqlite3.Tsqlite3_io_methods](opened.FpMethods)
		fenced := at[fencedFile](extension)
		*fenced = fencedFile{Tsqlite3_io_methods: methods, baseShmLock: methods.FxShmLock, latch: uintptr(latch)}
		fenced.FxShmLock, opened.FpMethods = pointerTo[shmLockFunc](lockFenced), extension
	}
	return code
}

func lockFenced(tls *libc.TLS, file uintptr, first, count, flags int32) int32 {
	fenced := at[fencedFile](at[sqlite3.Tsqlite3_file](file).FpMethods)
	if latch := at[atomic.Uint32](fenced.latch); first == writerLock && count == 1 {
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
