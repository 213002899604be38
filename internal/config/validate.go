package config

import (
	"cmp"
	"errors"
	"fmt"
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

	if c.DB == "" {
		errs = append(errs, &Error{Problem: "db is not set: give --db a SQLite path or a postgres:// URL"})
	}
	refuse("overwrite", c.Overwrite && c.Role() == ha.RolePrimary, "is only for a standby: set follow too, or remove it")

	refuse("http", c.HTTP == c.Listen && !strings.HasSuffix(c.HTTP, ":0"), "is also the address of listen: use another port")

	const onlyPostgres = "is only for PostgreSQL, since a SQLite file is replicated whole: remove it"
	sqlite := c.DB != "" && !c.IsPostgres()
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
	isPlain := func(url string) bool {
		return c.TLS.Mode != TLSProxy && strings.HasPrefix(strings.ToLower(url), "ws://")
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
