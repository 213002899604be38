package disktest

import (
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
)

// sectorSize is the unit in which a write is torn.
const sectorSize = 512

// Disk is a file system in memory. Writes that were not synced survive a power
// loss in any combination, whole or torn, and changes of names in their order.
type Disk struct {
	mu   sync.Mutex
	dirs map[string]bool
	// names is what programs see, and synced what is sure to survive.
	names, synced map[string]*inode
	renames       []rename
	run           int // counts the programs that have been killed
	open          int
}

// rename is a change of names that is not synced. A file that is made comes
// from nowhere, and one that is removed goes nowhere.
type rename struct {
	dir, from, to string
	inode         *inode
}

func (r rename) apply(names map[string]*inode) {
	if delete(names, r.from); r.to != "" {
		names[r.to] = r.inode
	}
}

type inode struct {
	data, synced []byte
	writes       []write // since the last sync
}

// write is a truncation if it has no data.
type write struct {
	at   int64
	data []byte
}

func (w write) apply(file []byte) []byte {
	if end := int(w.at) + len(w.data); end > len(file) {
		file = append(file, make([]byte, end-len(file))...)
	}
	if len(w.data) == 0 {
		return file[:w.at]
	}
	copy(file[w.at:], w.data)
	return file
}

func (n *inode) write(w write) { n.data, n.writes = w.apply(n.data), append(n.writes, w) }

func (n *inode) sync() {
	for _, w := range n.writes {
		n.synced = w.apply(n.synced)
	}
	n.writes = nil
}

// New returns an empty disk.
func New() *Disk {
	return &Disk{dirs: map[string]bool{}, names: map[string]*inode{}, synced: map[string]*inode{}}
}

func (d *Disk) rename(from, to string, n *inode) {
	r := rename{dir: filepath.Dir(max(from, to)), from: from, to: to, inode: n}
	r.apply(d.names)
	d.renames = append(d.renames, r)
}

func (d *Disk) syncDir(dir string) {
	d.renames = slices.DeleteFunc(d.renames, func(r rename) bool {
		if r.dir == dir {
			r.apply(d.synced)
		}
		return r.dir == dir
	})
}

// Kill makes every further call through the present mounts fail. What they
// have written stays, as it would in the kernel's cache.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.run++
}

// LosePower is Kill, but chance decides what stays of all that was not synced.
func (d *Disk) LosePower(random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.run++
	for _, r := range d.renames[:random.IntN(len(d.renames)+1)] {
		r.apply(d.synced)
	}
	d.names, d.renames = maps.Clone(d.synced), nil
	keptOfTen := random.IntN(2) * random.IntN(11)
	for _, path := range slices.Sorted(maps.Keys(d.names)) {
		n := d.names[path]
		for _, w := range n.writes {
			if random.IntN(10) >= keptOfTen {
				continue
			}
			if sector := (w.at + random.Int64N(2*int64(len(w.data))+1)) / sectorSize * sectorSize; sector > w.at {
				w.data = w.data[:min(int(sector-w.at), len(w.data))]
			}
			n.synced = w.apply(n.synced)
		}
		n.data, n.writes = slices.Clone(n.synced), nil
	}
}

// Synced returns another disk with only what is sure to survive a power loss.
func (d *Disk) Synced() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	sure := New()
	maps.Copy(sure.dirs, d.dirs)
	for path, n := range d.synced {
		sure.names[path] = &inode{data: slices.Clone(n.synced), synced: slices.Clone(n.synced)}
	}
	maps.Copy(sure.synced, sure.names)
	return sure
}

// OpenFiles counts the files that have not been closed.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open
}
