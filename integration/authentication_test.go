package integration

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/integration/scenario"
	"github.com/replagent/replagent/replication"
)

// awaitRetries waits until a standby has failed again and again for a reason.
func awaitRetries(t *testing.T, p *scenario.Pair, reason string) {
	t.Helper()
	attempts := p.Link.Accepted()
	harness.Until(t, "several attempts", func() bool { return p.Link.Accepted() >= attempts+5 })
	status := p.Standby.AwaitStatus("an error about the "+reason, func(s replication.Status) bool {
		return strings.Contains(s.LastError, reason)
	})
	require.False(t, status.Ready)
}

// requireWrongTokenGetsNothing runs the standby with another token, and then with the right one.
func requireWrongTokenGetsNothing(t *testing.T, p *scenario.Pair) {
	t.Helper()
	wrong := strings.TrimSpace(harness.Run(t, "token").Stdout)
	require.NoError(t, os.WriteFile(p.Standby.TokenFile, []byte(wrong), 0o600))
	p.Standby.Start()
	awaitRetries(t, p, "token")
	require.NoFileExists(t, p.Replica.Address())
	require.Empty(t, p.Primary.Status().Standbys)
	requireUnsaid(t, wrong, p.Primary, p.Standby)
	p.Standby.Stop()

	require.NoError(t, os.WriteFile(p.Standby.TokenFile, []byte(p.Primary.Token()), 0o600))
	p.Standby.Start()
	p.Converge()
	requireUnsaid(t, p.Primary.Token(), p.Primary, p.Standby)
}

// requireUnsaid requires that no output of the agents has even the end of a secret.
func requireUnsaid(t *testing.T, secret string, agents ...*harness.Agent) {
	t.Helper()
	part := secret[len(secret)-16:]
	for _, agent := range agents {
		require.NotContains(t, agent.Log()+agent.Stdout(), part)
		for _, command := range [][]string{{"status"}, {"status", "--json"}, {"check"}} {
			result := agent.Run(command...)
			require.NotEmpty(t, result.Stdout)
			require.NotContains(t, result.Stdout+result.Stderr, part, command)
		}
	}
}

func TestWrongTokenGetsNothingAndNoTokenIsEverShown(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{
		Settings: harness.QuickReconnect().With(harness.Settings{"log.level": "debug"}),
	})
	requireWrongTokenGetsNothing(t, p)

	file, err := os.Stat(p.Primary.TokenFile)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), file.Mode().Perm())
}

// requireNoPages requires that HTTP requests yield no success and nothing of the node.
func requireNoPages(t *testing.T, base, name string) {
	t.Helper()
	for _, path := range []string{"/", "/status", "/metrics", "/debug/pprof/"} {
		response, err := (&http.Client{Timeout: harness.Patience}).Get(base + path)
		require.NoError(t, err)
		body, _ := io.ReadAll(response.Body) // The server may reset the connection after its answer.
		response.Body.Close()
		require.GreaterOrEqual(t, response.StatusCode, http.StatusBadRequest)
		require.NotContains(t, string(body), name)
	}
}

func TestNothingIsServedWithoutAClientCertificate(t *testing.T) {
	t.Parallel()
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{Name: "unlisted"})
	requireNoPages(t, "http://"+p.Primary.Addr, "unlisted")

	// The clients accept any server, so that the refusal is the primary's.
	stranger := replication.NewToken().ClientTLS()
	stranger.InsecureSkipVerify, stranger.VerifyConnection, stranger.VerifyPeerCertificate = true, nil, nil
	for _, config := range []*tls.Config{{InsecureSkipVerify: true}, stranger} {
		dialer := websocket.Dialer{TLSClientConfig: config, HandshakeTimeout: harness.Patience}
		_, response, err := dialer.Dial("wss://"+p.Primary.Addr, nil) //nolint:bodyclose // there must be none
		require.Error(t, err)
		require.Nil(t, response)
	}

	p.Standby.Start()
	p.Converge()
}

func TestNothingIsServedBeforeTheHelloOnAPlainListener(t *testing.T) {
	t.Parallel()
	// A challenge is a version and a nonce, in a frame.
	const challengeSize = 64
	p := sqliteEngine().NewPair(t, scenario.Small, harness.Options{
		Name: "unlisted", Settings: harness.Settings{"tls.mode": "proxy", "timeouts.handshake": "2s"},
	})
	requireNoPages(t, "http://"+p.Primary.Addr, "unlisted")
	p.App.Load()

	for name, answer := range map[string]func(challenge []byte) []byte{
		"silence":    nil,
		"nonsense":   func([]byte) []byte { return []byte("hello") },
		"reflection": func(challenge []byte) []byte { return challenge },
	} {
		conn, _, err := new(websocket.Dialer).Dial("ws://"+p.Primary.Addr, nil) //nolint:bodyclose // the library closes it
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(harness.Patience)))
		_, challenge, err := conn.ReadMessage()
		require.NoError(t, err)
		require.LessOrEqual(t, len(challenge), challengeSize)
		require.NotContains(t, string(challenge), "unlisted")

		if answer != nil {
			require.NoError(t, conn.WriteMessage(websocket.BinaryMessage, answer(challenge)))
		}
		_, more, err := conn.ReadMessage()
		require.Empty(t, more, name)
		require.Error(t, err, name)
		require.NotContains(t, err.Error(), "timeout", "after %s the primary closes the connection", name)
	}
	require.Empty(t, p.Primary.Status().Standbys)
}
