package config

import (
	"strings"
	"time"
)

const envPrefix = "REPLAGENT_"

// Key describes one setting.
type Key struct {
	// Name is the key as the file spells it, with a dot after its section.
	Name  string
	Usage string
	// Default is empty where there is none, or it depends on other settings.
	Default string
	// Reloads is true if SIGHUP applies a new value.
	Reloads bool
	// List and Switch mark the keys that take several values, or true or false.
	List, Switch bool
}

// Flag returns the name of the key's flag, without the dashes before it.
func (k Key) Flag() string { return strings.NewReplacer(".", "-", "_", "-").Replace(k.Name) }

// Variable returns the name of the key's environment variable.
func (k Key) Variable() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(k.Name, ".", "_"))
}

// Keys lists every setting.
func Keys() []Key {
	c := defaults()
	var keys []Key
	for _, s := range c.settings() {
		s.Default = s.value.String()
		keys = append(keys, s.Key)
	}
	return keys
}

// setting ties a key to its field of one Config.
type setting struct {
	Key
	value value
}

func (c *Config) settings() []setting {
	fixed := func(name string, v value, usage string) setting {
		_, isList := v.(list)
		_, isSwitch := v.(boolean)
		return setting{Key{Name: name, Usage: usage, List: isList, Switch: isSwitch}, v}
	}
	live := func(name string, v value, usage string) setting {
		return setting{Key{Name: name, Usage: usage, Reloads: true}, v}
	}
	timer := func(name string, d *time.Duration, usage string) setting { return live(name, duration{d}, usage) }
	t := &c.Tuning
	return []setting{
		fixed("name", text{&c.Name, checkName}, "this node's name in status and logs (default: the host name)"),
		fixed("db", database{&c.DB}, "SQLite path or postgres:// URL"),
		fixed("data_dir", path{&c.DataDir}, "the agent's own directory (default: <db>.replagent, or the user's state directory for PostgreSQL)"),
		fixed("listen", text{&c.Listen, checkAddress}, "host:port to listen on (default on a primary: "+DefaultListen+")"),
		fixed("advertise", text{&c.Advertise, checkURL}, "URL at which others reach this node (default: from listen)"),
		fixed("follow", list{&c.Follow, checkURL}, "URL of the primary, which makes this node a standby"),
		fixed("token_file", tokenPath{path{&c.TokenFile}}, "file with the cluster's token (default: <data_dir>/token)"),
		fixed("overwrite", boolean{&c.Overwrite}, "let a standby replace a database that is not this cluster's"),
		fixed("http", text{&c.HTTP, checkAddress}, "host:port for health checks, metrics and the status page (default: off)"),

		timer("timeouts.ping_interval", &t.PingInterval, "time between pings"),
		timer("timeouts.handshake", &t.Handshake, "limit for the dial, TLS, upgrade and hello together"),
		timer("timeouts.idle", &t.Idle, "reconnect after no byte on the data link for this long"),
		timer("timeouts.copy_idle", &t.CopyIdle, "replaces timeouts.idle while a copy runs"),
		timer("timeouts.copy_stall", &t.CopyStall, "reconnect after no copy frame for this long"),
		timer("timeouts.stream_stall", &t.StreamStall, "reconnect when the primary is ahead and nothing arrives for this long"),
		timer("timeouts.supervisor", &t.Supervisor, "reconnect after no durable progress for this long"),
		timer("heartbeat.interval", &t.Heartbeat.Interval, "longest time a primary leaves a standby without a message"),
		timer("heartbeat.timeout", &t.Heartbeat.Timeout, "silence after which a standby gives the primary up"),
		timer("reconnect.initial", &t.ReconnectInitial, "first pause between attempts"),
		timer("reconnect.max", &t.ReconnectMax, "longest pause between attempts"),
		live("copy.max_rate", size{bytes: &t.CopyMaxRate, least: 1 << 10, rate: true}, "bytes a second for a copy, such as 20MiB; 0 is unlimited"),
		fixed("journal.max_size", size{bytes: &c.JournalMaxSize, least: 4 << 10}, "history kept for standbys that are away"),

		fixed("tables.include", list{&c.Tables.Include, checkPrintable}, "PostgreSQL tables to replicate, such as public.* (default: all)"),
		fixed("tables.exclude", list{&c.Tables.Exclude, checkPrintable}, "PostgreSQL tables to leave out"),
		fixed("tables.skip_large_objects", boolean{&c.Tables.SkipLargeObjects}, "replicate a PostgreSQL database without its large objects"),

		fixed("tls.mode", choice[TLSMode]{&c.TLS.Mode, []TLSMode{TLSToken, TLSCertificate, TLSProxy}}, "token, certificate or proxy"),
		live("tls.cert_file", path{&c.TLS.CertFile}, "PEM certificate chain to serve"),
		live("tls.key_file", path{&c.TLS.KeyFile}, "PEM key of that certificate"),
		live("tls.ca_file", path{&c.TLS.CAFile}, "PEM authorities by which a standby verifies its peer (default: the system's)"),

		fixed("ha.failover", choice[Failover]{&c.HA.Failover, []Failover{FailoverManual, FailoverAuto}}, "manual, or auto, which needs three voters"),
		fixed("ha.voter", boolean{&c.HA.Voter}, "make this node a voting member (default: true under ha.failover auto)"),
		fixed("ha.witness", boolean{&c.HA.Witness}, "make this node a voter with no database"),
		fixed("on_role_change", text{&c.OnRoleChange, checkCommand}, "shell command to run when this node's role or epoch changes"),
		fixed("exec", text{&c.Exec, checkCommand}, "shell command of the application, to run while the agent does"),

		live("log.level", level{&c.Log.Level}, "debug, info, warn or error"),
		live("log.format", choice[LogFormat]{&c.Log.Format, []LogFormat{LogText, LogJSON}}, "text or json"),
	}
}
