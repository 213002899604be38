package live

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/replagent/replagent/internal/sqlite/sys"
)

const (
	groupAccess = 0o060
	otherAccess = 0o006
)

// CheckAccess returns an error unless the agent can open the database at path,
// and can create its -wal and -shm files so that the database's users can too.
func CheckAccess(path string, info fs.FileInfo) error {
	path = RealPath(path)
	for _, name := range []string{path, filepath.Dir(path), path + WALSuffix, path + SHMSuffix} {
		if err := sys.Writable(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("user %d cannot read and write %s, as any user of a WAL database must: %w; run the agent as the database's owner",
				os.Geteuid(), name, err)
		}
	}
	inode, mode, agent := sys.InodeOf(info), info.Mode().Perm(), os.Geteuid()
	if agent == 0 || mode&otherAccess == otherAccess {
		return nil
	}
	byGroup := mode&groupAccess == groupAccess
	switch {
	case byGroup && !agentInGroup(inode.GID):
		return fmt.Errorf("the -wal and -shm files that the agent creates beside %s would lock out group %d: add user %d to that group",
			path, inode.GID, agent)
	case agent != inode.UID && inode.UID != 0 && (!byGroup || outsideGroup(inode.UID, inode.GID)):
		return fmt.Errorf("the -wal and -shm files that user %d creates beside %s would lock out its owner, user %d: "+
			"run the agent as that user, or put both in the file's group and chmod g+rw it", agent, path, inode.UID)
	}
	return nil
}

func agentInGroup(gid int) bool {
	groups, _ := os.Getgroups() // on failure only the primary group counts
	return os.Getegid() == gid || slices.Contains(groups, gid)
}

// outsideGroup reports whether the system knows a user, and not as a member of
// the group. Users of containers often have no entry to go by.
func outsideGroup(uid, gid int) bool {
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return false
	}
	groups, err := account.GroupIds()
	return err == nil && !slices.Contains(groups, strconv.Itoa(gid))
}

// Conform gives f the permissions of a database, and as much of its owner and
// group as the agent may.
func Conform(f *os.File, database fs.FileInfo) error {
	inode := sys.InodeOf(database)
	if os.Geteuid() == 0 {
		if err := f.Chown(inode.UID, inode.GID); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	} else if agentInGroup(inode.GID) {
		if err := f.Chown(-1, inode.GID); err != nil {
			return err
		}
	}
	return f.Chmod(database.Mode().Perm())
}

// createBeside makes an empty file at path unless there is one. SQLite would
// give it the agent's group, or set its owner only once it is visible, and the
// application could fail to open it.
func createBeside(path string, database fs.FileInfo) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(Conform(temp, database), temp.Close()); err != nil {
		return err
	}
	if err := sys.RenameNew(temp.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// RealPath follows symbolic links, as SQLite does to name the files beside a database.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
