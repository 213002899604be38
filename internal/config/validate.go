package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/replagent/replagent/ha"
)

// validate refuses the combinations that cannot work.
func (c *Config) validate(given map[string]entry) error {
	var errs []error
	// refuse blames a key, if the user set it.
	refuse := func(key string, when bool, problem string) {
		if e, ok := given[key]; ok && when {
			errs = append(errs, e.refuse(problem))
		}
	}

	if c.DB == "" && !c.HA.Witness {
		errs = append(errs, &Error{Problem: "db is not set: give --db a SQLite path or a postgres:// URL"})
	}
	c.validateHA(refuse)

	refuse("http", c.HTTP == c.Listen && !strings.HasSuffix(c.HTTP, ":0"), "is also the address of listen: use another port")

	const onlyPostgres = "is only for PostgreSQL, since a SQLite file is replicated whole: remove it"
	sqlite := !c.IsPostgres()
	refuse("tables.include", sqlite && len(c.Tables.Include) > 0, onlyPostgres)
	refuse("tables.exclude", sqlite && len(c.Tables.Exclude) > 0, onlyPostgres)
	refuse("tables.skip_large_objects", sqlite && c.Tables.SkipLargeObjects, onlyPostgres)

	t := c.Tuning
	refuse("timeouts.ping_interval", t.PingInterval >= t.Idle,
		fmt.Sprintf("is not below timeouts.idle %s, so a healthy link would look dead: use at most %s, or remove it", t.Idle, t.Idle/3))
	refuse("reconnect.initial", t.ReconnectInitial > t.ReconnectMax,
		fmt.Sprintf("is above reconnect.max %s: lower it, or raise that", t.ReconnectMax))
	if err := t.Heartbeat.Validate(); err != nil {
		errs = append(errs, &Error{cmp.Or(given["heartbeat.timeout"].where, given["heartbeat.interval"].where), err.Error()})
	}

	const plain = "is not encrypted: use wss://, or set tls.mode to proxy if a proxy carries this link over TLS"
	isPlain := func(to string) bool {
		return c.TLS.Mode != TLSProxy && strings.HasPrefix(strings.ToLower(to), "ws://")
	}
	refuse("follow", slices.ContainsFunc(c.Follow, isPlain), plain)
	refuse("advertise", isPlain(c.Advertise), plain)

	own := c.TLS.Mode == TLSCertificate
	unused := fmt.Sprintf("has no effect while tls.mode is %s: set that to certificate, or remove this", c.TLS.Mode)
	refuse("tls.cert_file", !own, unused)
	refuse("tls.key_file", !own, unused)
	refuse("tls.ca_file", c.TLS.Mode == TLSToken, "has no effect while tls.mode is token: set that to certificate or proxy, or remove this")
	refuse("tls.mode", own && c.Listen != "" && (c.TLS.CertFile == "" || c.TLS.KeyFile == ""),
		"needs a certificate on a node that listens: set tls.cert_file and tls.key_file")
	return errors.Join(errs...)
}

func (c *Config) validateHA(refuse func(key string, when bool, problem string)) {
	const noDatabase = "does not apply to a witness, which has no database: remove it"
	witness := c.HA.Witness
	refuse("db", witness, noDatabase)
	refuse("exec", witness, noDatabase)
	refuse("ha.witness", witness && c.DataDir == "", "needs a place for its journal: set data_dir")
	refuse("ha.witness", witness && len(c.Follow) == 0, "needs a cluster to join: set follow")
	refuse("ha.voter", !c.HA.Voter && c.HA.Failover == FailoverAuto && c.Role() == ha.RolePrimary,
		"is impossible on the first primary under ha.failover auto: set it to true, or remove it")

	// Blame the setting that made this node a voter.
	key := "ha.voter"
	if witness {
		key = "ha.witness"
	} else if c.HA.Failover == FailoverAuto {
		key = "ha.failover"
	}
	const voter = "makes this node a voter, which other nodes must reach: "
	host, _, _ := net.SplitHostPort(c.Listen)
	followsAnotherHost := slices.ContainsFunc(c.Follow, func(to string) bool {
		u, err := url.Parse(to)
		return err == nil && !isLoopback(u.Hostname())
	})
	switch unsaid := c.HA.Voter && c.Advertise == ""; {
	case c.Listen == "":
		refuse(key, c.HA.Voter, voter+"set listen")
	case c.TLS.Mode == TLSProxy:
		refuse(key, unsaid, voter+"set advertise to the URL of its proxy")
	default:
		refuse(key, unsaid && isLoopback(host) && followsAnotherHost, voter+"set listen to an address that is not loopback, or set advertise")
	}
}
