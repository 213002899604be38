package undo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/replagent/replagent/internal/sqlite/page"
)

// Rewind turns a copy of the replica, whose pages have the given size, into the
// database as it was when the file at path began. It returns the state that
// the copy should now have, which the caller proves.
func Rewind(replica *os.File, size page.Size, path string) (page.State, error) {
	target, err := describe(path)
	if err != nil {
		return page.State{}, err
	}
	if target.State.Size != size {
		return page.State{}, fmt.Errorf("%s is for pages of %d bytes and the replica's have %d: "+
			"restore from the copy that was set aside when the page size changed", path, target.State.Size, size)
	}
	files, err := list(filepath.Dir(path), func(string, error) error { return nil })
	if err != nil {
		return page.State{}, err
	}
	files = slices.DeleteFunc(files, func(f File) bool { return filepath.Base(f.Path) <= filepath.Base(path) })
	if other := slices.IndexFunc(files, func(f File) bool { return f.State.Size != size }); other >= 0 {
		files = files[:other]
	}
	slices.Reverse(files)
	for _, file := range append(files, target) {
		_, err := file.each(func(n page.Number, data []byte) error {
			_, err := replica.WriteAt(data, size.Offset(n))
			return err
		})
		if err != nil {
			return page.State{}, err
		}
	}
	return target.State, replica.Truncate(size.Bytes(target.State.Pages))
}
