package lifetime

import (
	"crypto/x509"
	"time"
)

// NotValid says how a certificate is outside its validity, or returns "".
func NotValid(certificate *x509.Certificate, now time.Time) string {
	switch {
	case now.After(certificate.NotAfter):
		return "expired at " + Timestamp(certificate.NotAfter)
	case now.Before(certificate.NotBefore):
		return "is not valid before " + Timestamp(certificate.NotBefore)
	}
	return ""
}
