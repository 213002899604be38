package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// patroniSettings says only where things are, so that every timeout is Patroni's default.
const patroniSettings = `
scope: bench
name: %[1]s
restapi: {listen: %[2]q, connect_address: %[2]q}
etcd3: {host: %[3]q}
bootstrap:
  dcs: {}
  initdb: [no-sync, {locale: C}]
postgresql:
  listen: %[4]q
  connect_address: %[4]q
  data_dir: %[5]s/data
  pgpass: %[5]s/pgpass
  bin_dir: %[6]q
  parameters: {unix_socket_directories: %[5]q}
  pg_hba: [host all all 127.0.0.1/32 scram-sha-256, host replication all 127.0.0.1/32 scram-sha-256]
  authentication:
    superuser: {username: postgres, password: %[7]s}
    replication: {username: replicator, password: %[7]s}
`

// patroniName installs nothing, since Debian's etcd would start a service.
func patroniName(b *bench) (name string, installed bool) {
	for _, program := range []string{"patroni", "etcd"} {
		if _, err := exec.LookPath(program); err != nil {
			b.Logf("%s is not installed, so Patroni is left out: apt install patroni etcd-server python3-etcd; systemctl disable --now etcd", program)
			return "", false
		}
	}
	return output(b, "patroni", "--version"), true
}

// patroniHosts starts a cluster around one etcd, which no fault touches.
func patroniHosts(t harness.T, version, count int, schema string) (all hosts) {
	etcd, peer := harness.ReserveAddr(t), "http://"+harness.ReserveAddr(t)
	harness.Spawn(t, exec.Command("etcd", "--data-dir", filepath.Join(harness.Dir(t), "etcd"),
		"--listen-client-urls", "http://"+etcd, "--advertise-client-urls", "http://"+etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	harness.Until(t, "etcd", func() bool { return ask(t, http.MethodGet, etcd+"/health", "") })

	var first string
	password, programs := rand.Text(), pgtest.Find(t, version)
	for i := range count {
		name, api, address, dir := fmt.Sprint("node", i), harness.ReserveAddr(t), harness.ReserveAddr(t), harness.Dir(t)
		settings := filepath.Join(dir, "patroni.yml")
		require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, patroniSettings, name, api, etcd, address, dir, programs.Dir, password), 0o600))
		patroni := startPatroni(t, dir, settings)
		_, port, _ := net.SplitHostPort(address)
		server := &pgtest.Server{Programs: programs, Dir: filepath.Join(dir, "data"), Password: password}
		server.Port, _ = strconv.Atoi(port)
		if i == 0 {
			first = api
			harness.Until(t, "Patroni's primary", func() bool { return ask(t, http.MethodGet, api+"/primary", "") })
			server.Admin().Script(t, schema)
		}
		all = append(all, host{db: server.Admin(),
			freeze: func() {
				patroni.Signal(syscall.SIGSTOP)
				server.Freeze(t)
			},
			promote: func() {
				harness.Until(t, "Patroni to switch over", func() bool {
					return ask(t, http.MethodPost, first+"/switchover", fmt.Sprintf(`{"leader": "node0", "candidate": %q}`, name))
				})
			},
		})
	}
	harness.Until(t, "Patroni's standbys", func() bool {
		return all[0].db.Query(t, "SELECT count(*) FROM pg_stat_replication WHERE application_name LIKE 'node%' AND state = 'streaming'") == fmt.Sprint(count-1)
	})
	return all
}

func startPatroni(t harness.T, dir, settings string) *harness.Process {
	cmd := pgtest.AsServer(t, dir, exec.Command("patroni", settings))
	patroni := harness.Spawn(t, cmd)
	t.Cleanup(func() {
		if patroni.Kill(); t.Failed() {
			t.Logf("patroni:\n%s", patroni.Stderr())
		}
		// Its server is made to outlive it.
		var pid int
		text, _ := os.ReadFile(filepath.Join(dir, "data", "postmaster.pid"))
		if _, err := fmt.Sscan(string(text), &pid); err == nil && pid > 0 && syscall.Kill(pid, syscall.SIGQUIT) == nil {
			harness.Until(t, "Patroni's server to end", func() bool {
				_, err := os.Stat(filepath.Join(dir, "data", "postmaster.pid"))
				return err != nil
			})
		}
	})
	return patroni
}

// ask reports whether a request is answered with 200.
func ask(t harness.T, method, address, body string) bool {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
