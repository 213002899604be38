package wal

import "github.com/replagent/replagent/internal/sqlite/page"

// Frames remembers the newest frame of each page, in 4 bytes a page. The zero
// value is ready.
type Frames struct{ newest []uint32 }

// Add records a run.
func (f *Frames) Add(run Run) {
	for i, n := range run.Pages {
		if missing := int(n) - len(f.newest); missing > 0 {
			f.newest = append(f.newest, make([]uint32, missing)...)
		}
		f.newest[n-1] = run.First + uint32(i)
	}
}

// Get returns the newest frame recorded for a page, or 0.
func (f *Frames) Get(n page.Number) uint32 {
	if int(n) > len(f.newest) {
		return 0
	}
	return f.newest[n-1]
}
