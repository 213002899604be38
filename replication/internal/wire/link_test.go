package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	testKey     = "the key"
	testKind    = FirstKind
	testLimit   = 1 << 20
	testWelcome = "welcome, friend"
)

func limits(kind Kind) int {
	if kind == testKind || kind == testKind+1 {
		return testLimit
	}
	return -1
}

// listen serves on loopback, and hands over each link that authenticates.
func listen(t *testing.T, deadline time.Duration) (address string, links <-chan *Link) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	accepted, ended := make(chan *Link, 1), make(chan error)
	server := &Server{
		Keys:     func() [][]byte { return [][]byte{[]byte("an older key"), []byte(testKey)} },
		Deadline: func() time.Duration { return deadline }, Logger: slog.New(slog.DiscardHandler),
		Answer: func(link *Link, _ []byte) ([]byte, func(context.Context), error) {
			return []byte(testWelcome), func(ctx context.Context) { accepted <- link; <-ctx.Done() }, nil
		},
	}
	go func() { ended <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	return listener.Addr().String(), accepted
}

func connect(t *testing.T, address string, links <-chan *Link) (dialer, listener *Link) {
	t.Helper()
	dialer, welcome, err := Dial(t.Context(), "ws://"+address, nil, nil, []byte(testKey), nil)
	require.NoError(t, err)
	require.Equal(t, testWelcome, string(welcome))
	t.Cleanup(dialer.Close)
	return dialer, <-links
}

func pair(t *testing.T) (dialer, listener *Link) {
	t.Helper()
	address, links := listen(t, time.Minute)
	return connect(t, address, links)
}

func TestMessagesOfAnySizeArriveWhole(t *testing.T) {
	dialer, listener := pair(t)
	go func() { _, _, _ = listener.Receive(limits) }() // takes the receipts
	noise := make([]byte, testLimit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, size := range []int{0, 1, maxBody, maxBody + 1, testLimit} {
		for _, body := range [][]byte{noise[:size], make([]byte, size)} {
			go func() { assert.NoError(t, listener.Send(testKind, body, Mode{Bulk: true})) }()
			kind, got, err := dialer.Receive(limits)
			require.NoError(t, err)
			require.Equal(t, testKind, kind)
			require.True(t, bytes.Equal(body, got))
		}
	}
}

func testFrame(kind Kind, body []byte, flags byte) []byte {
	return sealFrame(beginFrame(nil, kind, body, true), flags)
}

// declaring returns a frame with a good checksum that lies about its size.
func declaring(size uint32, body []byte) []byte {
	frame := beginFrame(nil, testKind, body, true)
	binary.LittleEndian.PutUint32(frame[2:], size)
	return sealFrame(frame, 0)
}

func TestABadFrameIsRefusedByName(t *testing.T) {
	changed := testFrame(testKind, []byte("hello"), 0)
	changed[frameHeaderSize]++
	more := testFrame(testKind, make([]byte, maxBody), flagMore)
	for cause, frames := range map[string][][]byte{
		"fails its checksum":         {changed},
		"3 bytes are too few":        {{1, 2, 3}},
		"over the size limit":        {append(beginFrame(nil, testKind, make([]byte, maxBody), false), "and more"...)},
		"declares a body of 1048576": {testFrame(testKind, make([]byte, 1<<20), 0)},
		"to the 1000 bytes declared": {declaring(1000, make([]byte, 1<<20))},
		"where 4000 were declared":   {declaring(4000, make([]byte, 2000))},
		"kind 99 has no place here":  {testFrame(99, nil, 0)},
		"breaks into one of kind 16": {more, testFrame(testKind+1, nil, 0)},
		"over its limit of 1048576":  slices.Repeat([][]byte{more}, testLimit/maxBody+1),
	} {
		t.Run(cause, func(t *testing.T) {
			dialer, listener := pair(t)
			go func() {
				for _, frame := range frames {
					_ = dialer.writeFrame(frame) // the listener may have had enough
				}
			}()
			_, _, err := listener.Receive(limits)
			require.ErrorIs(t, err, ErrBadFrame)
			require.ErrorContains(t, err, cause)
		})
	}
}

func TestADamagedWebSocketHeaderSwallowsNoMessage(t *testing.T) {
	const finalBinary, finalPong = 0x82, 0x8a
	frame := testFrame(testKind, []byte("hello"), 0)
	for damage, header := range map[string][]byte{"a length that grew": {finalBinary, 125}, "another type": {finalPong, byte(len(frame))}} {
		t.Run(damage, func(t *testing.T) {
			dialer, listener := pair(t)
			_, err := listener.socket.Write(slices.Concat(header, frame, []byte{finalBinary, byte(len(frame))}, frame))
			require.NoError(t, err)
			defer time.AfterFunc(time.Minute, dialer.Close).Stop()
			_, _, err = dialer.Receive(limits)
			require.ErrorIs(t, err, ErrBadFrame)
		})
	}
}

func dialRaw(t *testing.T, address string) (ws *websocket.Conn, challenge []byte) {
	t.Helper()
	ws, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws://"+address, nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	t.Cleanup(func() { _ = ws.Close() })
	_, message, err := ws.ReadMessage()
	require.NoError(t, err)
	f, err := parseFrame(message)
	require.NoError(t, err)
	return ws, f.packed
}

func TestAProofIsGoodForOneChallengeOnly(t *testing.T) {
	address, links := listen(t, time.Minute)
	first, challenge := dialRaw(t, address)
	second, _ := dialRaw(t, address)
	nonce, hello := newNonce(), addressHash(first.LocalAddr())
	proof := testFrame(kindProof, slices.Concat(prove([]byte(testKey), sideDialer, challenge, nonce, hello), nonce, hello), 0)

	for ws, want := range map[*websocket.Conn]Kind{first: kindProof, second: kindDenied} {
		require.NoError(t, ws.WriteMessage(websocket.BinaryMessage, proof))
		_, answer, err := ws.ReadMessage()
		require.NoError(t, err)
		require.Equal(t, want, Kind(answer[0]))
		require.Equal(t, want == kindProof, bytes.Contains(answer, []byte(testWelcome)))
		require.NotContains(t, string(answer), testKey)
	}
	<-links
}

// pretend answers a dialer's handshake with the given frames.
func pretend(t *testing.T, frames ...[]byte) error {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		for i := 0; err == nil; i++ {
			if i < len(frames) {
				_ = ws.WriteMessage(websocket.BinaryMessage, frames[i])
			}
			if _, _, err = ws.ReadMessage(); err != nil {
				_ = ws.Close()
			}
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() { require.NoError(t, server.Close()) }()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	if len(frames) == 0 {
		defer time.AfterFunc(100*time.Millisecond, func() { cancel(io.ErrNoProgress) }).Stop()
	}
	_, _, err = Dial(ctx, "ws://"+listener.Addr().String(), nil, nil, []byte(testKey), nil)
	return err
}

func TestADialerChecksTheListener(t *testing.T) {
	challenge := func(version uint32) []byte {
		return testFrame(kindChallenge, append(binary.LittleEndian.AppendUint32(nil, version), newNonce()...), 0)
	}
	require.ErrorIs(t, pretend(t, challenge(Version), testFrame(kindProof, make([]byte, 40), 0)), ErrDenied)
	require.ErrorContains(t, pretend(t, challenge(Version+1)), "the peer speaks protocol 2 and this agent 1")
	require.ErrorIs(t, pretend(t), io.ErrNoProgress, "a listener that never says hello")
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err := io.Copy(io.Discard, conn)
	require.NoError(t, err)
}

func TestStrangersAreBoundedInNumberAndLockNobodyOut(t *testing.T) {
	address, links := listen(t, time.Hour)
	var strangers []net.Conn
	for range maxStrangers + 1 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		strangers = append(strangers, conn)
	}
	requireClosed(t, strangers[0])
	connect(t, address, links)
}

func TestAStrangerHasADeadline(t *testing.T) {
	address, _ := listen(t, 50*time.Millisecond)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	require.NoError(t, err)
	requireClosed(t, conn)
	require.NoError(t, conn.Close())
}

func FuzzFrame(f *testing.F) {
	f.Add(beginFrame(nil, testKind, []byte("hello"), true))
	f.Add(beginFrame(nil, testKind, bytes.Repeat([]byte("hello"), 1000), true))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := parseFrame(binary.LittleEndian.AppendUint32(slices.Clone(data), checksum(data)))
		if err != nil {
			return
		}
		if body, err := frame.appendBody(nil); err == nil {
			require.Len(t, body, frame.size)
			require.LessOrEqual(t, len(body), maxBody)
		}
	})
}
