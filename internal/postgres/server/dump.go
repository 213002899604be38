package server

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	dumpVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	urlPassword = regexp.MustCompile(`^(\w+://[^:/@]*):[^/]*@`)
)

// FindDump returns a pg_dump that can read this server: the one on PATH, or
// the one that Debian's or Red Hat's package of the server keeps off it.
func (db *DB) FindDump(ctx context.Context) (path string, err error) {
	found := "pg_dump is not installed"
	for _, name := range []string{
		"pg_dump",
		fmt.Sprintf("/usr/lib/postgresql/%d/bin/pg_dump", db.Version()),
		fmt.Sprintf("/usr/pgsql-%d/bin/pg_dump", db.Version()),
	} {
		out, err := exec.CommandContext(ctx, name, "--version").Output()
		match := dumpVersion.FindSubmatch(out)
		if err != nil || match == nil {
			continue
		}
		if major, _ := strconv.Atoi(string(match[1])); major >= db.Version() {
			return name, nil
		}
		found = fmt.Sprintf("pg_dump is version %s", match[1])
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return "", fmt.Errorf("%s, and the server needs version %d or later", found, db.Version())
}

// Dump runs pg_dump on the database. The password travels in its environment,
// which other users cannot read, and never among its arguments.
func (db *DB) Dump(ctx context.Context, out io.Writer, args ...string) error {
	path, err := db.FindDump(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, append(args, "--no-password", "--dbname="+withoutSecrets(db.url))...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PGCLIENTENCODING=") })
	cmd.Env = append(cmd.Env, "PGAPPNAME="+Name+" pg_dump", "PGCONNECT_TIMEOUT=10")
	if db.config.Password != "" {
		cmd.Env = append(cmd.Env, "PGPASSWORD="+db.config.Password)
	}
	var complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = out, &complaint
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("pg_dump: %w: %.500s", err, strings.Join(strings.Fields(complaint.String()), " "))
	}
	return nil
}

// withoutSecrets edits the URL as text, since libpq accepts hosts that net/url does not.
func withoutSecrets(text string) string {
	address, query, _ := strings.Cut(urlPassword.ReplaceAllString(text, "$1@"), "?")
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		key, err := url.PathUnescape(key)
		return err != nil || key == "" || strings.HasSuffix(key, "password")
	})
	return strings.TrimSuffix(address+"?"+strings.Join(pairs, "&"), "?")
}
