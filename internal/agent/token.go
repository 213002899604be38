package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/replication"
)

// maxTokenFile is far more than a token, and far less than a file named by mistake.
const maxTokenFile = 4 << 10

func readToken(path string) (replication.Token, error) {
	file, err := os.Open(path)
	if err != nil {
		return replication.Token{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTokenFile))
	if err != nil {
		return replication.Token{}, err
	}
	token, err := replication.ParseToken(string(text))
	if err != nil {
		return replication.Token{}, fmt.Errorf("%s: %w", path, err)
	}
	return token, nil
}

// loadToken reads the token. Only a new primary makes one that is missing: at
// any later time that would lock the standbys out.
func (s site) loadToken(newPrimary bool) (replication.Token, error) {
	token, err := readToken(s.TokenFile)
	if newPrimary && errors.Is(err, fs.ErrNotExist) {
		token = replication.NewToken()
		err = disk.Replace(s.TokenFile, []byte(token.Reveal()+"\n"))
	}
	return token, err
}

func (s site) checkToken(isNew bool) check.Finding {
	const subject = "token"
	_, err := readToken(s.TokenFile)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && s.Role() != ha.RolePrimary:
		return problem(subject, "the token file "+s.TokenFile+" does not exist",
			"copy the token file from the primary's data directory, and name it with --token-file")
	case missing && !isNew:
		return problem(subject, "the token file "+s.TokenFile+" does not exist, and this node has run before",
			"copy it back from another member, or write the output of `replagent token` to every member's")
	case missing:
		if dir := filepath.Dir(s.TokenFile); dir != s.DataDir {
			if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
				return problem(subject, fmt.Sprintf("cannot create the token file in %s: %v", dir, err), "correct token_file, or create that directory")
			}
		}
		return ok(subject, s.TokenFile+" will be created")
	case errors.Is(err, fs.ErrPermission):
		return problem(subject, err.Error(), "let the agent's user read the token file")
	case err != nil:
		return problem(subject, err.Error(), "give token_file an unchanged copy of the cluster's token file")
	}
	if info, err := os.Stat(s.TokenFile); err == nil && info.Mode()&0o004 != 0 {
		return check.Finding{Level: check.Note, Subject: subject, Detail: s.TokenFile + " is readable by every user", Fix: "chmod 600 " + shellWord(s.TokenFile)}
	}
	return ok(subject, s.TokenFile)
}
