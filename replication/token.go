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
	"strings"
	"time"
)

const (
	tokenBytes = 32
	// minTokenLength is 256 bits in base64, the densest text in common use.
	minTokenLength = 43
	maxTokenLength = 1024
)

// Token is the one secret that the members of a cluster share. It keys both
// TLS and the proof in each hello. Printing it shows nothing.
type Token struct {
	// A function, so that even printing a struct that holds a Token by
	// reflection cannot reach the text.
	reveal func() string
}

// NewToken returns a token of 256 random bits.
func NewToken() Token {
	secret := make([]byte, tokenBytes)
	rand.Read(secret)
	return tokenOf(hex.EncodeToString(secret))
}

// ParseToken reads the contents of a token file. Its errors never quote them.
func ParseToken(text string) (Token, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	switch {
	case text == "":
		return Token{}, errors.New("the token is empty")
	case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
		return Token{}, errors.New("the token is not one word of plain text")
	case len(text) < minTokenLength:
		return Token{}, fmt.Errorf("the token has %d characters, and 256 bits need at least %d", len(text), minTokenLength)
	case len(text) > maxTokenLength:
		return Token{}, fmt.Errorf("the token has %d characters, over the limit of %d", len(text), maxTokenLength)
	}
	return tokenOf(text), nil
}

func tokenOf(text string) Token { return Token{reveal: func() string { return text }} }

// Reveal returns the text to put in a token file.
func (t Token) Reveal() string {
	if t.reveal == nil {
		return ""
	}
	return t.reveal()
}

func (Token) String() string { return "[redacted]" }

// key derives an independent key for each purpose.
func (t Token) key(purpose string) []byte {
	// HKDF fails only for lengths far beyond this one.
	key, _ := hkdf.Key(sha256.New, []byte(t.Reveal()), nil, "replagent "+purpose, sha256.Size)
	return key
}

func (t Token) helloKey() []byte { return t.key("hello") }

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
	key := ed25519.NewKeyFromSeed(t.key("tls"))
	public := ed25519.PublicKey(key[ed25519.SeedSize:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
	}
	// With a constant template and a well-formed key, this cannot fail.
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongCertificate
			}
			return nil
		},
	}
}
