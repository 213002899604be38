package sqlite_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/internal/sqlite"
	"github.com/replagent/replagent/watchdog"
)

// withUndoFile returns a pair whose standby is stopped, its undo file, and the rows that this stands for.
func withUndoFile(t *testing.T) (p *pair, undoFile string, rows enginetest.Rows) {
	p = newPair(t)
	p.Start()
	p.Wait()
	rows = p.primary.rows()
	p.A.Stop()
	p.primary.exec("DELETE FROM kv WHERE key < 100")
	p.A.Start()
	p.requireEqual()
	undoFile = p.B.Status().SetAside[0].Path
	p.B.Stop()
	return p, undoFile, rows
}

func (p *pair) requireRestores(undoFile string, unproved bool, want enginetest.Rows) {
	restored := newDatabase(p.t)
	require.NoError(p.t, sqlite.Restore(p.t.Context(), p.standby.options(nil), undoFile, restored.path, unproved))
	require.True(p.t, maps.EqualFunc(want, restored.rows(), bytes.Equal))
}

// resync returns what status then says of the undo file.
func (p *pair) resync() string {
	p.B.Start()
	p.requireEqual()
	kept := p.B.Status().SetAside
	p.B.Stop()
	return kept[0].Reason
}

func TestUndoFileOutlivesAStrayWrite(t *testing.T) {
	p, undoFile, want := withUndoFile(t)
	p.standby.exec("DELETE FROM kv WHERE key = 3000")
	p.primary.exec("DELETE FROM kv WHERE key = 2000")
	require.NotContains(t, p.resync(), "--unproved")
	p.requireRestores(undoFile, false, want)
}

func TestUndoFileOutlivesADeletedReplica(t *testing.T) {
	p, undoFile, want := withUndoFile(t)
	require.NoError(t, os.Remove(p.standby.path))
	require.NotContains(t, p.resync(), "--unproved")
	p.requireRestores(undoFile, false, want)
}

func TestPageChangedOnBothSidesIsNamedAndNeedsUnproved(t *testing.T) {
	p, undoFile, want := withUndoFile(t)
	p.standby.exec("DELETE FROM kv WHERE key = 3000")
	p.primary.exec("UPDATE kv SET value = zeroblob(1000) WHERE key = 3000")
	require.Contains(t, p.resync(), "needs restore --unproved")
	err := sqlite.Restore(t.Context(), p.standby.options(nil), undoFile, newDatabase(t).path, false)
	require.ErrorContains(t, err, "in doubt: 1 of")
	delete(want, 3000)
	p.requireRestores(undoFile, true, want)
}

func TestUndoFileOutlivesAPromotion(t *testing.T) {
	p, undoFile, want := withUndoFile(t)
	engine := sqlite.NewEngine(p.standby.options(nil))
	var work watchdog.Work
	require.NoError(t, engine.Fence(t.Context(), &work))
	require.NoError(t, engine.Promote(t.Context(), "c", nil, &work))
	require.NoError(t, engine.Close())
	p.standby.exec("COMMIT; DELETE FROM kv WHERE key > 1000; VACUUM; BEGIN")
	p.requireRestores(undoFile, false, want)
}

func TestDeletedUndoFolderDoesNotHoldUpAResync(t *testing.T) {
	p, undoFile, _ := withUndoFile(t)
	p.B.Start()
	p.Wait()
	require.NoError(t, os.RemoveAll(filepath.Dir(undoFile)))
	p.standby.exec("DELETE FROM kv WHERE key = 3000")
	p.primary.exec("DELETE FROM kv WHERE key = 2000")
	p.requireEqual()
}
