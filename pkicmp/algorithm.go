package pkicmp

import (
	"crypto"
	_ "crypto/sha1" //nolint:gosec // Some servers take and send no other MAC.
	_ "crypto/sha256"
	_ "crypto/sha512"
	encasn1 "encoding/asn1"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

type oid = encasn1.ObjectIdentifier

// hashFamily gives the identifiers of one hash function and of what is built on it.
type hashFamily struct {
	hash                    crypto.Hash
	plain, hmac, rsa, ecdsa oid
}

var hashFamilies = []hashFamily{
	{crypto.SHA256, oid{2, 16, 840, 1, 101, 3, 4, 2, 1}, oid{1, 2, 840, 113549, 2, 9}, oid{1, 2, 840, 113549, 1, 1, 11}, oid{1, 2, 840, 10045, 4, 3, 2}},
	{crypto.SHA384, oid{2, 16, 840, 1, 101, 3, 4, 2, 2}, oid{1, 2, 840, 113549, 2, 10}, oid{1, 2, 840, 113549, 1, 1, 12}, oid{1, 2, 840, 10045, 4, 3, 3}},
	{crypto.SHA512, oid{2, 16, 840, 1, 101, 3, 4, 2, 3}, oid{1, 2, 840, 113549, 2, 11}, oid{1, 2, 840, 113549, 1, 1, 13}, oid{1, 2, 840, 10045, 4, 3, 4}},
	{crypto.SHA224, oid{2, 16, 840, 1, 101, 3, 4, 2, 4}, oid{1, 2, 840, 113549, 2, 8}, oid{1, 2, 840, 113549, 1, 1, 14}, oid{1, 2, 840, 10045, 4, 3, 1}},
	// HMAC-SHA1 has two names. PasswordBasedMac peers use the first.
	{crypto.SHA1, oid{1, 3, 14, 3, 2, 26}, oid{1, 3, 6, 1, 5, 5, 8, 1, 2}, oid{1, 2, 840, 113549, 1, 1, 5}, oid{1, 2, 840, 10045, 4, 1}},
	{hash: crypto.SHA1, hmac: oid{1, 2, 840, 113549, 2, 7}},
}

// familyOf returns a family without identifiers, which fail to encode, for an unknown hash.
func familyOf(hash crypto.Hash) hashFamily {
	for _, family := range hashFamilies {
		if family.hash == hash {
			return family
		}
	}
	return hashFamily{}
}

// algorithm is an AlgorithmIdentifier. Hashes and HMACs arrive with NULL parameters or none.
type algorithm struct {
	oid        oid
	parameters cryptobyte.String
}

func parseAlgorithm(der cryptobyte.String) (algorithm, error) { return readAlgorithm(&der) }

func readAlgorithm(s *cryptobyte.String) (a algorithm, err error) {
	if !s.ReadASN1(&a.parameters, asn1.SEQUENCE) || !a.parameters.ReadASN1ObjectIdentifier(&a.oid) {
		return a, malformed("algorithm identifier")
	}
	return a, nil
}

func (a algorithm) unsupported(role string) error {
	return fmt.Errorf("unsupported %s %s", role, Plain(a.oid.String(), 64))
}

func readHash(s *cryptobyte.String) (crypto.Hash, error) {
	return readHashOf(s, "hash", func(family hashFamily) oid { return family.plain })
}

func readHMAC(s *cryptobyte.String) (crypto.Hash, error) {
	return readHashOf(s, "MAC", func(family hashFamily) oid { return family.hmac })
}

func readHashOf(s *cryptobyte.String, role string, identifier func(hashFamily) oid) (crypto.Hash, error) {
	a, err := readAlgorithm(s)
	if err != nil {
		return 0, err
	}
	for _, family := range hashFamilies {
		if a.oid.Equal(identifier(family)) {
			return family.hash, nil
		}
	}
	return 0, a.unsupported(role)
}

func addAlgorithm(b *cryptobyte.Builder, id oid, parameters []byte) {
	Info{Type: id, Value: parameters}.marshal(b)
}

func hashIdentifier(hash crypto.Hash) []byte {
	return encode(func(b *cryptobyte.Builder) { addAlgorithm(b, familyOf(hash).plain, nil) })
}

func sum(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}
