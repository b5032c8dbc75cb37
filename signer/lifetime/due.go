package lifetime

import (
	"crypto/x509"
	"fmt"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
)

// RenewingOnSchedule reports whether cert-manager is issuing only because the renewal time has come.
func RenewingOnSchedule(certificate *cmapi.Certificate) bool {
	issuing := apiutil.GetCertificateCondition(certificate, cmapi.CertificateConditionIssuing)
	return issuing != nil && issuing.Reason == "Renewing"
}

// RenewalTime is when cert-manager will renew a Certificate's leaf. It is zero if never.
func RenewalTime(certificate *cmapi.Certificate, leaf *x509.Certificate) time.Time {
	spec := certificate.Spec
	// With an error there is still a time if cert-manager would use one.
	renewal, _ := pki.RenewalTime(leaf.NotBefore, leaf.NotAfter, spec.RenewBefore, spec.RenewBeforePercentage, spec.Renewal)
	if renewal == nil {
		return time.Time{}
	}
	return renewal.Time
}

// DueOnArrival says why cert-manager will renew a Certificate's new leaf at once or to no gain,
// or returns "". The Certificate's status must still describe the leaf being replaced.
func DueOnArrival(certificate *cmapi.Certificate, leaf *x509.Certificate, now time.Time) string {
	renewal := RenewalTime(certificate, leaf)
	if renewal.IsZero() {
		return ""
	}
	left := leaf.NotAfter.Sub(now)
	if wait := renewal.Sub(now); wait < left/20 {
		why := fmt.Sprintf("it has %s left and cert-manager renews %s before the end", Format(left), Format(leaf.NotAfter.Sub(renewal)))
		if backdated := now.Sub(leaf.NotBefore); backdated > max(left/20, 5*time.Second) {
			why += fmt.Sprintf(", counting from a notBefore %s ago", Format(backdated))
		}
		return why + "; lower renewBefore or renewBeforePercentage, or have the CA grant more"
	}
	if old := certificate.Status.NotAfter; old != nil && RenewingOnSchedule(certificate) && !leaf.NotAfter.After(old.Time) {
		return fmt.Sprintf("it ends at %s, no later than the one it replaces; renew the issuing CA or check its profile", Timestamp(leaf.NotAfter))
	}
	return ""
}
