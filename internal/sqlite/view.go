package sqlite

import (
	"os"
	"sync"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/wal"
)

// view is the captured database as copies see it. Capture alone changes it,
// under mu, and so reads it without.
type view struct {
	file *os.File
	log  *wal.Log

	mu    sync.RWMutex
	table *page.Table
	// frames are hints: the log may have started again since they were noted.
	frames wal.Frames
}

func (v *view) hash(n page.Number) (hash uint64, exists bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.table.Get(n), n <= v.table.Pages()
}

func (v *view) set(n page.Number, hash uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.table.Set(n, hash)
}

func (v *view) resize(pages page.Number) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.table.Resize(pages)
}

func (v *view) addFrames(run wal.Run) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.frames.Add(run)
}

func (v *view) setFrames(frames wal.Frames) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.frames = frames
}

// held returns how many pages from n on, up to limit, a standby already has.
func (v *view) held(basis page.Basis, n, limit page.Number) page.Number {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var count page.Number
	for count < limit {
		more := basis.Held(v.table, n+count)
		if more == 0 {
			break
		}
		count += min(more, limit)
	}
	return min(count, limit)
}

// mend makes data, which was read from the database file, the page with the
// given hash, if that is what it is or what the WAL has.
func (v *view) mend(n page.Number, hash uint64, data []byte) bool {
	if v.table.Hash(n, data) == hash {
		return true
	}
	v.mu.RLock()
	frame := v.frames.Get(n)
	v.mu.RUnlock()
	return frame != 0 && v.log.ReadPage(frame, data) == nil && v.table.Hash(n, data) == hash
}
