package change

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzTransaction(f *testing.F) {
	f.Add(transaction(string(BeginRecord(42)), relation, inserted, toasted, truncated))
	f.Add(transaction(string(SequencesRecord([]Sequence{{"s", 1, true}})), string(DriftRecord("why"))))
	f.Add(append(transaction(), 0xff, 0xff, 0xff, 0xff, 0xff, 0x01))
	f.Fuzz(func(t *testing.T, body []byte) {
		if records, err := read(body); err == nil && len(records) > 0 {
			_, err := read(body[:len(body)-1])
			require.Error(t, err, "a transaction that is cut short passes for whole")
		}
	})
}
