package page

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// Number counts pages from 1.
type Number uint32

// Size is the length of a page in bytes.
type Size int

// HeaderSize is the length of the header at the start of page 1.
const HeaderSize = 100

const (
	magic           = "SQLite format 3\x00"
	maxSchemaFormat = 4
	// lockOffset is where SQLite takes its file locks. The page there is never used.
	lockOffset = 1 << 30
)

// ErrNotDatabase marks bytes that SQLite cannot read as a database.
var ErrNotDatabase = errors.New("not a SQLite database")

// Valid reports whether SQLite allows pages of this size.
func (s Size) Valid() bool { return s >= 512 && s <= 65536 && s&(s-1) == 0 }

// Offset returns where a page begins in the database file.
func (s Size) Offset(n Number) int64 { return s.Bytes(n - 1) }

// Bytes returns the length of so many pages.
func (s Size) Bytes(pages Number) int64 { return int64(pages) * int64(s) }

// Count returns how many whole pages fit into so many bytes.
func (s Size) Count(length int64) Number { return Number(length / int64(s)) }

// LockPage returns the page that holds no data and that SQLite refuses to write.
func (s Size) LockPage() Number { return s.Count(lockOffset) + 1 }

// Header is what the agent needs from the start of page 1.
type Header struct {
	Size Size
	// WAL is false in rollback-journal mode.
	WAL bool
	// Pages is the length of the database, or 0 if the header doesn't vouch for it.
	Pages Number
	// FreePages counts the pages on the free list.
	FreePages uint32
	// Cookie changes with the schema, and tells readers to parse it again.
	Cookie uint32
	// FullVacuum is auto_vacuum=FULL.
	FullVacuum bool
}

// ParseHeader decodes the start of page 1.
func ParseHeader(b []byte) (Header, error) {
	if len(b) < HeaderSize || !bytes.HasPrefix(b, []byte(magic)) {
		return Header{}, fmt.Errorf("%w, or an encrypted one: it does not begin with SQLite's header", ErrNotDatabase)
	}
	be := binary.BigEndian
	h := Header{
		Size:       Size(b[16])<<8 | Size(b[17])<<16,
		WAL:        b[19] == 2,
		FreePages:  be.Uint32(b[36:]),
		Cookie:     be.Uint32(b[40:]),
		FullVacuum: be.Uint32(b[52:]) != 0 && be.Uint32(b[64:]) == 0,
	}
	if !h.Size.Valid() || b[18] > 2 || b[19] > 2 || b[47] > maxSchemaFormat || !bytes.Equal(b[21:24], []byte{64, 32, 32}) {
		return Header{}, fmt.Errorf("%w: its header is damaged or encrypted", ErrNotDatabase)
	}
	if bytes.Equal(b[24:28], b[92:96]) {
		h.Pages = Number(be.Uint32(b[28:]))
	}
	return h, nil
}

// Length returns the length of a database whose files hold so many pages. They
// may hold more than it uses, when the application preallocates.
func (h Header) Length(stored Number) Number {
	if h.Pages == 0 {
		return stored
	}
	return h.Pages
}

// SetCookie writes the schema cookie into page 1.
func SetCookie(first []byte, cookie uint32) { binary.BigEndian.PutUint32(first[40:], cookie) }

// Blank reports whether page 1 is that of a database with nothing in it: no
// schema, no user_version and no application_id.
func Blank(first []byte) bool {
	const leafTable = 13
	be := binary.BigEndian
	return len(first) >= HeaderSize+5 && first[HeaderSize] == leafTable && be.Uint16(first[HeaderSize+3:]) == 0 &&
		be.Uint32(first[60:]) == 0 && be.Uint32(first[68:]) == 0
}

// maskLocal zeroes the fields of page 1 that each copy of a database keeps for
// itself: the change counter, the schema cookie and the library's version.
func maskLocal(first []byte) {
	clear(first[24:28])
	clear(first[40:44])
	clear(first[92:100])
}
