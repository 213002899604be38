package main

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/proxy"
	"github.com/replagent/replagent/integration/sqlitedb"
	"github.com/replagent/replagent/replication"
)

// loopbackCertificate writes a certificate for 127.0.0.1 that is its own authority.
func loopbackCertificate(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	dir := harness.Dir(t)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// requireReplicates starts a standby, and requires that both the copy and a later commit reach it.
func requireReplicates(t *testing.T, source *sqlitedb.DB, primary *harness.Agent, opts harness.Options) *harness.Agent {
	t.Helper()
	replica := sqlitedb.New(t)
	opts.DB, opts.Settings = replica.Path, harness.QuickReconnect().With(opts.Settings)
	standby := harness.StartStandby(t, primary, opts)
	standby.CatchUp()
	require.NoError(t, source.Write(t.Context(), 1))
	standby.CatchUp()
	sqlitedb.RequireEqual(t, source, replica)
	return standby
}

func TestBehindNginxUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		if nginx, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			t.Skip(err)
		}
	}
	source, dir, outer := filledDB(t), harness.Dir(t), harness.ReserveAddr(t)
	certFile, keyFile := loopbackCertificate(t)
	url := "wss://" + outer + "/replagent/"
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Settings: harness.Settings{"tls.mode": "proxy", "advertise": url}})
	require.Contains(t, primary.Stdout(), "--follow "+url)

	example, err := os.ReadFile("../../deploy/nginx.conf")
	require.NoError(t, err)
	conf := "daemon off; master_process off; pid pid; events {} http { access_log off;"
	for _, kind := range strings.Fields("client_body proxy fastcgi uwsgi scgi") {
		conf += kind + "_temp_path " + kind + ";\n"
	}
	conf += strings.NewReplacer("listen 443", "listen "+outer, "127.0.0.1:7400", primary.Addr,
		"/etc/ssl/certs/db.pem", certFile, "/etc/ssl/private/db.key", keyFile).Replace(string(example)) + "}"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(conf), 0o600))
	server := harness.Spawn(t, exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	harness.Until(t, "nginx", func() bool {
		require.True(t, server.Running(), server.Stderr())
		return harness.Listening(t, outer)
	})

	standby := requireReplicates(t, source, primary, harness.Options{Settings: harness.Settings{"tls.mode": "proxy", "tls.ca_file": certFile, "follow": url}})
	requireExit(t, standby.Run("check", "--follow", "wss://"+outer+"/elsewhere/"), exitFailure, "HTTP 404")
}

func TestThroughAnOutboundProxy(t *testing.T) {
	t.Parallel()
	source := filledDB(t)
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path})
	var tunnels atomic.Int32
	outbound := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "CONNECT primary.invalid:7400", r.Method+" "+r.Host)
		upstream, err := net.Dial("tcp", primary.Addr)
		if err != nil {
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()
		tunnels.Add(1)
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream) }()
		_, _ = io.Copy(upstream, client)
	}))
	t.Cleanup(outbound.Close)

	requireReplicates(t, source, primary, harness.Options{
		Via: "primary.invalid:7400", Env: []string{"HTTPS_PROXY=" + outbound.URL, "NO_PROXY=", "no_proxy="},
	})
	require.GreaterOrEqual(t, tunnels.Load(), int32(2))
}

func TestOwnCertificateIsTrustedOnlyOnceItsAuthorityIs(t *testing.T) {
	t.Parallel()
	source, replica := filledDB(t), sqlitedb.New(t)
	certFile, keyFile := loopbackCertificate(t)
	own := harness.QuickReconnect().With(harness.Settings{"tls.mode": "certificate"})
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Settings: own.With(harness.Settings{"tls.cert_file": certFile, "tls.key_file": keyFile})})
	standby := harness.StartStandby(t, primary, harness.Options{DB: replica.Path, Settings: own})
	standby.AwaitStatus("a refusal", func(s replication.Status) bool { return strings.Contains(s.LastError, "unknown authority") })
	require.NoFileExists(t, replica.Path)

	standby.Reload(harness.Settings{"tls.ca_file": certFile})
	standby.CatchUp()
	sqlitedb.RequireEqual(t, source, replica)
}

func TestOverIPv6(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip(err)
	}
	require.NoError(t, probe.Close())
	source := filledDB(t)
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path, Settings: harness.Settings{"listen": `"[::1]:0"`}})
	address := primary.AwaitLogged("listening", 1).Text("address")
	require.Contains(t, primary.Stdout(), "--follow 'wss://"+address+"'")
	requireReplicates(t, source, primary, harness.Options{Via: address})
}

// Load can only slow a copy down, so this bound holds on any machine.
func TestCopyKeepsUnderItsRate(t *testing.T) {
	t.Parallel()
	const rate, burst = 1 << 20, 1 << 20
	source := filledDB(t)
	source.Shell("CREATE TABLE noise AS SELECT randomblob(3 << 20);")
	primary := harness.StartPrimary(t, harness.Options{DB: source.Path})
	link, began := proxy.Start(t, primary.Addr), time.Now()
	standby := harness.StartStandby(t, primary, harness.Options{DB: sqlitedb.New(t).Path, Via: link.Addr(), Settings: harness.Settings{"copy.max_rate": "1MiB"}})
	standby.AwaitLogged("copy finished", 1)
	require.Greater(t, link.Downstream(), int64(3<<20))
	require.LessOrEqual(t, float64(link.Downstream()), burst+rate*time.Since(began).Seconds())
}
