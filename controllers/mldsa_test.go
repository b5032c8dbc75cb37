package controllers_test

import (
	"crypto/x509"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

var mldsaKeys = map[string]testca.KeyType{"ML-DSA-44": testca.MLDSA44, "ML-DSA-65": testca.MLDSA65, "ML-DSA-87": testca.MLDSA87}

// The chain, the responses and the issuer's credential are ML-DSA, and the workload's key is what cert-manager makes.
func TestMLDSAHierarchyEnrollsAndRenews(t *testing.T) {
	harness.EachInProcess(t, mldsaKeys, func(t *testing.T, ns *harness.Namespace, keyType testca.KeyType) {
		ca := ns.Serve(testca.New(testca.Options{Key: keyType}), testca.HTTP)
		ca.Client = ca.NewClient("Bootstrap Client", keyType)
		certificate := ns.Issuer(ca, harness.Signature, harness.IR).Certificate("web")
		certificate.WaitRevision(1)
		certificate.Renew()
		if got := certificate.WaitRevision(2).Certificate().SignatureAlgorithm.String(); got != keyType.String() {
			t.Errorf("the certificate is signed with %s", got)
		}
		ca.WantMessages("ir certConf kur certConf")
		ca.WantCertificates(testca.Confirmed, testca.Confirmed)
	})
}

func TestMLDSAWorkloadKeys(t *testing.T) {
	type enrollment struct {
		revision int
		edit     harness.SpecEdit
	}
	harness.EachInProcess(t, map[string]enrollment{
		"p10cr": {1, harness.KUR}, "ir": {1, harness.IR}, "kur": {2, harness.KUR},
	}, func(t *testing.T, ns *harness.Namespace, c enrollment) {
		s := stage(ns, c.revision, c.edit)
		if s.key = testca.MLDSA65.Generate(); s.held != nil {
			s.hold(s.ca.NewClient(host, testca.MLDSA44, func(c *x509.Certificate) { c.DNSNames = []string{host} }))
		}
		s.staged.Data[corev1.TLSPrivateKeyKey] = testca.KeyPEM(s.key)
		s.ask(&x509.CertificateRequest{Subject: subject, DNSNames: []string{host}})
		s.request.Spec.Usages = cmapi.DefaultKeyUsages()
		s.wantIssuedBy(s.submit(), t.Name()[len("TestMLDSAWorkloadKeys/"):])
		// RFC 9881 section 5 forbids cert-manager's default of keyEncipherment.
		if usage := s.ca.Ledger.Certificates()[0].KeyUsage; usage != x509.KeyUsageDigitalSignature {
			t.Errorf("the key usage is %b", usage)
		}
	})
}

func TestMLDSAResponseFromAnotherKeyIsNotDelivered(t *testing.T) {
	harness.InProcess(t, func(_ *testing.T, ns *harness.Namespace) {
		ca := ns.Serve(testca.New(testca.Options{Key: testca.MLDSA65}), testca.HTTP)
		ca.Configure(func(b *testca.Behavior) {
			b.After = func(x *testca.Exchange) {
				x.Protect(&pkicmp.Signer{Key: testca.MLDSA65.Generate(), Chain: ca.Intermediate().Chain})
			}
		})
		ns.Issuer(ca, harness.Implicit).Request("web").WaitFailed("its signature does not match")
	})
}
