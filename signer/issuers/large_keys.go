package issuers

import (
	"crypto"
	"crypto/rsa"
	"errors"
	"io"
	"time"
)

const (
	largestOrdinaryRSA = 4096
	// longestKeyWait is that of a TLS handshake.
	longestKeyWait = 30 * time.Second
)

// largeKeys has TLS client keys of unusual size sign one at a time. Each signature can take most of a
// second, and a server that renegotiates asks for it outside any namespace's turn.
type largeKeys chan struct{}

func (l largeKeys) limit(key crypto.Signer) crypto.Signer {
	if public, ok := key.Public().(*rsa.PublicKey); ok && public.N.BitLen() > largestOrdinaryRSA {
		return largeKey{key, l}
	}
	return key
}

type largeKey struct {
	crypto.Signer
	turn largeKeys
}

func (k largeKey) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
		return k.Signer.Sign(random, digest, options)
	case <-time.After(longestKeyWait):
		return nil, errors.New("too many TLS client keys of over 4096 bits are signing; use a smaller one")
	}
}
