package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication"
	"github.com/replagent/replagent/replication/stream"
)

const recordVersion = 1

// record says which database a data directory belongs to.
type record struct {
	Version int    `json:"version"`
	Engine  string `json:"engine"`
	// These come from the cluster's record, once the node has one.
	Role    ha.Role          `json:"-"`
	Cluster stream.ClusterID `json:"-"`
	// settled is set once roles can have changed, so that settings say nothing of them.
	settled bool
	// switching is set while the database is between two roles.
	switching bool
	// primary is where the cluster's primary was last known to be.
	primary string
	// File is a SQLite database's path. RelativeFile is the same from the data
	// directory, which still holds when the two are moved or copied together.
	File         string `json:"file,omitempty"`
	RelativeFile string `json:"relative_file,omitempty"`
}

func (s site) newRecord() record {
	return s.withFile(record{Version: recordVersion, Engine: s.engine.name()})
}

// contradicts reports whether settings ask for a role that the node never had.
func (r record) contradicts(s site) bool { return r.Role != "" && r.Role != s.Role() && !r.settled }

// roleUnder returns the role in which the node would start.
func (r record) roleUnder(s site) ha.Role {
	if r.settled {
		return r.Role
	}
	return s.Role()
}

func (s site) withFile(r record) record {
	if r.File = s.engine.file(); r.File != "" {
		r.RelativeFile, _ = filepath.Rel(s.DataDir, r.File) // It cannot fail, as both are absolute.
	}
	return r
}

// fileFrom returns where the record's database file is now.
func (r record) fileFrom(dataDir string) string {
	if beside := filepath.Join(dataDir, r.RelativeFile); r.RelativeFile != "" && exists(beside) {
		return beside
	}
	return r.File
}

// readRecord returns an error wrapping fs.ErrNotExist if there is none.
func readRecord(dataDir string) (record, error) {
	path := filepath.Join(dataDir, recordName)
	data, err := os.ReadFile(path)
	if err != nil {
		return record{}, fmt.Errorf("cannot read the node record: %w", err)
	}
	var r record
	err = json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return record{}, fmt.Errorf("%s has format version %d, and this replagent reads up to %d: upgrade replagent", path, r.Version, recordVersion)
	}
	if err != nil || r.Version < 1 || r.Engine == "" {
		return record{}, fmt.Errorf("%s is damaged: restore it from a backup, or move the data directory away to start as a new node", path)
	}
	member, err := replication.Inspect(dataDir)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	r.Role, r.Cluster, r.settled = member.Role, member.Record.Cluster, member.Record.Armed() || member.Record.Epoch > 1
	r.primary, r.switching = member.Record.Member(member.Record.Primary).Address, member.Switching
	if r.Engine == engineWitness {
		r.Role = ha.RoleWitness
	}
	return r, err
}

func (r record) write(dataDir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return disk.Replace(filepath.Join(dataDir, recordName), append(data, '\n'))
}

// storedRecord returns the node's record if the settings agree with it, and
// the zero record for a node that has never run.
func (s site) storedRecord() (record, error) {
	r, err := readRecord(s.DataDir)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{journalName, s.engine.name()} {
			if exists(s.path(name)) {
				return record{}, fmt.Errorf("%s has %s but no %s: restore that file, or give the agent an empty data directory", s.DataDir, name, recordName)
			}
		}
		return record{}, nil
	}
	if err != nil {
		return record{}, err
	}
	if err := s.sameDatabase(r); err != nil {
		return record{}, err
	}
	switch {
	case !r.contradicts(s):
	case r.Role == ha.RoleStandby:
		return record{}, fmt.Errorf("%s belongs to a standby, but follow is not set: add --follow with the primary's URL, "+
			"or run `replagent detach` first to make this database the primary of a new cluster", s.DataDir)
	case !s.Overwrite:
		return record{}, fmt.Errorf("%s belongs to a primary, but follow is set: remove it, "+
			"or add --overwrite to replace this database with a replica", s.DataDir)
	}
	return r, nil
}

// sameDatabase refuses a data directory that was made for another database,
// whose standbys would otherwise be sent this one in its place. A file that is
// gone from its old path is taken to have been moved.
func (s site) sameDatabase(r record) error {
	const fix = "correct db, or give this database a data directory of its own"
	if r.Engine != s.engine.name() {
		return fmt.Errorf("%s belongs to a %s node, and the settings are for a %s one: %s", s.DataDir, r.Engine, s.engine.name(), fix)
	}
	file, old := s.engine.file(), r.fileFrom(s.DataDir)
	if file != r.File && exists(old) && resolveLinks(old) != resolveLinks(file) {
		return fmt.Errorf("%s belongs to %s, not to %s: %s", s.DataDir, old, file, fix)
	}
	return nil
}
