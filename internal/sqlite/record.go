package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/replagent/replagent/copy"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/replication"
)

const (
	recordFile = "standby.json"
	undoDir    = "undo"
)

// record is what a standby stores about its database.
type record struct {
	// Floor is a point that the replica has durably reached, and zero before
	// the first copy ends. A position can't commit with the pages, so the real
	// one is found by checksum, in the journal from here on.
	Floor point `json:"floor,omitzero"`
	// Copy is set while a copy is incomplete.
	Copy *copyRecord `json:"copy,omitempty"`
	// Aside lists the whole databases that were replaced.
	Aside []replication.SetAside `json:"aside,omitempty"`
	// Kept is where the replica was when it was last copied aside for a restored primary.
	Kept point `json:"kept,omitzero"`
	// Copied is the state at which the last copy began, which the journal has no mark of.
	Copied page.State `json:"copied,omitzero"`
	// Damaged is set when an earlier record was, so that the database is a
	// replica of which nothing is known.
	Damaged bool `json:"damaged,omitempty"`
}

type copyRecord struct {
	Cursor copy.Cursor `json:"cursor"`
	// Why is the reason that allows replacing a database which is in the way.
	Why copy.Reason `json:"why"`
	// Known is a state of that database which needs no whole copy set aside,
	// being a replica that only fell behind, or set aside already.
	Known page.State `json:"known,omitzero"`
}

func (o Options) recordPath() string { return filepath.Join(o.Dir, recordFile) }

// loadRecord returns the zero record if there is none.
func loadRecord(opts Options) (record, error) {
	rec, err := load[record](opts.recordPath(), nil)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return record{}, nil
	case errors.Is(err, errCorrupt):
		opts.Logger.Warn("the standby's record is damaged: the replica will be compared with the primary", "cause", err)
		return record{Damaged: true}, nil
	case err != nil:
		return record{}, fmt.Errorf("read the standby's record: %w", err)
	}
	return rec, nil
}
