package issuers

import (
	"crypto"
	"crypto/rsa"
	"io"
	"math/big"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowKey is an RSA key of so many bits whose signature takes seven seconds.
type slowKey uint

func (k slowKey) Public() crypto.PublicKey {
	return &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), uint(k)-1)}
}

func (slowKey) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	time.Sleep(7 * time.Second)
	return nil, nil
}

func TestLargeTLSKeysSignOneAtATime(t *testing.T) {
	for key, want := range map[slowKey]int32{4096: 10, 8192: 5} {
		synctest.Test(t, func(t *testing.T) {
			keys := make(largeKeys, 1)
			var signing sync.WaitGroup
			var signed atomic.Int32
			for range 10 {
				signing.Go(func() {
					if _, err := keys.limit(key).Sign(nil, nil, nil); err == nil {
						signed.Add(1)
					}
				})
			}
			if signing.Wait(); signed.Load() != want {
				t.Errorf("%d of ten keys of %d bits signed before their handshakes timed out, want %d", signed.Load(), key, want)
			}
		})
	}
}
