package disk

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// The agent leaves a twentieth of a file system free, or maxFloor if that is less.
const (
	floorShare = 20
	maxFloor   = 1 << 30
)

// ErrFull means that a write would cross the floor of free space.
var ErrFull = errors.New("not enough free disk")

// Room returns an error wrapping ErrFull if writing need more bytes under dir
// would leave less than the floor.
func Room(dir string, need int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return fmt.Errorf("measure free disk under %s: %w", dir, err)
	}
	block := uint64(fs.Bsize)
	free, floor := fs.Bavail*block, min(fs.Blocks*block/floorShare, maxFloor)
	if want := uint64(max(need, 0)); free < floor+want {
		return fmt.Errorf("%w under %s: %s is free, %s is needed and %s is left for the application; free some space",
			ErrFull, dir, humanize.IBytes(free), humanize.IBytes(want), humanize.IBytes(floor))
	}
	return nil
}
