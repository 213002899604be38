package agent

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication/stream"
)

const recordVersion = 1

// record is a node's identity, kept in its data directory.
type record struct {
	Version int     `json:"version"`
	NodeID  string  `json:"node_id"`
	Role    ha.Role `json:"role"`
	Engine  string  `json:"engine"`
	// Cluster is set on a primary. A standby's is part of its position.
	Cluster stream.ClusterID `json:"cluster,omitempty"`
	// File is a SQLite database's path. RelativeFile is the same from the data
	// directory, which still holds when the two are moved or copied together.
	File         string `json:"file,omitempty"`
	RelativeFile string `json:"relative_file,omitempty"`
}

// newRecord draws a new identity.
func (s site) newRecord() record {
	r := record{Version: recordVersion, NodeID: randomID(), Role: s.Role(), Engine: s.engine.name()}
	if r.Role == ha.RolePrimary {
		r.Cluster = stream.ClusterID(randomID())
	}
	return s.withFile(r)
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

func randomID() string {
	var id [16]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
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
	knownRole := r.Role == ha.RoleStandby || r.Role == ha.RolePrimary && r.Cluster != ""
	if err != nil || r.Version < 1 || r.NodeID == "" || r.Engine == "" || !knownRole {
		return record{}, fmt.Errorf("%s is damaged: restore it from a backup, or move the data directory away to start as a new node", path)
	}
	return r, nil
}

func (r record) write(dataDir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return writePrivate(filepath.Join(dataDir, recordName), append(data, '\n'))
}

// writePrivate replaces a file durably with one that only its owner can read.
func writePrivate(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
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
	case r.Role == ha.RoleStandby && s.Role() == ha.RolePrimary:
		return record{}, fmt.Errorf("%s belongs to a standby, but follow is not set: add --follow with the primary's URL, "+
			"or run `replagent detach` first to make this database the primary of a new cluster", s.DataDir)
	case r.Role == ha.RolePrimary && s.Role() == ha.RoleStandby && !s.Overwrite:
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
		return fmt.Errorf("%s belongs to a %s database, and db names a %s one: %s", s.DataDir, r.Engine, s.engine.name(), fix)
	}
	file, old := s.engine.file(), r.fileFrom(s.DataDir)
	if file != r.File && exists(old) && resolveLinks(old) != resolveLinks(file) {
		return fmt.Errorf("%s belongs to %s, not to %s: %s", s.DataDir, old, file, fix)
	}
	return nil
}
