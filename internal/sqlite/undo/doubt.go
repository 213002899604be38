package undo

import (
	"maps"
	"os"
	"slices"

	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/page"
)

// doubtSuffix names the empty file that marks an undo file as Doubtful.
const doubtSuffix = ".doubtful"

// Lose marks the files that needed some pre-images, which the newest can no
// longer get. It changes the set.
func (c *Chain) Lose(pages map[page.Number]bool) error {
	for i, file := range slices.Backward(c.files) {
		maps.DeleteFunc(pages, func(n page.Number, _ bool) bool { return n > file.State.Pages })
		if i < len(c.files)-1 && len(pages) > 0 {
			if _, err := file.each(func(n page.Number, _ []byte) error { delete(pages, n); return nil }); err != nil {
				return err
			}
		}
		if len(pages) == 0 {
			break
		}
		if err := c.doubt(i); err != nil {
			return err
		}
	}
	return nil
}

// DoubtAll marks every file, when it is not known what they lack.
func (c *Chain) DoubtAll() error {
	for i := range c.files {
		if err := c.doubt(i); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chain) doubt(i int) error {
	c.files[i].Doubtful = true
	c.logger.Warn("an undo file lacks some pages, and needs restore --unproved", "path", c.files[i].Path)
	if err := os.WriteFile(c.files[i].Path+doubtSuffix, nil, 0o600); err != nil {
		return err
	}
	return disk.SyncDir(c.dir)
}
