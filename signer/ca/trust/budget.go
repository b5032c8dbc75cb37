package trust

import (
	"crypto/ecdsa"
	"crypto/mldsa"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"math/bits"
	"time"
)

// Work is counted in estimates of its time on one ordinary core, so that a verdict does not depend
// on the machine's load. BenchmarkHostileResponses shows what they come to.
const (
	budgetLimit = 100 * time.Millisecond

	stepCost = 5 * time.Microsecond
	// These are for each byte.
	hashCost   = 4 * time.Nanosecond
	parseCost  = 60 * time.Nanosecond
	decodeCost = 250 * time.Nanosecond
	// comparisonCost is for one short name against one constraint, or one policy against another.
	comparisonCost = 20 * time.Nanosecond
)

// ErrBudget is a response whose certificates would take too long to check.
var ErrBudget = errors.New("its certificates take too much work to check; have the CA send fewer or smaller ones")

// Budget bounds the work that one response can cause. Its zero value is ready for one response.
type Budget struct{ spent time.Duration }

// Spend pays for one check against a certificate's key, and reports whether that was within the budget.
func (b *Budget) Spend(certificate *x509.Certificate) bool { return b.pay(signatureCost(certificate)) }

// SpendOn is Spend for a signature over so many bytes, which must be hashed.
func (b *Budget) SpendOn(certificate *x509.Certificate, size int) bool {
	return b.pay(signatureCost(certificate) + times(size, hashCost))
}

// pay fails from the first time that the budget is exceeded.
func (b *Budget) pay(cost time.Duration) bool {
	if !b.exhausted() {
		b.spent += cost
	}
	return !b.exhausted()
}

func (b *Budget) exhausted() bool { return b.spent > budgetLimit }

func times(count int, cost time.Duration) time.Duration { return time.Duration(count) * cost }

func signatureCost(certificate *x509.Certificate) time.Duration {
	switch key := certificate.PublicKey.(type) {
	case *rsa.PublicKey:
		// A multiplication grows with the square of the size. There is one for each bit of the
		// exponent, another for each set bit, and some to prepare the modulus.
		words, exponent := key.N.BitLen()/64+1, uint(key.E)
		return times(words*words*(bits.Len(exponent)+bits.OnesCount(exponent)+16), 3*time.Nanosecond)
	case *mldsa.PublicKey:
		return times(key.Parameters().PublicKeySize(), 150*time.Nanosecond)
	case *ecdsa.PublicKey:
		switch size := key.Params().BitSize; {
		case size > 384:
			return 3 * time.Millisecond
		case size != 256: // Only P-256 is written in assembly.
			return time.Millisecond
		}
	}
	return 150 * time.Microsecond
}
