package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/replagent/replagent/replication"
)

const (
	maxName = 64
	maxURL  = 200
)

// path is a file name, taken as relative to where it was written.
type path struct{ field *string }

func (v path) String() string { return *v.field }

func (v path) set(e entry) error {
	name := e.text()
	if err := checkPrintable(name); err != nil {
		return err
	}
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("cannot be expanded (%w): write the whole path", err)
		}
		name = filepath.Join(home, rest)
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(e.dir, name)
	}
	absolute, err := filepath.Abs(name)
	if err != nil {
		return fmt.Errorf("cannot be resolved (%w): write the whole path", err)
	}
	*v.field = absolute
	return nil
}

// tokenPath refuses a token in place of its file, as every later message
// would show it.
type tokenPath struct{ path }

func (v tokenPath) set(e entry) error {
	if _, err := replication.ParseToken(e.text()); err == nil && !strings.ContainsAny(e.text(), "/.") {
		return errors.New("looks like a token, not a path: put it in a file and name that file")
	}
	return v.path.set(e)
}

// otherDSN matches the ways to name a database that are neither a path nor a
// PostgreSQL URL.
var otherDSN = regexp.MustCompile(`^(\w[\w+:.-]*://|file:|:memory:$)|(^|\s)(host|hostaddr|dbname|user|password|service)\s*=`)

type database struct{ field *string }

func (v database) String() string { return *v.field }

func (v database) set(e entry) error {
	switch {
	case isPostgresURL(e.text()):
		*v.field = e.text()
		return nil
	case otherDSN.MatchString(e.text()):
		return errors.New("is neither a path nor a PostgreSQL URL: write it as in /srv/app.db or postgres://user@host/name")
	}
	return path(v).set(e)
}

func checkPrintable(s string) error {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return errors.New("has a control character or is not UTF-8: use printable text")
	}
	return nil
}

func checkName(s string) error {
	if len(s) > maxName {
		return fmt.Errorf("is too long: use at most %d bytes", maxName)
	}
	return checkPrintable(s)
}

func checkAddress(s string) error {
	if _, port, err := net.SplitHostPort(s); err != nil || !isPort(port) || strings.ContainsAny(s, "/ ") {
		return errors.New("is not host:port: write it as in 127.0.0.1:7400, or 0.0.0.0:7400 for every interface")
	}
	return nil
}

func isPort(s string) bool {
	_, err := strconv.ParseUint(s, 10, 16)
	return err == nil
}

func checkURL(s string) error {
	if len(s) > maxURL {
		return fmt.Errorf("is too long: use at most %d bytes", maxURL)
	}
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Scheme != "wss" && u.Scheme != "ws" || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()):
		return errors.New("is not a WebSocket URL: write it as in wss://host:7400")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("has a user, query or fragment: remove it, since the token file is the only credential")
	}
	return nil
}

func checkCommand(s string) error {
	if strings.ContainsRune(s, 0) {
		return errors.New("has a NUL byte, which no shell takes: remove it")
	}
	return nil
}

// isLoopback reports whether a host can be reached only from itself.
func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
