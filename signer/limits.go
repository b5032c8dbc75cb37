package signer

import (
	"crypto"
	"crypto/rsa"
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const (
	// maxCertificateSize bounds a CSR and each certificate from the CA, in bytes of DER.
	maxCertificateSize = 128 << 10
	// maxKeptSize bounds an answer or a set of candidates in a transaction, well below what etcd stores.
	maxKeptSize = 384 << 10
	// maxFruitlessSends bounds the sends that drew an answer which does not count, since each may
	// have cost a certificate, and the attempts to tell the CA of a rejection.
	maxFruitlessSends = 5
	// maxClockSkew is how far ahead of ours the CA's clock may be.
	maxClockSkew = 10 * time.Minute
)

var errCSRTooLarge = fmt.Errorf("it is over %d bytes long, or its RSA key has over %d bits", maxCertificateSize, pkicmp.MaxRSABits)

func oversizedKey(key crypto.PublicKey) bool {
	rsaKey, ok := key.(*rsa.PublicKey)
	return ok && rsaKey.N.BitLen() > pkicmp.MaxRSABits
}

// keepable returns as many of the certificates as fit in a transaction.
func keepable(certificates [][]byte) [][]byte {
	size := 0
	for i, der := range certificates {
		if size += len(der); size > maxKeptSize {
			return certificates[:i]
		}
	}
	return certificates
}
