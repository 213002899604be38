package codec

import "encoding/binary"

const textOID = 25

// TextArray builds a parameter of type text[] in PostgreSQL's binary form,
// which needs no quoting. The zero value is empty.
type TextArray struct {
	elements []byte
	count    int
	nulls    bool
}

// Add appends an element, where nil is NULL.
func (a *TextArray) Add(value []byte) {
	a.elements = AppendField(a.elements, value)
	a.count++
	a.nulls = a.nulls || value == nil
}

// Len returns the number of elements.
func (a *TextArray) Len() int { return a.count }

// HasNull reports whether an element is NULL.
func (a *TextArray) HasNull() bool { return a.nulls }

// Encode returns the array.
func (a *TextArray) Encode() []byte {
	return append(arrayHeader(len(a.elements), a.count), a.elements...)
}

// Matrix returns arrays of equal length as the rows of a two-dimensional one.
func Matrix(rows []TextArray) []byte {
	size := 0
	for _, row := range rows {
		size += len(row.elements)
	}
	out := arrayHeader(size, len(rows), rows[0].count)
	for _, row := range rows {
		out = append(out, row.elements...)
	}
	return out
}

// AppendField appends a value as arrays and binary COPY hold it, where nil is NULL.
func AppendField(out, value []byte) []byte {
	if value == nil {
		return append(out, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(out, uint32(len(value))), value...)
}

func arrayHeader(room int, lengths ...int) []byte {
	out := make([]byte, 0, 12+8*len(lengths)+room)
	// The server ignores the flag for NULLs, and looks at the elements.
	for _, n := range []int{len(lengths), 0, textOID} {
		out = binary.BigEndian.AppendUint32(out, uint32(n))
	}
	for _, n := range lengths {
		out = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out, uint32(n)), 1)
	}
	return out
}
