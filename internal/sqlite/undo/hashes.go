package undo

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/google/renameio/v2"

	"github.com/replagent/replagent/internal/sqlite/page"
)

const (
	// hashesSuffix names the file beside an undo file that holds a version byte
	// and the hash of each page of its state. They tell a page that may stand in
	// for a pre-image from one that another process wrote.
	hashesSuffix = ".hashes"
	hashSize     = 8
)

// Remember stores the hashes of the state at which the newest file began.
func (c *Chain) Remember(table *page.Table) error {
	data := append(make([]byte, 0, 1+hashSize*int(table.Pages())), version)
	for i := range table.Pages() {
		data = binary.BigEndian.AppendUint64(data, table.Get(i+1))
	}
	return renameio.WriteFile(c.files[len(c.files)-1].Path+hashesSuffix, data, 0o600, renameio.WithTempDir(c.dir))
}

// Hashes returns the hashes of the state at which the file at path began.
func Hashes(path string) (*page.Table, error) {
	file, err := describe(path)
	if err != nil {
		return nil, err
	}
	path += hashesSuffix
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(data) > 0 && data[0] > version {
		return nil, fmt.Errorf("%s has format %d and this replagent reads format %d: upgrade it", path, data[0], version)
	}
	table := page.NewTable(file.State.Size)
	for at := 1; at+hashSize <= len(data); at += hashSize {
		table.Set(table.Pages()+1, binary.BigEndian.Uint64(data[at:]))
	}
	if table.State() != file.State {
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return table, nil
}
