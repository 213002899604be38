package agent

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"sync/atomic"

	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/replication"
)

// certificates holds the files of the tls section. They can be replaced while
// links are open, and apply from the next handshake.
type certificates struct {
	own atomic.Pointer[tls.Certificate]
	// roots is nil for the system's.
	roots atomic.Pointer[x509.CertPool]
}

// load reads the files, and changes nothing unless all of them are good.
func (c *certificates) load(files config.TLS) error {
	var roots *x509.CertPool
	if files.CAFile != "" {
		pem, err := os.ReadFile(files.CAFile)
		if err != nil {
			return fmt.Errorf("read tls.ca_file: %w", err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(pem) {
			return fmt.Errorf("tls.ca_file %s holds no PEM certificate", files.CAFile)
		}
	}
	if files.CertFile != "" || files.KeyFile != "" {
		own, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err != nil {
			return fmt.Errorf("load tls.cert_file %s with tls.key_file %s: %w", files.CertFile, files.KeyFile, err)
		}
		c.own.Store(&own)
	}
	c.roots.Store(roots)
	return nil
}

// server returns the listener's TLS, which is nil behind a proxy.
func (c *certificates) server(mode config.TLSMode, token replication.Token) *tls.Config {
	switch mode {
	case config.TLSProxy:
		return nil
	case config.TLSCertificate:
		return &tls.Config{
			MinVersion:     tls.VersionTLS13,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.own.Load(), nil },
		}
	default:
		return token.ServerTLS()
	}
}

// client returns the TLS with which a node dials others, whose URLs members lists.
func (c *certificates) client(mode config.TLSMode, token replication.Token, members func() []string) *tls.Config {
	if mode == config.TLSToken {
		return token.ClientTLS()
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// The built-in check would keep the first roots for good, so verify does it.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(state, members()) },
	}
}

func (c *certificates) verify(state tls.ConnectionState, members []string) error {
	options := x509.VerifyOptions{Roots: c.roots.Load(), Intermediates: x509.NewCertPool()}
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	err := errors.New("the peer has no name to verify")
	for _, options.DNSName = range dialedNames(state, members) {
		if _, err = state.PeerCertificates[0].Verify(options); err == nil {
			return nil
		}
	}
	return fmt.Errorf("verify the peer's certificate (see tls.mode and tls.ca_file): %w", err)
}

// dialedNames lists the hosts that a certificate may be for. A handshake with
// an IP address carries no name, and an empty name would match anything.
func dialedNames(state tls.ConnectionState, members []string) []string {
	if state.ServerName != "" {
		return []string{state.ServerName}
	}
	var addresses []string
	for _, text := range members {
		if u, err := url.Parse(text); err == nil && net.ParseIP(u.Hostname()) != nil {
			addresses = append(addresses, u.Hostname())
		}
	}
	return addresses
}
