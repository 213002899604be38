package sqlite

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/zeebo/xxh3"

	"github.com/replagent/replagent/internal/disk"
)

const storeVersion = 1

var (
	errCorrupt = errors.New("is damaged")
	errNewer   = errors.New("was written by a newer replagent")
)

// envelope is the first line of a file in the engine's folder.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint64          `json:"checksum"`
	Content  json.RawMessage `json:"content"`
}

// store durably replaces a file by content, followed by what rest writes, if
// rest is not nil.
func store[T any](path string, content T, rest func(io.Writer) error) error {
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	err = writeNewFile(path, func(file *os.File) error {
		err := json.NewEncoder(file).Encode(envelope{Version: storeVersion, Checksum: xxh3.Hash(encoded), Content: encoded})
		if err != nil || rest == nil {
			return err
		}
		return rest(file)
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// load reads what store wrote. Its error wraps fs.ErrNotExist, errCorrupt or
// errNewer where they apply.
func load[T any](path string, rest func(T, io.Reader) error) (content T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return content, err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	line, err := reader.ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return content, err
	}
	var sealed envelope
	err = json.Unmarshal(line, &sealed)
	if sealed.Version > storeVersion {
		return content, fmt.Errorf("%s %w (format %d, and this one reads format %d): upgrade it", path, errNewer, sealed.Version, storeVersion)
	}
	if err != nil || xxh3.Hash(sealed.Content) != sealed.Checksum || json.Unmarshal(sealed.Content, &content) != nil {
		return content, fmt.Errorf("%s %w", path, errCorrupt)
	}
	if rest != nil {
		if err := rest(content, reader); err != nil {
			return content, fmt.Errorf("%s %w: %w", path, errCorrupt, err)
		}
	}
	return content, nil
}

// writeNewFile makes a file appear at path only once it is whole and durable.
func writeNewFile(path string, fill func(*os.File) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // a no-op after success, and otherwise there is a better error
	if err := fill(file.File); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

// removeUnfinished deletes what a kill left of calls of writeNewFile for the
// paths that begin with prefix.
func removeUnfinished(prefix string) error {
	dir, name := filepath.Split(prefix)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "."+name) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
