package config

import (
	"log/slog"
	"strings"

	"github.com/replagent/replagent/ha"
	"github.com/replagent/replagent/replication"
)

// DefaultListen is where a primary listens unless told otherwise.
const DefaultListen = "127.0.0.1:7400"

// Config holds every setting. Its paths are absolute.
type Config struct {
	Name string
	// DB is a SQLite path or a PostgreSQL URL, which may hold a password.
	DB string
	// DataDir and TokenFile are empty unless set: their defaults depend on the engine.
	DataDir, TokenFile string
	Listen, Advertise  string
	// HTTP is where health, metrics and the status page are served, if anywhere.
	HTTP           string
	Follow         []string
	Overwrite      bool
	Tuning         replication.Tuning
	JournalMaxSize int64
	Tables         Tables
	TLS            TLS
	Log            Log
	HA             HA
	// OnRoleChange and Exec are lines for the shell.
	OnRoleChange, Exec string
	// Ignored lists the REPLAGENT_* variables that resemble no setting.
	Ignored []string
}

// Tables chooses what of a PostgreSQL database is replicated.
type Tables struct {
	Include, Exclude []string
	SkipLargeObjects bool
}

// Failover says who replaces a lost primary.
type Failover string

// The kinds of failover.
const (
	FailoverManual Failover = "manual"
	FailoverAuto   Failover = "auto"
)

// HA holds the settings of the ha section.
type HA struct {
	Failover       Failover
	Voter, Witness bool
}

// TLSMode says how links are encrypted.
type TLSMode string

// The TLS modes. The token is proved in the hello under each of them.
const (
	// TLSToken derives the certificates of both ends from the token.
	TLSToken TLSMode = "token"
	// TLSCertificate serves the user's own certificate.
	TLSCertificate TLSMode = "certificate"
	// TLSProxy serves plain ws://, for a proxy in front that ends TLS.
	TLSProxy TLSMode = "proxy"
)

// TLS holds the settings of the tls section.
type TLS struct {
	Mode                      TLSMode
	CertFile, KeyFile, CAFile string
}

// LogFormat is the shape of log lines.
type LogFormat string

// The log formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// Log holds the settings of the log section.
type Log struct {
	Level  slog.Level
	Format LogFormat
}

func defaults() Config {
	return Config{
		Tuning:         replication.DefaultTuning(),
		JournalMaxSize: 4 << 30,
		HA:             HA{Failover: FailoverManual},
		TLS:            TLS{Mode: TLSToken},
		Log:            Log{Level: slog.LevelInfo, Format: LogText},
	}
}

// Role is the role that the settings ask for. A node's stored state may overrule it.
func (c Config) Role() ha.Role {
	if c.HA.Witness {
		return ha.RoleWitness
	}
	if len(c.Follow) > 0 {
		return ha.RoleStandby
	}
	return ha.RolePrimary
}

// IsPostgres reports whether DB names a PostgreSQL database.
func (c Config) IsPostgres() bool { return isPostgresURL(c.DB) }

func isPostgresURL(db string) bool {
	return strings.HasPrefix(db, "postgres://") || strings.HasPrefix(db, "postgresql://")
}

// NeedsRestart lists the keys that differ in next and that a reload does not apply.
func (c Config) NeedsRestart(next Config) []string {
	var keys []string
	after := next.settings()
	for i, s := range c.settings() {
		if !s.Reloads && s.value.String() != after[i].value.String() {
			keys = append(keys, s.Name)
		}
	}
	return keys
}
