package pkicmp

import (
	"bytes"
	"crypto"
	"crypto/mldsa"
	"errors"
	"testing"
)

func TestMLDSASignatures(t *testing.T) {
	data := []byte("protected part")
	for _, parameters := range []mldsa.Parameters{mldsa.MLDSA44(), mldsa.MLDSA65(), mldsa.MLDSA87()} {
		key := must(mldsa.GenerateKey(parameters))
		algorithm := must(signatureAlgorithmFor(key.Public(), crypto.SHA512))
		signature := must(sign(key, algorithm, data))
		if !bytes.Equal(signature, must(sign(key, algorithm, data))) {
			t.Errorf("%s: a repeat has other bytes", parameters)
		}
		if err := verifySignature(key.Public(), algorithm, data[1:], signature); !errors.Is(err, ErrSignatureMismatch) {
			t.Errorf("%s, other data: %v", parameters, err)
		}
		for name, id := range oidsMLDSA {
			err := verifySignature(key.Public(), encode(Info{Type: id}.marshal), data, signature)
			if (err == nil) != (name == parameters.String()) {
				t.Errorf("a signature with %s that calls itself %s: %v", parameters, name, err)
			}
		}
	}
}
