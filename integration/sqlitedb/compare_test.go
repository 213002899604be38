package sqlitedb

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Every other test relies on these judges, so they must be able to say no.

func TestJudgesSeeAChangeThatIsOnlyInTheWAL(t *testing.T) {
	for name, judge := range map[string]func(*DB) string{"dump": (*DB).Fingerprint, "pages": (*DB).hashPages} {
		t.Run(name, func(t *testing.T) {
			db, twin := New(t), New(t)
			db.Fill(100 << 10)
			db.Shell(".backup '" + twin.Path + "'")
			require.Equal(t, judge(db), judge(twin))

			_, err := twin.Open().Exec("UPDATE orders SET cents = cents + 1 WHERE id = 100")
			require.NoError(t, err)
			require.NotEqual(t, judge(db), judge(twin))
		})
	}
}

func TestWrittenSeesPartOfATransaction(t *testing.T) {
	db := New(t)
	db.Fill(1)
	require.NoError(t, db.Write(t.Context(), 1))
	written, err := db.Written(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, written)

	db.Shell("INSERT INTO writes VALUES (2, x'');")
	_, err = db.Written(t.Context())
	require.Error(t, err)
}
