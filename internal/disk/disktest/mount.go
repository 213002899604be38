package disktest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/replagent/replagent/internal/disk"
)

// Op is a kind of call to a Disk.
type Op string

// The kinds of call.
const (
	OpRead Op = "read"
	// OpGrow needs free space, and OpChange does not.
	OpGrow   Op = "grow"
	OpChange Op = "change"
	OpRoom   Op = "room"
	OpSync   Op = "sync"
)

// Hook runs before each call, and can fail it. A write that fails is half done.
// The caller may hold a mutex, so under testing/synctest it must not sleep.
type Hook func(op Op, path string) error

var errKilled = errors.New("the program was killed")

// Mount returns the disk as one run of a program sees it. The hook may be nil.
func (d *Disk) Mount(hook Hook) disk.FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	if hook == nil {
		hook = func(Op, string) error { return nil }
	}
	return &mount{disk: d, run: d.run, hook: hook}
}

type mount struct {
	disk *Disk
	run  int
	hook Hook
}

func (m *mount) do(op Op, path string, call func(*Disk) error) error {
	err := m.hook(op, path)
	if err == nil {
		err = m.locked(call)
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

func (m *mount) locked(call func(*Disk) error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.run != m.disk.run {
		return errKilled
	}
	return call(m.disk)
}

func (m *mount) MakeDir(dir string) error {
	return m.do(OpChange, dir, func(d *Disk) error { d.dirs[dir] = true; return nil })
}

func (m *mount) List(dir string) (names []string, err error) {
	err = m.do(OpRead, dir, func(d *Disk) error {
		if !d.dirs[dir] {
			return fs.ErrNotExist
		}
		for path := range d.names {
			if filepath.Dir(path) == dir {
				names = append(names, filepath.Base(path))
			}
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

func (m *mount) Open(path string, flag int) (opened disk.File, err error) {
	op := OpRead
	if flag&os.O_CREATE != 0 {
		op = OpGrow
	}
	err = m.do(op, path, func(d *Disk) error {
		switch n := d.names[path]; {
		case n == nil && op == OpRead:
			return fs.ErrNotExist
		case n == nil:
			d.rename("", path, &inode{})
		case flag&os.O_TRUNC != 0:
			n.write(write{})
		}
		d.open++
		opened = &file{mount: m, path: path, inode: d.names[path]}
		return nil
	})
	return opened, err
}

func (m *mount) Rename(from, to string) error {
	return m.do(OpChange, from, func(d *Disk) error {
		if d.names[from] == nil {
			return fs.ErrNotExist
		}
		d.rename(from, to, d.names[from])
		return nil
	})
}

func (m *mount) Remove(path string) error { return m.Rename(path, "") }

func (m *mount) SyncDir(dir string) error {
	return m.do(OpChange, dir, func(d *Disk) error { d.syncDir(dir); return nil })
}

func (m *mount) Replace(path string, data []byte) error {
	err := m.do(OpGrow, path, func(d *Disk) error {
		d.rename("", path, &inode{data: slices.Clone(data), synced: slices.Clone(data)})
		return nil
	})
	if err != nil {
		return err
	}
	return m.SyncDir(filepath.Dir(path))
}

func (m *mount) Probe(path string) error        { return m.do(OpChange, path, nothing) }
func (m *mount) Room(dir string, _ int64) error { return m.do(OpRoom, dir, nothing) }

func nothing(*Disk) error { return nil }

type file struct {
	mount  *mount
	path   string
	inode  *inode
	closed bool // guarded by the disk's mutex
}

func (f *file) do(op Op, call func(*inode)) error {
	return f.mount.do(op, f.path, func(*Disk) error {
		if f.closed {
			return fs.ErrClosed
		}
		call(f.inode)
		return nil
	})
}

func (f *file) ReadAt(p []byte, at int64) (n int, err error) {
	err = f.do(OpRead, func(i *inode) { n = copy(p, i.data[min(int(at), len(i.data)):]) })
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, at int64) (n int, err error) {
	put := func(i *inode, data []byte) {
		if n = len(data); n > 0 {
			i.write(write{at: at, data: slices.Clone(data)})
		}
	}
	if err = f.do(OpGrow, func(i *inode) { put(i, p) }); err != nil && !errors.Is(err, fs.ErrClosed) {
		half := max((at+int64(len(p)/2))/sectorSize*sectorSize-at, 0)
		_ = f.mount.locked(func(*Disk) error { put(f.inode, p[:half]); return nil }) // err says more
	}
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.do(OpRead, func(i *inode) { size = int64(len(i.data)) })
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.do(OpChange, func(i *inode) { i.write(write{at: size}) })
}

func (f *file) Sync() error { return f.do(OpSync, (*inode).sync) }

func (f *file) Close() error {
	d := f.mount.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	d.open--
	return nil
}
