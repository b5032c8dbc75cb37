//go:debug fips140=only

// Package fips tests FIPS 140-only mode, in which Go panics at an algorithm that is not approved.
// The tests themselves run in that mode, and so do the controller and the webhook of their sandbox.
package fips

import (
	"crypto/fips140"
	"log"
	"strings"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestMain(m *testing.M) {
	if !fips140.Enforced() {
		log.Fatal("these tests need FIPS 140-only mode: take fips140 out of GODEBUG")
	}
	m.Run()
}

// elsewhere returns what another system, which is not bound by the mode, has made.
func elsewhere[T any](create func() (T, error)) (value T) {
	var err error
	fips140.WithoutEnforcement(func() { value, err = create() })
	if err != nil {
		panic(err)
	}
	return value
}

func wantRefused(t *testing.T, err error, name string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), pkicmp.ErrFIPS.Error()) {
		t.Errorf("want %s refused by name, got: %v", name, err)
	}
}
