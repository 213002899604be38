package pgtest

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// templateFormat rises whenever initdb is called differently.
const templateFormat = 2

// passwordFile, in a data directory, holds the superuser's random password.
const passwordFile = "scratch_password"

// template returns a data directory fresh from initdb. It is kept in the
// user's cache, since copying one is several times quicker than making one.
func (p Programs) template() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	server, err := os.Stat(p.Path("postgres"))
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, templateFormat, p.Dir, server.Size(), server.ModTime().Unix()))
	dir := filepath.Join(cache, "replagent-test", fmt.Sprintf("postgresql-%d-%x", p.Version, key[:6]))
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	return dir, p.initdb(dir)
}

func (p Programs) initdb(dir string) error {
	scratch, err := os.MkdirTemp("", "pgtest-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.WriteFile(filepath.Join(scratch, passwordFile), []byte(rand.Text()), 0o600); err != nil {
		return err
	}
	if err := handOver(scratch); err != nil {
		return err
	}
	args := []string{
		"--pgdata=data", "--username=" + Superuser, "--pwfile=" + passwordFile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync",
	}
	if p.Version >= 16 {
		// The password is random, and stretching it would be most of the cost of a connection.
		args = append(args, "--set=scram_iterations=1")
	}
	if err := run(p.serverCommand(scratch, "initdb", args...)); err != nil {
		return err
	}
	data, partial := filepath.Join(scratch, "data"), dir+".partial"
	if err := errors.Join(
		os.Rename(filepath.Join(scratch, passwordFile), filepath.Join(data, passwordFile)),
		os.Remove(filepath.Join(data, "pg_wal", "000000010000000000000001")), // each copy gets a new one
		os.RemoveAll(partial),
		os.CopyFS(partial, os.DirFS(data)),
	); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// newDataDir fills the empty directory dir with a cluster of its own.
func (p Programs) newDataDir(dir string) error {
	template, err := p.template()
	if err != nil {
		return fmt.Errorf("prepare the template cluster: %w", err)
	}
	if err := os.CopyFS(dir, os.DirFS(template)); err != nil {
		return err
	}
	if err := renumber(filepath.Join(dir, "global", "pg_control")); err != nil {
		return err
	}
	if err := handOver(dir); err != nil {
		return err
	}
	// The WAL carries the system identifier too.
	return run(p.serverCommand(dir, "pg_resetwal", "."))
}

// renumber gives a copied cluster its own system identifier, as initdb would.
// The identifier opens the control file, and a CRC-32C of all that precedes it
// ends the contents, at an offset that varies with the version.
func renumber(controlFile string) error {
	control, err := os.ReadFile(controlFile)
	if err != nil {
		return err
	}
	table := crc32.MakeTable(crc32.Castagnoli)
	for end := 8; end+4 <= len(control); end += 4 {
		if crc32.Checksum(control[:end], table) == binary.NativeEndian.Uint32(control[end:]) {
			_, _ = rand.Read(control[2:6])
			binary.NativeEndian.PutUint32(control[end:], crc32.Checksum(control[:end], table))
			return os.WriteFile(controlFile, control, 0o600)
		}
	}
	return fmt.Errorf("%s has no valid checksum", controlFile)
}
