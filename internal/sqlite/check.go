package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/sqlite/live"
	"github.com/replagent/replagent/internal/sqlite/page"
	"github.com/replagent/replagent/internal/sqlite/sys"
)

const subject = "database"

// Check looks at the database as an agent in the given role would find it, and
// changes nothing. The calling process must not have the database open.
func Check(_ context.Context, opts Options, role ha.Role) []check.Finding {
	opts, err := opts.withDefaults()
	if err != nil {
		return []check.Finding{problem(err)}
	}
	if role == ha.RolePrimary {
		return checkPrimary(opts)
	}
	findings := []check.Finding{checkStandby(opts)}
	if err := disk.Room(filepath.Dir(opts.Path), 0); errors.Is(err, disk.ErrFull) {
		findings = append(findings, check.Finding{Level: check.Problem, Subject: check.SubjectDisk, Detail: err.Error()})
	}
	return findings
}

// problem reports an error whose text includes the fix.
func problem(err error) check.Finding {
	return check.Finding{Level: check.Problem, Subject: subject, Detail: err.Error()}
}

func checkPrimary(opts Options) []check.Finding {
	facts, err := live.Inspect(opts.Path)
	if err = explainMissing(opts.Path, err); err == nil {
		err = live.CheckAccess(opts.Path, facts.Info)
	}
	if err != nil {
		finding := problem(err)
		if errors.Is(err, page.ErrNotDatabase) {
			finding.Fix = "give --db the path of an unencrypted SQLite database"
		}
		return []check.Finding{finding}
	}
	findings := []check.Finding{{
		Level: check.OK, Subject: subject,
		Detail: fmt.Sprintf("%s is a SQLite database of %s", opts.Path, humanize.IBytes(uint64(facts.Info.Size()))),
	}}
	if !facts.Header.WAL {
		findings = append(findings, check.Finding{
			Level: check.Note, Subject: "journal mode",
			Detail: "the agent will switch the database to WAL mode, which the application must not turn off",
		})
	}
	return findings
}

func checkStandby(opts Options) check.Finding {
	rec, err := loadRecord(opts)
	facts, found := live.Inspect(opts.Path)
	if err := errors.Join(err, checkStandbyPath(opts.Path, facts, found)); err != nil {
		return problem(err)
	}
	ok := check.Finding{Level: check.OK, Subject: subject}
	switch {
	case rec.Copy != nil:
		ok.Detail = "a copy into " + opts.Path + " is under way"
	case errors.Is(found, fs.ErrNotExist), facts.Blank:
		ok.Detail = opts.Path + " will be copied from the primary"
	case !rec.Floor.Position.IsZero(), rec.Damaged:
		ok.Detail = opts.Path + " is this standby's replica"
	case opts.Overwrite:
		ok.Level, ok.Detail = check.Note, opts.Path+" holds data that this standby has no record of, which only --overwrite sets aside and replaces"
	default:
		return check.Finding{
			Level: check.Problem, Subject: subject, Detail: opts.Path + " holds data that this standby has no record of",
			Fix: "choose another path, or run with --overwrite, which keeps the old file aside",
		}
	}
	return ok
}

// checkStandbyPath returns an error unless a replica can be kept at path,
// given the outcome of inspecting it.
func checkStandbyPath(path string, facts live.Facts, err error) error {
	if err == nil {
		return live.CheckAccess(path, facts.Info)
	}
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, page.ErrNotDatabase) {
		return err
	}
	dir := filepath.Dir(live.RealPath(path))
	if err := sys.Writable(dir); err != nil {
		return fmt.Errorf("user %d cannot create the replica in %s: %w; create that directory, and let this user write to it",
			os.Geteuid(), dir, err)
	}
	return nil
}
