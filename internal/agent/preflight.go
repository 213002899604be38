package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/internal/check"
	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/internal/disk"
	"github.com/replagent/replagent/internal/lockfile"
	"github.com/replagent/replagent/replication"
)

// Check reports whether an agent with these settings can run, or is running
// well. It changes nothing.
func Check(ctx context.Context, cfg config.Config) ([]check.Finding, error) {
	s, err := startingSite(cfg)
	if err != nil {
		return nil, err
	}
	r, _ := s.storedRecord() // Any error is among the findings of preflight.
	role := r.roleUnder(s)
	findings := []check.Finding{ok("settings", fmt.Sprintf("%s, with the role %s", s.Name, role))}
	if own, running := errors.AsType[*lockfile.HeldError](lockfile.Probe(s.path(lockName))); running {
		findings = append(findings, ok("agent", fmt.Sprintf("running as pid %d", own.PID)))
	} else {
		findings = append(findings, s.checkLocks()...)
		open, found := s.listen(ctx)
		findings = append(findings, found...)
		if err := open.close(); err != nil {
			return nil, err
		}
	}
	findings = append(findings, s.preflight(ctx, false)...)
	if role == ha.RolePrimary {
		return findings, nil
	}
	if r.settled && r.primary != "" && !slices.Contains(s.Follow, r.primary) {
		s.Follow = append([]string{r.primary}, s.Follow...)
	}
	return append(findings, s.checkPrimary(ctx)...), nil
}

// preflight makes the checks that hold whether or not the agent is running.
func (s site) preflight(ctx context.Context, starting bool) []check.Finding {
	var findings []check.Finding
	for _, name := range s.Ignored {
		findings = append(findings, check.Finding{Level: check.Note, Subject: "settings", Detail: name + " is not a setting, and is ignored"})
	}
	place := s.checkDataDir()
	r, err := s.storedRecord()
	if err != nil && place[0].Level == check.Problem {
		return append(findings, place...) // It is why the record cannot be read.
	}
	if err != nil {
		return append(findings, problem("data directory", err.Error(), ""))
	}
	isNew, env := r == record{}, s.env(r, slog.New(slog.DiscardHandler))
	env.starting = starting
	env.patient, env.needed = starting && !isNew, starting && r.settled
	if r.switching {
		findings = append(findings, check.Finding{Level: check.Note, Subject: "database", Detail: "not checked, since it is changing role"})
	} else {
		findings = append(findings, s.engine.check(ctx, env, r.roleUnder(s))...)
	}
	findings = slices.Concat(findings, place, []check.Finding{s.checkToken(isNew), s.checkTLS()})
	// Only a running agent trims its journal, lets WAL go, and resumes once there is room.
	for i, f := range findings {
		if env.patient && f.Subject == check.SubjectDisk && f.Level == check.Problem {
			findings[i].Level = check.Note
		}
	}
	return findings
}

func (s site) checkLocks() []check.Finding {
	for _, l := range s.locks() {
		// Any other failure is one of the path, which a later check explains better.
		if held, isHeld := errors.AsType[*lockfile.HeldError](lockfile.Probe(l.path)); isHeld {
			return []check.Finding{problem(l.subject, l.name+" is "+held.Error(), "stop that agent first")}
		}
	}
	return nil
}

func (s site) checkDataDir() []check.Finding {
	const subject = "data directory"
	nearest, detail := s.DataDir, s.DataDir
	for !exists(nearest) && nearest != filepath.Dir(nearest) {
		nearest, detail = filepath.Dir(nearest), s.DataDir+" will be created"
	}
	if info, err := os.Stat(nearest); err != nil || !info.IsDir() {
		return []check.Finding{problem(subject, nearest+" is not a directory", "correct data_dir")}
	}
	if err := unix.Access(nearest, unix.W_OK|unix.X_OK); err != nil {
		return []check.Finding{problem(subject, fmt.Sprintf("cannot write in %s: %v", nearest, err),
			"let the agent's user write there, or set data_dir to another place")}
	}
	room := ok(check.SubjectDisk, "there is room under "+nearest)
	if err := disk.Room(nearest, 0); err != nil {
		room = problem(check.SubjectDisk, err.Error(), "")
	} else if disk.Room(nearest, s.JournalMaxSize) != nil {
		room.Level, room.Detail = check.Note, "the journal could fill "+nearest+" before it reaches journal.max_size"
		room.Fix = "free some space, or lower journal.max_size"
	}
	return []check.Finding{ok(subject, detail), room}
}

func (s site) checkTLS() check.Finding {
	const subject = "tls"
	var c certificates
	if err := c.load(s.TLS); err != nil {
		return problem(subject, err.Error(), "name readable PEM files, with the key that belongs to the certificate")
	}
	switch own := c.own.Load(); {
	case s.TLS.Mode == config.TLSToken:
		return ok(subject, "both ends are verified from the token")
	case s.TLS.Mode == config.TLSProxy && s.Listen != "":
		return check.Finding{Level: check.Note, Subject: subject, Detail: s.Listen + " is not encrypted", Fix: "let only the proxy that ends TLS reach it"}
	case own != nil && time.Now().After(own.Leaf.NotAfter):
		return problem(subject, s.TLS.CertFile+" expired on "+own.Leaf.NotAfter.Format(time.DateOnly), "renew the certificate")
	}
	return ok(subject, "mode "+string(s.TLS.Mode))
}

// checkPrimary tries each URL that a standby follows. Run does not, since a
// standby must be able to start while its primary is down.
func (s site) checkPrimary(ctx context.Context) []check.Finding {
	if len(s.Follow) == 0 {
		return nil
	}
	var c certificates
	token, err := readToken(s.TokenFile)
	if err != nil || c.load(s.TLS) != nil {
		return []check.Finding{{Level: check.Note, Subject: "primary", Detail: "not tried, for want of a token or certificate"}}
	}
	options := s.options(token, slog.New(slog.DiscardHandler))
	options.DialTLS = c.client(s.TLS.Mode, token)
	var findings []check.Finding
	failure := check.Problem
	for _, url := range s.Follow {
		name, err := replication.Probe(ctx, options, url)
		if err != nil {
			findings = append(findings, problem("primary", url+": "+err.Error(),
				"see that the primary is running and listens where this host can reach it, with the same token and tls.mode"))
			continue
		}
		findings, failure = append(findings, ok("primary", url+" has the same token, and its primary is "+name)), check.Note
	}
	// One way to the primary is enough.
	for i, f := range findings {
		if f.Level == check.Problem {
			findings[i].Level = failure
		}
	}
	return findings
}

func ok(subject, detail string) check.Finding {
	return check.Finding{Level: check.OK, Subject: subject, Detail: detail}
}

func problem(subject, detail, fix string) check.Finding {
	return check.Finding{Level: check.Problem, Subject: subject, Detail: detail, Fix: fix}
}
