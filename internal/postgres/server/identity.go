package server

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Identity returns a name for the database that is safe in a file name and
// does not depend on the user or the password.
func (db *DB) Identity() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", db.config.Host, db.config.Port, db.Database()))
	return fmt.Sprintf("%.24s-%x", unsafeInName.ReplaceAllString(db.Database(), "_"), sum[:4])
}
