package agent

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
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

// client returns the source of the TLS with which a node dials others.
func (c *certificates) client(mode config.TLSMode, token replication.Token) func() *tls.Config {
	if mode == config.TLSToken {
		return token.ClientTLS
	}
	return func() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: c.roots.Load()} }
}
