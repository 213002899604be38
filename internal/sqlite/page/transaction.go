package page

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// NumberSize is the length of the page number that precedes a page.
const NumberSize = 4

const (
	markVersion = 1
	markSize    = 30

	flagGap    = 1 << 0
	flagSchema = 1 << 1
)

// ErrMalformed marks a transaction that this version cannot read.
var ErrMalformed = errors.New("the transaction cannot be read")

// Mark ends a transaction in the journal.
type Mark struct {
	// State is the database after the transaction.
	State State
	// Gap marks a difference found by rehashing, which may undo earlier
	// commits, as a restored backup does.
	Gap bool
	// Schema is set when readers must parse the schema again.
	Schema bool
	// Salts and Frame are the transaction's place in the primary's WAL.
	Salts uint64
	Frame uint32
}

// Encode returns the stored form of m.
func (m Mark) Encode() []byte {
	var flags byte
	if m.Gap {
		flags |= flagGap
	}
	if m.Schema {
		flags |= flagSchema
	}
	be := binary.BigEndian
	b := append(make([]byte, 0, markSize), markVersion, flags)
	b = be.AppendUint32(b, uint32(m.State.Size))
	b = be.AppendUint32(b, uint32(m.State.Pages))
	b = be.AppendUint64(b, m.State.Checksum)
	b = be.AppendUint64(b, m.Salts)
	return be.AppendUint32(b, m.Frame)
}

// ParseMark decodes what [Mark.Encode] returned.
func ParseMark(b []byte) (Mark, error) {
	if len(b) > 0 && b[0] > markVersion {
		return Mark{}, fmt.Errorf("%w: it has format %d and this replagent reads format %d: upgrade it", ErrMalformed, b[0], markVersion)
	}
	if len(b) != markSize || b[0] != markVersion || b[1]&^(flagGap|flagSchema) != 0 {
		return Mark{}, fmt.Errorf("%w: it does not end in a SQLite mark", ErrMalformed)
	}
	be := binary.BigEndian
	m := Mark{
		State:  State{Size: Size(be.Uint32(b[2:])), Pages: Number(be.Uint32(b[6:])), Checksum: be.Uint64(b[10:])},
		Gap:    b[1]&flagGap != 0,
		Schema: b[1]&flagSchema != 0,
		Salts:  be.Uint64(b[18:]),
		Frame:  be.Uint32(b[26:]),
	}
	if !m.State.Size.Valid() || m.State.Pages == 0 {
		return Mark{}, fmt.Errorf("%w: no database has %d pages of %d bytes", ErrMalformed, m.State.Pages, m.State.Size)
	}
	return m, nil
}

// Visitor receives a page, and does not keep data.
type Visitor func(n Number, data []byte) error

// AppendRecord appends a page to the body of a transaction.
func AppendRecord(body []byte, n Number, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(body, uint32(n)), data...)
}

// Decoder reads the bodies of transactions. The zero value is ready.
type Decoder struct{ record []byte }

// Each visits the pages of a body that leads to the state after. A page may
// come twice, and the later one counts. Pages that the transaction went on to
// truncate are left out.
func (d *Decoder) Each(body io.Reader, after State, visit Visitor) error {
	if length := NumberSize + int(after.Size); len(d.record) != length {
		d.record = make([]byte, length)
	}
	for {
		if _, err := io.ReadFull(body, d.record); errors.Is(err, io.EOF) {
			return nil
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: it ends inside a page", ErrMalformed)
		} else if err != nil {
			return fmt.Errorf("read a page of the transaction: %w", err)
		}
		n := Number(binary.BigEndian.Uint32(d.record))
		if n == 0 || n == after.Size.LockPage() {
			return fmt.Errorf("%w: it writes page %d, which no database uses", ErrMalformed, n)
		}
		if n > after.Pages {
			continue
		}
		if err := visit(n, d.record[NumberSize:]); err != nil {
			return err
		}
	}
}
