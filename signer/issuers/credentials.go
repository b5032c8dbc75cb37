package issuers

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// maxChainSize bounds a credential's certificates, which go into every message, in bytes of DER.
const maxChainSize = 64 << 10

func (in *inputs) trust(spec *v1alpha1.IssuerSpec, lease *lease) (store trust.Store, err error) {
	if spec.CMPTrust.CAConfigMapRef != nil {
		store.AnchorsField = "cmpTrust.caConfigMapRef"
	}
	if store.Anchors, err = parseEntry(in.anchors, in.anchorsKey, lease.bundle); err != nil {
		return store, err
	}
	if spec.CMPTrust.Publish == v1alpha1.PublishAllAnchors && sizeOf(store.Anchors.Certificates) > maxPublishedSize {
		return store, unusable(problem.InvalidCredentials, "the anchors in %s are over %d bytes, which is too much for publish: AllAnchors; "+
			"keep only this CA's roots there", in.anchors.name, maxPublishedSize)
	}
	if in.listed != nil {
		store.Listed, err = parseEntry(in.listed, spec.CMPTrust.SignerCertificatesSecretRef.Key, lease.bundle)
	}
	return store, err
}

func sizeOf(certificates []*x509.Certificate) (size int) {
	for _, certificate := range certificates {
		size += len(certificate.Raw)
	}
	return size
}

func (in *inputs) credentials(protection *v1alpha1.Protection, digest crypto.Hash, lease *lease) (pkicmp.Protector, error) {
	if protection.Type != v1alpha1.ProtectionSignature {
		mac, err := readPassword(in.protection, protection)
		if err != nil {
			return nil, err
		}
		return mac, mac.KeepSalt()
	}
	signer, err := readKeyPair(in.protection, protection.Signature, lease)
	if err != nil {
		return nil, err
	}
	signer.Digest = digest
	return signer, nil
}

// readPassword derives no key yet, so it is cheap.
func readPassword(from *source, protection *v1alpha1.Protection) (*pkicmp.MAC, error) {
	if block := protection.PBMAC1; block != nil {
		return readMAC(from, block.SharedSecret, pkicmp.MACSuite{
			PBMAC1: true, Derivation: hashOf(block.Algorithm.PRF), HMAC: hashOf(block.Algorithm.MAC), Iterations: int(*block.Algorithm.IterationCount),
		})
	}
	block := protection.PasswordBasedMac
	return readMAC(from, block.SharedSecret, pkicmp.MACSuite{
		Derivation: hashOf(block.Algorithm.OWF), HMAC: hashOf(block.Algorithm.MAC), Iterations: int(*block.Algorithm.IterationCount),
	})
}

func readMAC(from *source, keys v1alpha1.SharedSecret, suite pkicmp.MACSuite) (*pkicmp.MAC, error) {
	const maxLength = 1024
	text := func(data []byte) ([]byte, error) {
		if data = keyfile.Text(data); len(data) == 0 || len(data) > maxLength {
			return nil, fmt.Errorf("it must hold 1 to %d bytes", maxLength)
		}
		return slices.Clone(data), nil
	}
	mac := &pkicmp.MAC{Suite: suite}
	var err error
	if mac.Reference, err = parseEntry(from, keys.ReferenceKey, text); err != nil {
		return nil, err
	}
	if mac.Secret, err = parseEntry(from, keys.SecretKey, text); err != nil {
		return nil, err
	}
	return mac, nil
}

// keyFile is a decrypted key, with the certificates that came in the same file.
type keyFile struct {
	key          crypto.Signer
	certificates []*x509.Certificate
}

// readKeyPair reads a private key with its certificate and chain, from the entries that keys names.
func readKeyPair(from *source, keys *v1alpha1.SignatureProtection, lease *lease) (*pkicmp.Signer, error) {
	var password []byte
	if entry, ok := from.data[keys.PasswordKey]; ok {
		password = append([]byte{}, keyfile.Text(entry)...)
	}
	keyEntry, certificateEntries := keys.PrivateKeyKey, []string{keys.CertificateKey, keys.ChainKey}
	open := func(data []byte) (file keyFile, err error) {
		file.key, err = keyfile.DecryptedKey(data, password)
		return file, err
	}
	if keys.PKCS12Key != "" {
		keyEntry, certificateEntries = keys.PKCS12Key, []string{keys.ChainKey}
		open = func(data []byte) (file keyFile, err error) {
			file.key, file.certificates, err = keyfile.PKCS12(data, password)
			return file, err
		}
	}

	var certificates []*x509.Certificate
	for _, entry := range slices.DeleteFunc(certificateEntries, func(entry string) bool { return entry == "" }) {
		more, err := parseEntry(from, entry, lease.certificates)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, more...)
	}
	return parseEntry(from, keyEntry, func(data []byte) (*pkicmp.Signer, error) {
		form := fmt.Appendf(nil, "key file %t %t", keys.PKCS12Key != "", password != nil)
		file, err := share(lease, digestOf(form, data, password), len(data), func() (keyFile, error) { return open(data) })
		if err != nil {
			return nil, err
		}
		chain, err := keyfile.ChainOf(file.key, slices.Concat(file.certificates, certificates))
		if err == nil && (len(chain) > pkicmp.MaxCertificates || sizeOf(chain) > maxChainSize) {
			err = fmt.Errorf("it comes with over %d certificates or %d bytes of them, more than a message may carry; keep only its own chain",
				pkicmp.MaxCertificates, maxChainSize)
		}
		return &pkicmp.Signer{Key: file.key, Chain: chain}, err
	})
}
