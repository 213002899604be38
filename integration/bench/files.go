package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/integration/harness"
)

// cached returns a directory that build has filled, now or, under -cache, in
// an earlier run with the same recipe.
func (b *bench) cached(recipe string, build func(dir string)) string {
	root := b.opts.cache
	if root == "" {
		root = harness.Dir(b)
	}
	dir := filepath.Join(root, fmt.Sprintf("%.8x", sha256.Sum256([]byte(recipe))))
	if _, err := os.Stat(dir); err != nil {
		require.NoError(b, os.MkdirAll(root, 0o755))
		partial, err := os.MkdirTemp(root, "partial")
		require.NoError(b, err)
		defer func() { _ = os.RemoveAll(partial) }()
		build(partial)
		require.NoError(b, os.Rename(partial, dir))
	}
	return dir
}

// keep saves a directory that nothing is using. Rewind puts it back, any number of times.
func keep(t harness.T, dir string) (rewind func(harness.T)) {
	saved := harness.Dir(t)
	mirror(t, dir, saved)
	return func(t harness.T) { mirror(t, saved, dir) }
}

// mirror makes one tree of directories and plain files equal to another,
// copying only the files that differ in size or time.
func mirror(t harness.T, from, to string) {
	require.NoError(t, os.MkdirAll(to, 0o700))
	require.NoError(t, fs.WalkDir(os.DirFS(to), ".", func(name string, entry fs.DirEntry, err error) error {
		if _, absent := os.Lstat(filepath.Join(from, name)); err != nil || absent == nil {
			return err
		}
		if err := os.RemoveAll(filepath.Join(to, name)); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	}))
	require.NoError(t, fs.WalkDir(os.DirFS(from), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return mirrorEntry(filepath.Join(from, name), filepath.Join(to, name))
	}))
}

func mirrorEntry(from, to string) error {
	want, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch have, absent := os.Lstat(to); {
	case want.IsDir():
		err = os.MkdirAll(to, 0o700)
	case !want.Mode().IsRegular(), absent == nil && have.Size() == want.Size() && have.ModTime().Equal(want.ModTime()):
		return nil
	default:
		err = errors.Join(copyFile(from, to), os.Chtimes(to, want.ModTime(), want.ModTime()))
	}
	owner := want.Sys().(*syscall.Stat_t)
	return errors.Join(err, os.Chmod(to, want.Mode().Perm()), os.Chown(to, int(owner.Uid), int(owner.Gid)))
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// flushWrites leaves no earlier write to compete with what is measured next.
func flushWrites(t harness.T) {
	dir, err := os.Open(os.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	require.NoError(t, unix.Syncfs(int(dir.Fd())))
}
