package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/config"
	"github.com/replagent/replagent/replication"
)

// selfSigned writes a certificate for a host, which is also its own authority.
func selfSigned(t *testing.T, host string, expires time.Time) config.TLS {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: expires, DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	certFile := write("CERTIFICATE", certificate)
	return config.TLS{Mode: config.TLSCertificate, CertFile: certFile, KeyFile: write("PRIVATE KEY", key), CAFile: certFile}
}

func tomorrow() time.Time { return time.Now().Add(24 * time.Hour) }

// handshake connects the two ends on loopback, as if the client had dialed address.
func handshake(t *testing.T, server *tls.Config, newClient func() *tls.Config, address string) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	require.NoError(t, err)
	served := make(chan struct{})
	go func() {
		defer close(served)
		if conn, err := listener.Accept(); err == nil {
			_ = conn.(*tls.Conn).HandshakeContext(t.Context()) // The client's verdict is the one tested.
			conn.Close()
		}
	}()
	u, err := url.Parse(address)
	require.NoError(t, err)
	client := newClient()
	client.ServerName = u.Hostname()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		conn.Close()
	}
	listener.Close()
	<-served
	return err
}

func TestPeerIsVerifiedForTheHostThatWasDialed(t *testing.T) {
	for _, c := range []struct {
		name, issuedFor, dialed string
		expires                 time.Time
		systemRoots             bool
		want                    string
	}{
		{name: "name", issuedFor: "a.test", dialed: "wss://a.test:1", expires: tomorrow()},
		{name: "address", issuedFor: "127.0.0.1", dialed: "wss://127.0.0.1:1", expires: tomorrow()},
		{name: "other name", issuedFor: "b.test", dialed: "wss://a.test:1", expires: tomorrow(), want: "not a.test"},
		{name: "other address", issuedFor: "127.0.0.2", dialed: "wss://127.0.0.1:1", expires: tomorrow(), want: "not 127.0.0.1"},
		{name: "name for an address", issuedFor: "a.test", dialed: "wss://127.0.0.1:1", expires: tomorrow(), want: "IP SANs"},
		{name: "expired", issuedFor: "a.test", dialed: "wss://a.test:1", expires: time.Now().Add(-time.Hour), want: "expired"},
		{name: "unknown authority", issuedFor: "a.test", dialed: "wss://a.test:1", expires: tomorrow(), systemRoots: true, want: "unknown authority"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := selfSigned(t, c.issuedFor, c.expires)
			if c.systemRoots {
				files.CAFile = ""
			}
			var certs certificates
			require.NoError(t, certs.load(files))
			token := replication.NewToken()
			err := handshake(t, certs.server(files.Mode, token), certs.client(files.Mode, token), c.dialed)
			if c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestReloadedFilesApplyToTheNextHandshake(t *testing.T) {
	const address = "wss://a.test:1"
	first, second := selfSigned(t, "a.test", tomorrow()), selfSigned(t, "a.test", tomorrow())
	var onPrimary, onStandby certificates
	require.NoError(t, onPrimary.load(first))
	require.NoError(t, onStandby.load(first))
	token := replication.NewToken()
	server, client := onPrimary.server(first.Mode, token), onStandby.client(first.Mode, token)

	mismatched := second
	mismatched.KeyFile = first.KeyFile
	require.ErrorContains(t, onPrimary.load(mismatched), "tls.key_file")
	require.Error(t, onStandby.load(mismatched))
	require.NoError(t, handshake(t, server, client, address), "a bad reload changes nothing")

	require.NoError(t, onPrimary.load(second))
	require.Error(t, handshake(t, server, client, address))
	require.NoError(t, onStandby.load(second))
	require.NoError(t, handshake(t, server, client, address))
}
