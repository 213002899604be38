package apply

import "github.com/replagent/replagent/internal/postgres/change"

const (
	arenaBytes  = 256 << 10
	arenaValues = 4 << 10
	// What a value and a row cost in memory, besides their text.
	valueCost = 32
	rowCost   = 96
)

// arena keeps copies of rows in a few large blocks.
type arena struct {
	bytes  []byte
	values []change.Value
	size   int
}

func (a *arena) keep(row []change.Value) []change.Value {
	if a.values == nil || cap(a.values)-len(a.values) < len(row) {
		a.values = make([]change.Value, 0, arenaValues)
	}
	start := len(a.values)
	for _, value := range row {
		if value.Text != nil {
			value.Text = a.keepText(value.Text)
		}
		a.values = append(a.values, value)
	}
	a.size += rowCost + valueCost*len(row)
	return a.values[start:len(a.values):len(a.values)]
}

func (a *arena) keepText(text []byte) []byte {
	a.size += len(text)
	if len(text) > change.SharedRecord {
		return text
	}
	if a.bytes == nil || cap(a.bytes)-len(a.bytes) < len(text) {
		a.bytes = make([]byte, 0, arenaBytes)
	}
	start := len(a.bytes)
	a.bytes = append(a.bytes, text...)
	return a.bytes[start:len(a.bytes):len(a.bytes)]
}

// reset lets go of every row.
func (a *arena) reset() {
	clear(a.values)
	a.bytes, a.values, a.size = a.bytes[:0], a.values[:0], 0
}
