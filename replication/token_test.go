package replication_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
)

func TestATokenFileAsPeopleSaveIt(t *testing.T) {
	text := replication.NewToken().Reveal()
	require.Len(t, text, 64)
	token, err := replication.ParseToken("\uFEFF" + text + " \r\n")
	require.NoError(t, err)
	require.Equal(t, text, token.Reveal())

	for bad, cause := range map[string]string{
		"\n": "empty", text[:20]: "has 20 characters", text + " " + text: "not one word", strings.Repeat(text, 20): "over the limit",
	} {
		_, err := replication.ParseToken(bad)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), text[:20])
	}
}

func TestPrintingATokenShowsNothing(t *testing.T) {
	token := replication.NewToken()
	hidden := struct{ token replication.Token }{token}
	require.NotContains(t, fmt.Sprintf("%v %s %#v %+v", token, token, token, hidden), token.Reveal())
}

func TestAnotherTokenIsRefusedByEitherEndAndAtEitherLayer(t *testing.T) {
	other := replication.NewToken()
	for name, c := range map[string]struct {
		change func(*rig)
		cause  string
	}{
		"the standby checks the primary's key": {
			func(r *rig) { r.A.Options.TLS = other.ServerTLS() }, "certificate is not made from this token",
		},
		"the primary checks the standby's key": {
			func(r *rig) {
				config := r.B.Options.DialTLS()
				config.GetClientCertificate = other.ClientTLS().GetClientCertificate
				r.B.Options.DialTLS = func() *tls.Config { return config }
			}, "connect to", // under TLS 1.3 the alert races with the first write
		},
		"the hello holds without TLS": {
			func(r *rig) {
				r.A.Options.TLS, r.B.Options.Follow, r.B.Options.Token = nil, []string{"ws://localhost:97"}, other
			}, "the token does not match",
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				c.change(r)
				r.Start()
				status := r.after(time.Minute)
				require.Contains(t, status.LastError, c.cause)
				require.Empty(t, status.Primary)
				require.Empty(t, r.A.Status().Standbys)
			})
		})
	}
}

func TestEachStepOfARotationWorksWithTheLast(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		old, next := r.A.Options.Token.Reveal(), replication.NewToken().Reveal()
		parse := func(text string) replication.Token {
			token, err := replication.ParseToken(text)
			require.NoError(t, err)
			return token
		}
		r.B.Options.Token = parse(old)
		r.B.Options.DialTLS = r.B.Options.Token.ClientTLS
		r.Start()
		for _, text := range []string{old + "\n" + next, next + "\n" + old, next} {
			for _, m := range r.Members {
				m.Options.Token.Replace(parse(text))
				r.Network.Cut()
				require.True(t, r.after(10*time.Second).Ready)
			}
		}
		r.B.Options.Token.Replace(parse(old))
		r.Network.Cut()
		require.False(t, r.after(10*time.Second).Ready)
	})
}

// tap records what arrives on a connection.
type tap struct {
	net.Conn
	record func([]byte)
}

func (c tap) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.record(p[:n])
	return n, err
}

func TestTLSHidesWhatPlainLinksShow(t *testing.T) {
	for _, plain := range []bool{false, true} {
		simulate(t, func(t *testing.T, r *rig) {
			var mu sync.Mutex
			var seen []byte
			r.B.Options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := r.Network.Dialer("b")(ctx, network, address)
				return tap{conn, func(p []byte) { mu.Lock(); seen = append(seen, p...); mu.Unlock() }}, err
			}
			if plain {
				r.A.Options.TLS, r.B.Options.Follow = nil, []string{"ws://localhost:97/under/a/prefix"}
			}
			r.Start()
			r.requireEqual()
			r.B.Stop()
			rows, _ := r.source.Rows(t.Context())
			require.Equal(t, plain, bytes.Contains(seen, rows[0][:100]))
			require.False(t, bytes.Contains(seen, []byte(r.A.Options.Token.Reveal())))
		})
	}
}

func TestAStandbyRefusesItselfAndAnotherEngine(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.B.Options.Follow = []string{enginetest.URL("b")}
		r.B.Start()
		require.ErrorContains(t, r.B.Failure(), "it is this very node")

		r.B.Options.Follow, r.B.Options.Kind = []string{enginetest.URL("a")}, "other"
		r.Start()
		require.ErrorContains(t, r.B.Failure(), "it replicates test and this database is other")
	})
}

func TestParseFault(t *testing.T) {
	fault, err := replication.ParseFault("copy-stall:12")
	require.NoError(t, err)
	require.Equal(t, &replication.Fault{Kind: replication.FaultCopyStall, After: 12}, fault)
	fault, err = replication.ParseFault("")
	require.NoError(t, err)
	require.Nil(t, fault)
	for text, cause := range map[string]string{"stall": "not one of", "copy-stall:-1": "count of frames", "copy-stall:": "count of frames"} {
		_, err := replication.ParseFault(text)
		require.ErrorContains(t, err, cause)
	}
}
