package replication

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	tokenBytes = 32
	// minTokenLength is 256 bits in base64, the densest text in common use.
	minTokenLength = 43
	maxTokenLength = 1024
	maxSecrets     = 3
)

// Token is the secret that the members of a cluster share. It keys both TLS and
// the proof in each hello. Printing it shows nothing.
//
// While it is being changed it holds more than one secret. A node presents the
// first and accepts them all, so each step of a rotation works with the last.
type Token struct {
	secrets *atomic.Pointer[[]secret]
}

type secret struct {
	text        string
	helloKey    []byte
	public      ed25519.PublicKey
	certificate tls.Certificate
}

// NewToken returns a token of 256 random bits.
func NewToken() Token {
	random := make([]byte, tokenBytes)
	rand.Read(random)
	return tokenOf(hex.EncodeToString(random))
}

// ParseToken reads the contents of a token file, which has a secret on each
// line. Its errors never quote them.
func ParseToken(text string) (Token, error) {
	var texts []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case strings.ContainsFunc(line, func(r rune) bool { return r <= ' ' || r > '~' }):
			return Token{}, errors.New("the token is not one word of plain text")
		case len(line) < minTokenLength:
			return Token{}, fmt.Errorf("the token has %d characters, and 256 bits need at least %d", len(line), minTokenLength)
		case len(line) > maxTokenLength:
			return Token{}, fmt.Errorf("the token has %d characters, over the limit of %d", len(line), maxTokenLength)
		default:
			texts = append(texts, line)
		}
	}
	switch {
	case len(texts) == 0:
		return Token{}, errors.New("the token is empty")
	case len(texts) > maxSecrets:
		return Token{}, fmt.Errorf("the token has %d lines, over the limit of %d", len(texts), maxSecrets)
	}
	return tokenOf(texts...), nil
}

func tokenOf(texts ...string) Token {
	var secrets []secret
	for _, text := range texts {
		secrets = append(secrets, newSecret(text))
	}
	t := Token{secrets: new(atomic.Pointer[[]secret])}
	t.secrets.Store(&secrets)
	return t
}

// newSecret derives an independent key for each purpose. Neither HKDF at this
// length nor signing a constant template can fail.
func newSecret(text string) secret {
	derive := func(purpose string) []byte {
		key, _ := hkdf.Key(sha256.New, []byte(text), nil, "replagent "+purpose, sha256.Size)
		return key
	}
	key := ed25519.NewKeyFromSeed(derive("tls"))
	public := ed25519.PublicKey(key[ed25519.SeedSize:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return secret{
		text: text, helloKey: derive("hello"), public: public,
		certificate: tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key},
	}
}

// Replace gives t the secrets of another token. It applies to every copy of t
// and to the TLS settings made from it, from the next connection on.
func (t Token) Replace(with Token) { t.secrets.Store(with.secrets.Load()) }

// Reveal returns the text of the secret that a node presents.
func (t Token) Reveal() string {
	if t.secrets == nil {
		return ""
	}
	return t.all()[0].text
}

func (Token) String() string { return "[redacted]" }

func (t Token) all() []secret { return *t.secrets.Load() }

func (t Token) helloKeys() (keys [][]byte) {
	for _, s := range t.all() {
		keys = append(keys, s.helloKey)
	}
	return keys
}

// ErrWrongCertificate means that a peer's TLS key was not made from the token.
var ErrWrongCertificate = errors.New("the peer's certificate is not made from this token: " +
	"copy the primary's token file, or set tls if the peer has its own certificate or a proxy")

// ServerTLS returns TLS settings that admit only holders of the token.
func (t Token) ServerTLS() *tls.Config {
	config := t.pinnedTLS()
	config.ClientAuth = tls.RequireAnyClientCert
	config.SessionTicketsDisabled = true
	return config
}

// ClientTLS returns TLS settings that trust only holders of the token.
func (t Token) ClientTLS() *tls.Config {
	config := t.pinnedTLS()
	config.InsecureSkipVerify = true // VerifyConnection checks the key itself
	return config
}

// pinnedTLS has both ends derive one key pair from the token and demand it of
// each other. No name and no date is checked, so renaming a host or stepping
// its clock changes nothing.
func (t Token) pinnedTLS() *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &t.all()[0].certificate, nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &t.all()[0].certificate, nil },
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := state.PeerCertificates
			if len(shown) == 0 || !slices.ContainsFunc(t.all(), func(s secret) bool { return s.public.Equal(shown[0].PublicKey) }) {
				return ErrWrongCertificate
			}
			return nil
		},
	}
}
