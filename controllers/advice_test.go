package controllers_test

import (
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func setProtocol(edit func(*v1alpha1.Protocol)) harness.SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) { edit(&spec.Protocol) }
}

func setAlgorithm(edit func(*v1alpha1.PasswordBasedMacAlgorithm)) harness.SpecEdit {
	return func(spec *v1alpha1.IssuerSpec) { edit(&spec.Protection.PasswordBasedMac.Algorithm) }
}

var (
	withProfile = setProtocol(func(p *v1alpha1.Protocol) { p.CertProfile = "tls" })
	withSHA1    = setAlgorithm(func(a *v1alpha1.PasswordBasedMacAlgorithm) { a.OWF, a.MAC = v1alpha1.SHA1, v1alpha1.HMACSHA1 })
	byCR        = setProtocol(func(p *v1alpha1.Protocol) {
		p.InitialEnrollment, p.Renewal = v1alpha1.OperationCR, v1alpha1.OperationCR
	})
)

func TestAdvisedStepWorks(t *testing.T) {
	type step = func(*harness.Namespace, *harness.CA, *harness.Issuer, *harness.Certificate, *harness.Request)
	edit := func(edit harness.SpecEdit) step {
		return func(_ *harness.Namespace, _ *harness.CA, issuer *harness.Issuer, _ *harness.Certificate, _ *harness.Request) {
			issuer.Edit(edit)
		}
	}
	editAndDeleteRequest := func(edit harness.SpecEdit) step {
		return func(ns *harness.Namespace, _ *harness.CA, issuer *harness.Issuer, _ *harness.Certificate, request *harness.Request) {
			issuer.Edit(edit)
			ns.Delete(request.CertificateRequest)
		}
	}
	type mistake struct {
		preset testca.Preset
		issuer []harness.SpecEdit
		// renewal is true if the first certificate is issued, and fails true if the request then fails.
		renewal, fails bool
		// aboutPassword is true if the evidence allows for a wrong password.
		aboutPassword bool
		advice        string
		follow        step
	}
	harness.EachInProcess(t, map[string]mistake{
		"a spent one-time password": {
			preset: testca.EJBCAClientMode, renewal: true, advice: "set protocol.renewal: KUR and delete this request",
			follow: func(ns *harness.Namespace, ca *harness.CA, issuer *harness.Issuer, _ *harness.Certificate, request *harness.Request) {
				issuer.Edit(func(spec *v1alpha1.IssuerSpec) {
					spec.Protocol.Renewal, spec.Endpoint.RenewalURL = v1alpha1.OperationKUR, ca.Server.RenewalURL()
				})
				ns.Delete(request.CertificateRequest)
			},
		},
		"a KUR at the alias for enrollments": {
			preset: testca.EJBCARAMode, issuer: []harness.SpecEdit{harness.KUR}, renewal: true, advice: "set endpoint.renewalUrl",
			follow: func(_ *harness.Namespace, ca *harness.CA, issuer *harness.Issuer, _ *harness.Certificate, _ *harness.Request) {
				issuer.Edit(func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = ca.Server.RenewalURL() })
			},
		},
		"a KUR at a CA that takes none": {
			preset: testca.XiPKI, issuer: []harness.SpecEdit{harness.KUR, withProfile}, renewal: true,
			advice: "set protocol.renewal to P10CR, IR or CR and delete this request",
			follow: editAndDeleteRequest(setProtocol(func(p *v1alpha1.Protocol) { p.Renewal = v1alpha1.OperationP10CR })),
		},
		"a P10CR at a CA that takes none": {
			preset: testca.Trustpoint, issuer: []harness.SpecEdit{withSHA1, acceptModifications},
			advice: "set protocol.initialEnrollment and protocol.renewal to IR or CR and delete this request", follow: editAndDeleteRequest(byCR),
		},
		"the CA's name where the gateway's is wanted": {
			preset: testca.XiPKI, advice: "check protocol.recipient; the issuer lists the responder",
			issuer: []harness.SpecEdit{withProfile, setProtocol(func(p *v1alpha1.Protocol) { p.Recipient = "CN=The CA" })},
			follow: func(_ *harness.Namespace, ca *harness.CA, issuer *harness.Issuer, _ *harness.Certificate, _ *harness.Request) {
				issuer.Edit(setProtocol(func(p *v1alpha1.Protocol) { p.Recipient = ca.Recipient() }))
			},
		},
		"too many iterations": {
			preset: testca.EJBCARAMode, advice: "set algorithm.iterationCount",
			issuer: []harness.SpecEdit{setAlgorithm(func(a *v1alpha1.PasswordBasedMacAlgorithm) { a.IterationCount = new(int32(20_000)) })},
			follow: edit(setAlgorithm(func(a *v1alpha1.PasswordBasedMacAlgorithm) { a.IterationCount = nil })),
		},
		"a suite that the CA lacks": {
			preset: testca.Trustpoint, issuer: []harness.SpecEdit{byCR, acceptModifications}, aboutPassword: true,
			advice: "the suite sent, PasswordBasedMac with SHA-256", follow: edit(withSHA1),
		},
		"no profile": {
			preset: testca.XiPKI, fails: true, advice: "protocol.certProfile",
			follow: func(_ *harness.Namespace, _ *harness.CA, issuer *harness.Issuer, certificate *harness.Certificate, _ *harness.Request) {
				issuer.Edit(withProfile)
				certificate.Renew()
			},
		},
	}, func(t *testing.T, ns *harness.Namespace, c mistake) {
		ca := ns.CA()
		ca.Imitate(c.preset)
		issuer := ns.Issuer(ca, c.issuer...)
		certificate, revision, condition := issuer.Certificate("web"), 1, cmapi.CertificateRequestReasonPending
		if c.renewal {
			certificate.WaitRevision(1)
			certificate.Renew()
			revision++
		}
		if c.fails {
			condition = cmapi.CertificateRequestReasonFailed
		}
		request := certificate.Request(revision)
		if message := request.Wait(condition, c.advice); !c.aboutPassword && strings.Contains(message, "check the reference and the password") {
			t.Errorf("the password was right, but the message is: %s", message)
		}
		c.follow(ns, ca, issuer, certificate, request)
		certificate.WaitRevision(revision)
	})
}

func TestRenewalByAnotherEnrollment(t *testing.T) {
	harness.EachInProcess(t, map[string]v1alpha1.Operation{"ir": v1alpha1.OperationIR, "cr": v1alpha1.OperationCR},
		func(t *testing.T, ns *harness.Namespace, operation v1alpha1.Operation) {
			ca := ns.CA()
			harness.IssueAndRenew(ns.Issuer(ca, setProtocol(func(p *v1alpha1.Protocol) { p.Renewal = operation })))
			ca.WantMessages("p10cr certConf " + strings.ToLower(string(operation)) + " certConf")
			renewal := ca.Ledger.Enrollments()[1]
			if request := harness.CRMFOf(renewal); renewal.Request.ProtectionKind() != pkicmp.MACProtected || request.RAVerified || request.OldCert != nil {
				t.Error("the renewal is not under the issuer's credentials, with a signed proof and no old certificate")
			}
		})
}
