package wire

import (
	"bufio"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// The handshake is three messages:
//
//	listener: challenge = u32 version, nonce
//	dialer:   proof     = HMAC, nonce, SHA-256 of its own address, hello
//	listener: proof     = HMAC, welcome
//
// Each HMAC covers the sender's side, the challenge, the dialer's nonce and
// the body. So a proof can be neither replayed nor reflected, the key is never
// sent, and the listener says nothing about itself to a peer without the key.
const (
	// Version changes whenever a peer of the old version could misread a message.
	Version = 1

	nonceSize = 32
	// maxHello bounds every frame before authentication.
	maxHello = 16 << 10

	sideDialer   = "dialer"
	sideListener = "listener"
)

// ErrDenied means that the two ends have different tokens.
var ErrDenied = errors.New("the token does not match the peer's")

func prove(key []byte, side string, challenge, nonce, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(slices.Concat([]byte(side), challenge, nonce, body))
	return mac.Sum(nil)
}

// expect receives a handshake message of at least a size.
func (l *Link) expect(want Kind, least int) ([]byte, error) {
	kind, body, err := l.Receive(func(kind Kind) int {
		if kind == want || kind == kindDenied {
			return maxHello
		}
		return -1
	})
	switch {
	case err != nil:
		return nil, err
	case kind == kindDenied:
		return nil, ErrDenied
	case len(body) < least:
		return nil, fmt.Errorf("%w: a handshake message of %d bytes is too short", ErrBadFrame, len(body))
	}
	return slices.Clone(body), nil
}

// Greet is the dialer's half of the handshake. It returns the listener's welcome.
func (l *Link) Greet(key, hello []byte) ([]byte, error) {
	challenge, err := l.expect(kindChallenge, 4+nonceSize)
	if err != nil {
		return nil, err
	}
	if version := binary.LittleEndian.Uint32(challenge); version != Version {
		return nil, fmt.Errorf("the peer speaks protocol %d and this agent %d: run the same release of replagent on both",
			version, Version)
	}
	nonce := newNonce()
	hello = append(addressHash(l.socket.LocalAddr()), hello...)
	asked := time.Now()
	proof := slices.Concat(prove(key, sideDialer, challenge, nonce, hello), nonce, hello)
	if err := l.Send(kindProof, proof, Mode{Packed: true}); err != nil {
		return nil, err
	}
	answer, err := l.expect(kindProof, sha256.Size)
	if err != nil {
		return nil, err
	}
	welcome := answer[sha256.Size:]
	if !hmac.Equal(answer[:sha256.Size], prove(key, sideListener, challenge, nonce, welcome)) {
		return nil, ErrDenied
	}
	l.trust(time.Since(asked))
	return welcome, nil
}

// Admit is the listener's half of the handshake. It calls answer only with a
// hello that is proved, and sends back the welcome that answer returns.
// It takes a proof under any of the keys, and answers under the same.
func (l *Link) Admit(keys [][]byte, answer func(hello []byte) ([]byte, error)) error {
	challenge := append(binary.LittleEndian.AppendUint32(nil, Version), newNonce()...)
	asked := time.Now()
	if err := l.Send(kindChallenge, challenge, Mode{Packed: true}); err != nil {
		return err
	}
	proof, err := l.expect(kindProof, 2*sha256.Size+nonceSize)
	if err != nil {
		return err
	}
	nonce, hello := proof[sha256.Size:][:nonceSize], proof[sha256.Size+nonceSize:]
	match := slices.IndexFunc(keys, func(key []byte) bool {
		return hmac.Equal(proof[:sha256.Size], prove(key, sideDialer, challenge, nonce, hello))
	})
	if match < 0 {
		return errors.Join(ErrDenied, l.Send(kindDenied, nil, Mode{}))
	}
	l.trust(time.Since(asked))
	l.packing.direct = slices.Equal(hello[:sha256.Size], addressHash(l.RemoteAddr()))
	l.packing.local = sameHost(l.socket)
	welcome, err := answer(hello[sha256.Size:])
	if err != nil {
		return err
	}
	return l.Send(kindProof, append(prove(keys[match], sideListener, challenge, nonce, welcome), welcome...), Mode{Packed: true})
}

// trust gives an authenticated peer the full limits and buffers.
func (l *Link) trust(roundTrip time.Duration) {
	l.window.roundTrip = roundTrip
	l.ws.SetReadLimit(maxFrame)
	l.socket.reader = bufio.NewReaderSize(l.socket.Conn, readBuffer)
}

func addressHash(address net.Addr) []byte {
	sum := sha256.Sum256([]byte(address.String()))
	return sum[:]
}

func sameHost(conn net.Conn) bool {
	here, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	there, _, err := net.SplitHostPort(conn.RemoteAddr().String())
	return err == nil && (here == there || net.ParseIP(there).IsLoopback())
}

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	return nonce
}
