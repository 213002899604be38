package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Reader takes values from the front of a record. After a failure it returns
// zero values, so a caller checks Err once, at the end.
type Reader struct {
	data   []byte
	failed bool
}

// NewReader returns a reader whose results point into data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Fail marks the record as damaged.
func (r *Reader) Fail() { r.data, r.failed = nil, true }

// Take returns the next n bytes.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.Fail()
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// Byte returns the next byte.
func (r *Reader) Byte() byte { return byte(r.Fixed(1)) }

// Fixed returns a big-endian number of size bytes.
func (r *Reader) Fixed(size uint64) (n uint64) {
	for _, b := range r.Take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

// Uint is the inverse of AppendUint.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.data = r.data[size:]
	return n
}

// Count reads how many items follow, each of which takes at least a byte.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.data)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes is the inverse of AppendBytes.
func (r *Reader) Bytes() []byte { return r.Take(r.Uint()) }

// List is the inverse of AppendList.
func (r *Reader) List() (values [][]byte) {
	for range r.Count() {
		values = append(values, r.Bytes())
	}
	return values
}

// CString returns the text before the next zero byte.
func (r *Reader) CString() string {
	text, rest, found := bytes.Cut(r.data, []byte{0})
	if !found {
		r.Fail()
		return ""
	}
	r.data = rest
	return string(text)
}

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.data) > 0 }

// Rest returns all that is left.
func (r *Reader) Rest() []byte { return r.Take(uint64(len(r.data))) }

// Err reports a record that ended early or made no sense.
func (r *Reader) Err(what string) error {
	if r.failed {
		return fmt.Errorf("%s %w", what, ErrDamaged)
	}
	return nil
}
