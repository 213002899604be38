package replication

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication/stream"
)

// What a node keeps in its folder.
const (
	journalName   = "journal"
	clusterName   = "cluster.json"
	clusterFormat = 1
)

// side is what a node's database is set up as. It follows the record, a few
// durable steps behind.
type side string

const (
	sideStandby   side = "standby"
	sidePromoting side = "promoting"
	sidePrimary   side = "primary"
)

// stored is a node's identity and all that it must remember of its cluster.
type stored struct {
	ha.Stored
	Side side `json:"side"`
	// Journals counts the times that it has begun a journal as a primary.
	Journals uint64 `json:"journals,omitempty"`
}

type clusterFile struct {
	Version  int             `json:"version"`
	Checksum uint64          `json:"checksum"`
	State    json.RawMessage `json:"state"`
}

func (s stored) write(files disk.FS, dir string) error {
	state, err := json.Marshal(s)
	if err != nil {
		return err
	}
	data, err := json.Marshal(clusterFile{Version: clusterFormat, Checksum: xxh3.Hash(state), State: state})
	if err != nil {
		return err
	}
	return files.Replace(filepath.Join(dir, clusterName), data)
}

func readStored(files disk.FS, dir string) (s stored, err error) {
	path := filepath.Join(dir, clusterName)
	data, err := disk.ReadFile(files, path)
	if err != nil {
		return s, fmt.Errorf("read the cluster record: %w", err)
	}
	var file clusterFile
	err = json.Unmarshal(data, &file)
	switch {
	case file.Version > clusterFormat:
		return s, fmt.Errorf("%s has format %d, and this release reads format %d: run a newer replagent", path, file.Version, clusterFormat)
	case err != nil || xxh3.Hash(file.State) != file.Checksum || json.Unmarshal(file.State, &s) != nil:
		// A node that has forgotten its votes must not go on under the same id.
		return s, fmt.Errorf("%s is damaged: move the data directory away, and start this node as a new one", path)
	}
	return s, nil
}

// openStored reads a node's state, or makes that of a node that has never run.
func openStored(opts Options, self ha.Member) (stored, error) {
	s, err := readStored(opts.files, opts.Dir)
	if err == nil {
		// The last run may have ended between replacing the file and syncing its name.
		return s, opts.files.SyncDir(opts.Dir)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if _, err := opts.files.List(filepath.Join(opts.Dir, journalName)); err == nil {
		return s, fmt.Errorf("%s has a journal but no %s: move it away, and start this node as a new one", opts.Dir, clusterName)
	}
	self.ID = ha.NodeID(rand.Text())
	s = stored{Stored: ha.Stored{Self: self.ID}, Side: sideStandby}
	switch {
	case len(opts.Follow) > 0:
	case opts.witness() || opts.Listener == nil:
		return s, errors.New("a new node needs a member to follow, or a database and a listener to found a cluster with")
	default:
		s.Record, s.Side = ha.Found(stream.ClusterID(rand.Text()), self), sidePrimary
	}
	if err := opts.files.MakeDir(opts.Dir); err != nil {
		return s, err
	}
	return s, s.write(opts.files, opts.Dir)
}

// Membership is what a node's folder says about it.
type Membership struct {
	// Role is what its database is set up as: primary or standby.
	Role ha.Role
	// Record is zero on a standby that has never reached its cluster.
	Record ha.Record
	// Switching is set while its database may be set up as either.
	Switching bool
}

// Inspect reads a node's folder, whether or not the node runs. If it has never
// run, the error wraps fs.ErrNotExist.
func Inspect(dir string) (Membership, error) {
	s, err := readStored(disk.System(), dir)
	if s.Side == sideStandby {
		return Membership{Role: ha.RoleStandby, Record: s.Record}, err
	}
	return Membership{Role: ha.RolePrimary, Record: s.Record, Switching: s.Side == sidePromoting || s.Record.Primary != s.Self}, err
}

// Forget removes what a node that is not running keeps in its folder.
func Forget(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, journalName)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, clusterName))
}
