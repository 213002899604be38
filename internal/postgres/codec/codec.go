package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
)

// Format is the version of every format that the engine stores or sends. Version 2 has the
// layout of 1, and may also hold the rows of materialized views and of the tables of extensions.
const Format = 2

// ErrDamaged means that a record does not parse.
var ErrDamaged = errors.New("is damaged")

// CheckFormat refuses a version that this build does not know.
func CheckFormat(what string, version int) error {
	switch {
	case version > Format:
		return fmt.Errorf("%s has format %d, and this replagent reads up to %d: upgrade it", what, version, Format)
	case version < 1:
		return fmt.Errorf("%s %w", what, ErrDamaged)
	}
	return nil
}

// Marshal encodes a value that is large or rarely written, after the format.
func Marshal[T any](value *T) ([]byte, error) {
	out := bytes.NewBuffer([]byte{Format})
	err := gob.NewEncoder(out).Encode(value)
	return out.Bytes(), err
}

// Unmarshal is the inverse of Marshal.
func Unmarshal[T any](what string, data []byte) (*T, error) {
	r := NewReader(data)
	if err := CheckFormat(what, int(r.Byte())); err != nil {
		return nil, err
	}
	value := new(T)
	if err := gob.NewDecoder(bytes.NewReader(r.Rest())).Decode(value); err != nil {
		return nil, fmt.Errorf("%s %w: %w", what, ErrDamaged, err)
	}
	return value, nil
}

// AppendUint appends a number.
func AppendUint(out []byte, n uint64) []byte { return binary.AppendUvarint(out, n) }

// AppendBytes appends a value and its length.
func AppendBytes[T string | []byte](out []byte, value T) []byte {
	return append(AppendUint(out, uint64(len(value))), value...)
}

// AppendList appends values and their number.
func AppendList(out []byte, values [][]byte) []byte {
	out = AppendUint(out, uint64(len(values)))
	for _, value := range values {
		out = AppendBytes(out, value)
	}
	return out
}
