package undo_test

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/undo"
)

const size page.Size = 512

// model is a replica in which each page is one byte, repeated.
type model struct {
	t     testing.TB
	dir   string
	chain *undo.Chain
	pages []byte
}

func newModel(t testing.TB, pages ...byte) *model {
	m := &model{t: t, dir: filepath.Join(t.TempDir(), "undo"), pages: pages}
	m.open()
	t.Cleanup(func() { require.NoError(t, m.chain.Close()) })
	return m
}

func (m *model) open() {
	var err error
	m.chain, err = undo.Open(m.dir, slog.New(slog.DiscardHandler))
	require.NoError(m.t, err)
}

func (m *model) reopen() {
	require.NoError(m.t, m.chain.Close())
	m.open()
}

func (m *model) begin(now time.Time) {
	require.NoError(m.t, m.chain.Begin(page.State{Size: size, Pages: page.Number(len(m.pages))}, "a test", now))
	require.NoError(m.t, m.chain.Flush())
}

// become changes the replica in one commit.
func (m *model) become(pages ...byte) {
	for i, old := range m.pages {
		if n := page.Number(i + 1); (i >= len(pages) || pages[i] != old) && m.chain.Wants(size, n) {
			require.NoError(m.t, m.chain.Save(n, expand(old)))
		}
	}
	require.NoError(m.t, m.chain.Flush())
	m.pages = pages
}

func expand(pages ...byte) (file []byte) {
	for _, b := range pages {
		file = append(file, bytes.Repeat([]byte{b}, int(size))...)
	}
	return file
}

func (m *model) rewind(to undo.File) []byte {
	file, err := os.CreateTemp(m.t.TempDir(), "")
	require.NoError(m.t, err)
	defer file.Close()
	_, err = file.Write(expand(m.pages...))
	require.NoError(m.t, err)
	_, err = undo.Rewind(file, size, to.Path)
	require.NoError(m.t, err)
	data, err := os.ReadFile(file.Name())
	require.NoError(m.t, err)
	return data
}

func TestEveryFileLeadsBackToItsBeginning(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	m := newModel(t, 1, 2, 3)
	var want [][]byte
	for step := range 60 {
		if step%10 == 0 {
			m.begin(time.Now())
			want = append(want, expand(m.pages...))
		}
		if step%7 == 0 {
			m.reopen()
		}
		next := make([]byte, 1+random.IntN(70))
		copy(next, m.pages)
		next[random.IntN(len(next))] = byte(step)
		m.become(next...)
	}
	require.Len(t, m.chain.Files(), len(want))
	for i, file := range m.chain.Files() {
		require.Equal(t, want[i], m.rewind(file), file.Path)
	}
}

func TestRecordTornByAKillIsWrittenAgain(t *testing.T) {
	m := newModel(t, 1, 2, 3)
	m.begin(time.Now())
	m.become(4, 2, 3)
	require.NoError(t, m.chain.Save(2, expand(2)))
	require.NoError(t, m.chain.Flush())
	file := m.chain.Files()[0]
	info, err := os.Stat(file.Path)
	require.NoError(t, err)
	require.NoError(t, os.Truncate(file.Path, info.Size()-5))

	m.reopen()
	m.become(5, 6)
	require.Equal(t, expand(1, 2, 3), m.rewind(file))
}

func TestFilesExpireAfterADayOldestFirst(t *testing.T) {
	m, start := newModel(t, 1), time.Now()
	m.begin(start)
	m.become(2)
	m.begin(start.Add(time.Hour))
	m.become(3)
	files := m.chain.Files()

	require.NoError(t, m.chain.Expire(start.Add(24*time.Hour-time.Second)))
	require.Equal(t, files, m.chain.Files())
	require.NoError(t, m.chain.Expire(start.Add(24*time.Hour)))
	require.NoFileExists(t, files[0].Path)
	require.Equal(t, expand(2), m.rewind(files[1]))
	require.NoError(t, m.chain.Expire(start.Add(25*time.Hour)))
	require.Empty(t, m.chain.Files())
	require.False(t, m.chain.Wants(size, 1))
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "00000001.undo"), []byte(`{"version":2}`+"\n"), 0o600))
	_, err := undo.Open(dir, slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "format 2")
}

func FuzzFile(f *testing.F) {
	m := newModel(f, 1, 2)
	m.begin(time.Now())
	m.become(3)
	whole, err := os.ReadFile(m.chain.Files()[0].Path)
	require.NoError(f, err)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(whole[:20])
	f.Fuzz(func(t *testing.T, contents []byte) {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "00000001.undo"), contents, 0o600))
		chain, err := undo.Open(dir, slog.New(slog.DiscardHandler))
		if err != nil {
			require.ErrorContains(t, err, "upgrade it")
			return
		}
		for _, file := range chain.Files() {
			require.True(t, file.State.Size.Valid())
		}
		require.NoError(t, chain.Close())
	})
}
