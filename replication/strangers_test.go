package replication_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/disk/disktest"
	"github.com/replagent/replagent/internal/enginetest"
	"github.com/replagent/replagent/replication"
)

const upgrade = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
	"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"

// amongStrangers runs a test while a standby streams, and requires that it
// never has to reconnect. There is no TLS to keep a stranger from the frames.
func amongStrangers(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Helper()
	simulate(t, func(t *testing.T, r *rig) {
		t.Helper()
		r.A.Options.TLS, r.B.Options.Follow = nil, []string{plainURL("a")}
		r.Start()
		r.Wait()
		test(t, r)
		r.write(0, 10)
		r.requireEqual()
		require.Empty(t, r.reconnects())
	})
}

// stranger is a connection to the rig's primary that has no token.
type stranger struct {
	conn  net.Conn
	ended chan struct{}
}

func (r *rig) stranger() stranger {
	conn, err := r.Network.Dialer("s")(r.t.Context(), "tcp", strings.TrimPrefix(plainURL("a"), "ws://"))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	s := stranger{conn: conn, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		_, _ = io.Copy(io.Discard, conn) // it ends either way
	}()
	return s
}

func (s stranger) say(data []byte) {
	_, _ = s.conn.Write(data) // the node may have had enough
	synctest.Wait()
}

func (s stranger) refused() bool {
	synctest.Wait()
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// message returns the start of a dialer's binary WebSocket message, masked with zeros.
func message(length int) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{0x82, 0x80 | 127}, uint64(length)), 0, 0, 0, 0)
}

// proofFrame returns a message with a frame of the one kind that a stranger may send.
func proofFrame(flags byte, declared uint32, body []byte) []byte {
	frame := append(binary.LittleEndian.AppendUint32([]byte{2, flags}, declared), body...)
	frame = binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame, crc32.MakeTable(crc32.Castagnoli)))
	return append(message(len(frame)), frame...)
}

func TestWhatIsOversizedIsRefusedAtOnceWhileAStandbyStreams(t *testing.T) {
	const expanded = 256 << 20
	// A zstd frame whose blocks each repeat one byte 128 KiB times.
	bomb := slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0x58}, bytes.Repeat([]byte{2, 0, 0x10, 0}, expanded>>17), []byte{1, 0, 0})
	amongStrangers(t, func(t *testing.T, r *rig) {
		for name, said := range map[string][2][]byte{
			"headers":                      {[]byte("GET / HTTP/1.1\r\nX: " + strings.Repeat("x", http.DefaultMaxHeaderBytes/16))},
			"a WebSocket message":          {[]byte(upgrade), message(expanded)},
			"a frame":                      {[]byte(upgrade), proofFrame(0, 17<<10, make([]byte, 17<<10))},
			"a message of many frames":     {[]byte(upgrade), bytes.Repeat(proofFrame(1, 1<<10, make([]byte, 1<<10)), 17)},
			"an expansion that is owned":   {[]byte(upgrade), proofFrame(0, expanded, bomb)},
			"an expansion that is unowned": {[]byte(upgrade), proofFrame(0, 16<<10, bomb)},
		} {
			var before, after runtime.MemStats
			s := r.stranger()
			runtime.ReadMemStats(&before)
			if s.say(said[0]); said[1] != nil {
				require.False(t, s.refused(), name)
				s.say(said[1])
			}
			runtime.ReadMemStats(&after)
			r.after(time.Second) // net/http lets a refused client read why
			require.True(t, s.refused(), name)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(expanded/32), name)
		}
	})
}

func TestASlowHandshakeEndsAtItsDeadlineWhileAStandbyStreams(t *testing.T) {
	amongStrangers(t, func(t *testing.T, r *rig) {
		inHeaders, inProof, proof := r.stranger(), r.stranger(), proofFrame(0, 200, make([]byte, 200))
		inProof.say([]byte(upgrade))
		for i := range 10 {
			require.False(t, inHeaders.refused() || inProof.refused())
			inHeaders.say([]byte{upgrade[i]})
			inProof.say(proof[4*i:][:4])
			r.write(0, 10)
			r.after(time.Second)
		}
		require.True(t, inHeaders.refused() && inProof.refused())
	})
}

func TestOnlySoManyStrangersAreKeptAndAStandbyStillGetsIn(t *testing.T) {
	amongStrangers(t, func(t *testing.T, r *rig) {
		var strangers []stranger
		for range 400 {
			strangers = append(strangers, r.stranger())
			synctest.Wait()
		}
		require.Len(t, slices.DeleteFunc(strangers, stranger.refused), 256)

		late := r.Add(enginetest.NewMemory())
		late.Options.Follow = r.B.Options.Follow
		late.Start()
		require.True(t, late.Until(func(s replication.Status) bool { return s.Ready || s.LastError != "" }).Ready)
	})
}

func TestAPeersNameNeverBecomesAPath(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		const name = "/../../peer"
		for _, m := range r.Members {
			m.Options.Name += name
			m.Options.UseFiles(disktest.New().Mount(func(_ disktest.Op, path string) error {
				if !strings.HasPrefix(path, m.Options.Dir) || strings.Contains(strings.TrimPrefix(path, m.Options.Dir), "peer") {
					t.Errorf("%s was used", path)
				}
				return nil
			}))
		}
		r.Start()
		r.requireEqual()
		_, err := r.B.Promote(r.bounded(), false)
		require.NoError(t, err)
		require.Equal(t, "b"+name, r.A.Status().Primary)
	})
}
