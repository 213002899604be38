package disk

import (
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// FS is the file system under a node's journal and cluster record. Nothing is
// durable unless a method says so, which lets a test take the rest away.
type FS interface {
	// MakeDir durably makes a folder that only its owner can open, if there is none.
	MakeDir(dir string) error
	// List returns the names in a folder, in order.
	List(dir string) ([]string, error)
	// Open takes the flags of os.OpenFile.
	Open(path string, flag int) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	// These do what the functions of the same names do.
	SyncDir(dir string) error
	Replace(path string, data []byte) error
	Probe(path string) error
	Room(dir string, need int64) error
}

// File is an open file of an FS.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the contents durable, but not the name.
	Sync() error
}

// ReadFile returns all of a file.
func ReadFile(files FS, path string) ([]byte, error) {
	file, err := files.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, 0, size))
}

// System returns the real file system.
func System() FS { return system{} }

type system struct{}

func (system) MakeDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(filepath.Clean(dir)))
}

func (system) List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (system) Open(path string, flag int) (File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return systemFile{file}, nil
}

func (system) Rename(from, to string) error           { return os.Rename(from, to) }
func (system) Remove(path string) error               { return os.Remove(path) }
func (system) SyncDir(dir string) error               { return SyncDir(dir) }
func (system) Replace(path string, data []byte) error { return Replace(path, data) }
func (system) Probe(path string) error                { return Probe(path) }
func (system) Room(dir string, need int64) error      { return Room(dir, need) }

type systemFile struct{ *os.File }

func (f systemFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f systemFile) Sync() error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }
