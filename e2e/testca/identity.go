package testca

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/mldsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var oidCMCRA = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 28}

// KeyType is a kind of key.
type KeyType int

// The kinds of key. ECDSA is P-256 and RSA has 2048 bits.
const (
	ECDSA KeyType = iota
	RSA
	Ed25519
	ECDSAP384
	MLDSA44
	MLDSA65
	MLDSA87
)

func (k KeyType) String() string {
	return [...]string{"ECDSA", "RSA", "Ed25519", "ECDSAP384", "ML-DSA-44", "ML-DSA-65", "ML-DSA-87"}[k]
}

// Generate returns a fresh key.
func (k KeyType) Generate() crypto.Signer {
	switch k {
	case RSA:
		return must(rsa.GenerateKey(rand.Reader, 2048))
	case Ed25519:
		seed := make([]byte, ed25519.SeedSize)
		rand.Read(seed)
		return ed25519.NewKeyFromSeed(seed)
	case ECDSAP384:
		return must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	case MLDSA44:
		return must(mldsa.GenerateKey(mldsa.MLDSA44()))
	case MLDSA65:
		return must(mldsa.GenerateKey(mldsa.MLDSA65()))
	case MLDSA87:
		return must(mldsa.GenerateKey(mldsa.MLDSA87()))
	default:
		return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
}

// Identity is a key with its certificate.
type Identity struct {
	Key crypto.Signer
	// Chain is the key's certificate and then the intermediates.
	Chain []*x509.Certificate
	Root  *x509.Certificate
}

// Certificate is the key's own certificate.
func (id *Identity) Certificate() *x509.Certificate { return id.Chain[0] }

// ChainPEM is what belongs in tls.crt.
func (id *Identity) ChainPEM() []byte { return PEM(id.Chain...) }

// KeyPEM is what belongs in tls.key.
func (id *Identity) KeyPEM() []byte { return KeyPEM(id.Key) }

// Signer protects CMP messages as this identity.
func (id *Identity) Signer() *pkicmp.Signer { return &pkicmp.Signer{Key: id.Key, Chain: id.Chain} }

// TLS is the identity as crypto/tls wants it.
func (id *Identity) TLS() tls.Certificate {
	return tls.Certificate{Certificate: rawOf(id.Chain), PrivateKey: id.Key}
}

func selfSigned(template *x509.Certificate, key crypto.Signer) *Identity {
	root := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	return &Identity{Key: key, Chain: []*x509.Certificate{root}, Root: root}
}

func (id *Identity) certify(template *x509.Certificate, key crypto.Signer) *Identity {
	template.PublicKey = key.Public()
	chain := []*x509.Certificate{must(id.Sign(template))}
	if id.Certificate() != id.Root {
		chain = append(chain, id.Chain...)
	}
	return &Identity{Key: key, Chain: chain, Root: id.Root}
}

// Sign certifies template.PublicKey, with a key identifier and a random serial number.
func (id *Identity) Sign(template *x509.Certificate) (*x509.Certificate, error) {
	key, err := x509.MarshalPKIXPublicKey(template.PublicKey)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(key)
	template.SubjectKeyId = digest[:20]
	der, err := x509.CreateCertificate(rand.Reader, template, id.Certificate(), template.PublicKey, id.Key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// PEM encodes certificates.
func PEM(certificates ...*x509.Certificate) []byte {
	var out []byte
	for _, certificate := range certificates {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return out
}

// KeyPEM encodes a key as PKCS #8.
func KeyPEM(key crypto.Signer) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

// Pool holds the certificates.
func Pool(certificates ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func certificatesOf(identities []*Identity) []*x509.Certificate {
	certificates := make([]*x509.Certificate, len(identities))
	for i, identity := range identities {
		certificates[i] = identity.Certificate()
	}
	return certificates
}

func rawOf(certificates []*x509.Certificate) [][]byte {
	raw := make([][]byte, len(certificates))
	for i, certificate := range certificates {
		raw[i] = certificate.Raw
	}
	return raw
}

// must is for steps that only a mistake in the calling test can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
