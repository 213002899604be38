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

var dumpVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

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
	target, err := withoutSecrets(db.url)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, append(args, "--no-password", "--dbname="+target)...)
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

func withoutSecrets(text string) (string, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return "", errBadURL
	}
	if parsed.User != nil {
		parsed.User = url.User(parsed.User.Username())
	}
	// The query is filtered as text: libpq does not read a space encoded as +.
	parsed.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(parsed.RawQuery, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return key == "password" || key == "sslpassword"
	}), "&")
	if parsed.Host == "" && parsed.Path == "" {
		parsed.Path = "/" // or the // would be left out
	}
	return parsed.String(), nil
}
