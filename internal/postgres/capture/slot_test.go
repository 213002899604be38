package capture

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/replication/stream"
)

func TestGapIsFoundWheneverChangesCouldBeMissing(t *testing.T) {
	here := origin{System: 1, Timeline: 1, Database: 5, Publication: 9}
	last := mark{Origin: here, LSN: 100}
	at := func(confirmed pglogrepl.LSN) *slot { return &slot{Usable: true, Confirmed: confirmed} }
	for name, c := range map[string]struct {
		quiet   *idle
		now     origin
		flushed pglogrepl.LSN
		slot    *slot
		want    string
	}{
		"at the mark":              {nil, here, 500, at(100), ""},
		"rewound by a crash":       {nil, here, 500, at(40), ""},
		"moved over idle WAL":      {&idle{here, 100, 300}, here, 500, at(300), ""},
		"past the idle WAL":        {&idle{here, 100, 300}, here, 500, at(301), "advanced"},
		"idle after a later mark":  {&idle{here, 200, 300}, here, 500, at(300), "advanced"},
		"no slot":                  {nil, here, 500, nil, "dropped"},
		"invalidated":              {nil, here, 500, &slot{Usable: true, Lost: true}, "invalidated"},
		"WAL ends before the mark": {nil, here, 99, at(40), "backup"},
		"another timeline":         {nil, origin{1, 2, 5, 9}, 500, at(100), "backup"},
		"another server":           {nil, origin{2, 1, 5, 9}, 500, at(100), "another database"},
		"another publication":      {nil, origin{1, 1, 5, 10}, 500, at(100), "publication"},
	} {
		got := gap(last, c.quiet, c.now, c.flushed, c.slot)
		require.Equal(t, c.want == "", got == "", "%s: %s", name, got)
		require.Contains(t, got, c.want, name)
	}
}

func TestMarkIsReadBack(t *testing.T) {
	m := mark{origin{1 << 63, 2, 3, 4}, 5 << 40, 6, 7, stream.Position{Cluster: "c", Epoch: 8, Offset: 9, Hash: 1<<64 - 1}}
	got, err := decodeMark(m.encode())
	require.NoError(t, err)
	require.Equal(t, m, got)
	_, err = decodeMark(m.encode()[:9])
	require.ErrorContains(t, err, "damaged")
}

func TestDamagedFileIsNeverBelieved(t *testing.T) {
	opts := Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	require.NoError(t, save(opts.Dir, idleFile, &idle{To: 7}))
	got, err := load[idle](opts, idleFile)
	require.NoError(t, err)
	require.Equal(t, &idle{To: 7}, got)

	path := filepath.Join(opts.Dir, idleFile)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)-checksumSize-2]++
	require.NoError(t, os.WriteFile(path, data, 0o600))
	got, err = load[idle](opts, idleFile)
	require.NoError(t, err)
	require.Nil(t, got)
}

func TestOnlyAnOversizedRowCostsTheSlot(t *testing.T) {
	require.ErrorIs(t, decodingError(&pgconn.PgError{Code: "XX000", Message: "invalid memory alloc request size 1080000003"}), errUndecodable)
	require.ErrorIs(t, decodingError(&pgconn.PgError{Code: "54000"}), errUndecodable)
	require.NotErrorIs(t, decodingError(&pgconn.PgError{Code: "XX000", Message: "cache lookup failed"}), errUndecodable)
	require.NotErrorIs(t, decodingError(&pgconn.PgError{Code: "57P01"}), errUndecodable)
}
