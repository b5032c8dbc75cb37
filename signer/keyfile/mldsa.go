package keyfile

import (
	"bytes"
	"crypto"
	"crypto/mldsa"
	"crypto/sha3"
	encasn1 "encoding/asn1"
	"errors"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var (
	errNoSeed = errors.New("its ML-DSA key lacks the seed, which Go needs and which cannot be recovered; " +
		"use a copy that has the seed, or make a new key with openssl genpkey, which keeps it")
	errSeedMismatch = errors.New("its ML-DSA seed and expanded key do not belong together; copy the file again")
)

// unwrapMLDSA returns the parameter set and the privateKey of a PKCS #8 key, or "" unless it is ML-DSA.
func unwrapMLDSA(der cryptobyte.String) (name string, content cryptobyte.String) {
	var info, algorithm cryptobyte.String
	var id encasn1.ObjectIdentifier
	ok := der.ReadASN1(&info, asn1.SEQUENCE) && info.SkipASN1(asn1.INTEGER) && info.ReadASN1(&algorithm, asn1.SEQUENCE) &&
		algorithm.ReadASN1ObjectIdentifier(&id) && info.ReadASN1(&content, asn1.OCTET_STRING)
	if !ok {
		return "", nil
	}
	return pkicmp.MLDSAName(id), content
}

// parseMLDSA reads the forms of RFC 9881 section 6 that hold the seed, and the bare seed of its drafts.
// crypto/x509 reads only the first, while OpenSSL writes the second unless it is told otherwise.
func parseMLDSA(name string, content cryptobyte.String) (crypto.Signer, error) {
	var seed, both, expanded cryptobyte.String
	ok := true
	switch seedTag := asn1.Tag(0).ContextSpecific(); {
	case len(content) == mldsa.PrivateKeySize:
		seed = content
	case content.PeekASN1Tag(seedTag):
		ok = content.ReadASN1(&seed, seedTag)
	default:
		ok = content.ReadASN1(&both, asn1.SEQUENCE) && both.ReadASN1(&seed, asn1.OCTET_STRING) && both.ReadASN1(&expanded, asn1.OCTET_STRING)
	}
	if !ok || len(seed) != mldsa.PrivateKeySize {
		return nil, errNoSeed
	}
	parameters := map[string]mldsa.Parameters{"ML-DSA-44": mldsa.MLDSA44(), "ML-DSA-65": mldsa.MLDSA65(), "ML-DSA-87": mldsa.MLDSA87()}
	key, err := mldsa.NewPrivateKey(parameters[name], seed)
	if err != nil {
		return nil, pkicmp.NotInFIPSModule(name)
	}
	// FIPS 204 algorithm 24: two values of 32 bytes, and then the hash of the public key.
	const hashOffset, hashSize = 64, 64
	if expanded != nil && (!expanded.Skip(hashOffset) || !bytes.HasPrefix(expanded, sha3.SumSHAKE256(key.PublicKey().Bytes(), hashSize))) {
		return nil, errSeedMismatch
	}
	return key, nil
}
