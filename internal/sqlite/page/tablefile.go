package page

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// WriteHashes writes the hashes of all pages. The caller keeps [Table.State]
// beside them, which [ReadTable] needs.
func (t *Table) WriteHashes(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	for _, hash := range t.hashes {
		if _, err := buffered.Write(binary.BigEndian.AppendUint64(buffered.AvailableBuffer(), hash)); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// ReadTable reads what [Table.WriteHashes] wrote, and proves it against want.
func ReadTable(r io.Reader, want State) (*Table, error) {
	if !want.Size.Valid() {
		return nil, fmt.Errorf("%d is not a page size", want.Size)
	}
	t := NewTable(want.Size)
	buffered := bufio.NewReaderSize(r, 64<<10)
	var hash [8]byte
	for i := range want.Pages {
		if _, err := io.ReadFull(buffered, hash[:]); err != nil {
			return nil, fmt.Errorf("read the hash of page %d: %w", i+1, err)
		}
		t.Set(i+1, binary.BigEndian.Uint64(hash[:]))
	}
	if t.State() != want {
		return nil, errors.New("the page hashes fail their checksum")
	}
	return t, nil
}
