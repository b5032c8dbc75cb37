package inventory

import (
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

func TestStateAndCase(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(hours int) *metav1.Time { return new(metav1.NewTime(now.Add(time.Duration(hours) * time.Hour))) }
	// The record is of revision 2, valid from two hours ago. status gives its Certificate a revision and a start of validity.
	type scene struct {
		*v1alpha1.IssuedCertificate
		*Evidence
	}
	type edit func(scene)
	status := func(revision, from int) edit {
		return func(s scene) {
			s.Certificate.Status = cmapi.CertificateStatus{Revision: &revision, NotBefore: at(from), NotAfter: at(from + 24)}
		}
	}
	secret := func(state SecretState) edit { return func(s scene) { s.Secret = state } }
	marked := func(reason v1alpha1.UndeliveredReason) edit {
		return func(s scene) { s.Status.Undelivered = &v1alpha1.Undelivered{Reason: reason} }
	}
	gone, recreated := func(s scene) { s.Certificate = nil }, func(s scene) { s.Certificate.UID = "another" }
	moved := func(s scene) { s.Certificate.Spec.SecretName = "another" }

	for name, c := range map[string]struct {
		edits []edit
		state State
		when  v1alpha1.RevocationCase
	}{
		"current":                  {nil, InUse, ""},
		"on its way to the Secret": {[]edit{status(1, -9), secret(SecretHoldsAnother)}, InUse, ""},
		"its revision is written, its validity not": {[]edit{status(2, -9)}, InUse, ""},
		"renewed":                                    {[]edit{status(3, -1)}, Replaced, v1alpha1.CaseReplaced},
		"renewed, and put back":                      {[]edit{status(3, -2)}, InUse, ""},
		"renewed, and seen put back":                 {[]edit{status(3, -1), secret(SecretHoldsIt)}, InUse, ""},
		"renewed within a second":                    {[]edit{status(3, -2), secret(SecretHoldsAnother)}, Replaced, v1alpha1.CaseReplaced},
		"another of its revision took its place":     {[]edit{status(2, -1)}, Replaced, v1alpha1.CaseReplaced},
		"its Secret is deleted":                      {[]edit{secret(SecretMissing)}, InUse, ""},
		"left in the former Secret, for all we know": {[]edit{moved, status(3, -1)}, InUse, ""},
		"the former Secret is gone":                  {[]edit{moved, status(3, -1), secret(SecretMissing)}, Replaced, v1alpha1.CaseReplaced},
		"it went to the new Secret":                  {[]edit{moved, secret(SecretMissing)}, InUse, ""},
		"re-created":                                 {[]edit{recreated, status(0, -2)}, InUse, ""},
		"re-created, and renewed":                    {[]edit{recreated, status(1, -1)}, Replaced, v1alpha1.CaseReplaced},
		"deleted, but in its Secret":                 {[]edit{gone, secret(SecretHoldsIt)}, InUse, ""},
		"deleted, with an unknown Secret":            {[]edit{gone}, Deleted, ""},
		"deleted with its Secret":                    {[]edit{gone, secret(SecretMissing)}, Deleted, v1alpha1.CaseDeleted},
		"deleted with its namespace":                 {[]edit{gone, func(s scene) { s.NamespaceGone = true }}, Deleted, v1alpha1.CaseDeleted},
		"of no Certificate":                          {[]edit{gone, func(s scene) { s.Spec.Certificate, s.NamespaceGone = nil, true }}, InUse, ""},
		"refused":                                    {[]edit{status(1, -9), marked(v1alpha1.UndeliveredRefused)}, Undelivered, v1alpha1.CaseUndelivered},
		"refused, but perhaps the one in use":        {[]edit{status(1, -2), marked(v1alpha1.UndeliveredRefused)}, Undelivered, ""},
		"unverified":                                 {[]edit{gone, marked(v1alpha1.UndeliveredUnverified)}, Undelivered, ""},
		"shared":                                     {[]edit{status(3, -1), func(s scene) { s.Status.Shared = true }}, InUse, ""},
		"from another cluster":                       {[]edit{status(3, -1), func(s scene) { s.ClusterID = "another" }}, Replaced, ""},
		"expired":                                    {[]edit{status(3, -1), func(s scene) { s.Spec.NotAfter = *at(-1) }}, Expired, ""},
		"revoked":                                    {[]edit{func(s scene) { s.Status.Revoked = &v1alpha1.Revoked{} }}, Revoked, ""},
	} {
		s := scene{
			&v1alpha1.IssuedCertificate{Spec: v1alpha1.IssuedCertificateSpec{
				NotBefore: *at(-2), NotAfter: *at(22), RecordedAt: *at(-2), Certificate: &v1alpha1.CertificateRef{Revision: 2},
			}},
			&Evidence{Holder: Holder{Certificate: &cmapi.Certificate{}}, CertificatesServedSince: at(-100).Time},
		}
		for _, edit := range append([]edit{status(2, -2)}, c.edits...) {
			edit(s)
		}
		if state, when := StateOf(s.IssuedCertificate, s.Holder, now), CaseOf(s.IssuedCertificate, *s.Evidence, now); state != c.state || when != c.when {
			t.Errorf("%s: got %s and the case %q, want %s and %q", name, state, when, c.state, c.when)
		}
	}
}
