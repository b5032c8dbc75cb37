package controllers_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func wantNothingRevoked(ns *harness.Namespace, ca *harness.CA) {
	ns.T.Helper()
	if time.Sleep(3 * time.Hour); len(ca.Ledger.Messages(pkicmp.TypeRR)) > 0 {
		ns.T.Errorf("the CA was asked to revoke: %v", ca.Ledger.Types())
	}
}

func revocationsIn(ns *harness.Namespace) []v1alpha1.CMPRevocation {
	var list v1alpha1.CMPRevocationList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list))
	return list.Items
}

// deployment is a Certificate in use, under a cluster issuer that revokes in every case after an hour.
type deployment struct {
	*harness.Namespace
	ca          *harness.CA
	issuer      *harness.Issuer
	certificate *harness.Certificate
	tls         *harness.TLS
}

func deploy(ns *harness.Namespace, edits ...harness.SpecEdit) *deployment {
	d := &deployment{Namespace: ns, ca: ns.CA(revokesUnderMAC)}
	d.issuer = ns.ClusterIssuer(d.ca, append([]harness.SpecEdit{harness.Revoking("")}, edits...)...)
	d.certificate = d.issuer.Certificate("web")
	d.tls = d.certificate.WaitRevision(1)
	time.Sleep(time.Minute)
	return d
}

func (d *deployment) renew() {
	d.certificate.Renew()
	d.certificate.WaitRevision(2)
}

func (d *deployment) deleteBoth() {
	d.Delete(d.certificate.Certificate)
	d.Delete(d.tls.Secret)
}

func (d *deployment) namespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: d.Name}}
}

func (d *deployment) deleteNamespace() {
	d.deleteBoth()
	d.Delete(d.namespace())
}

// restore creates an object again, under a new UID and without its status.
func (d *deployment) restore(objects ...client.Object) {
	for _, object := range objects {
		if certificate, ok := object.(*cmapi.Certificate); ok {
			certificate.Status = cmapi.CertificateStatus{}
		}
		object.SetResourceVersion("")
		d.Create(object)
	}
}

func TestEachCaseRevokesAfterTheGracePeriod(t *testing.T) {
	type test struct {
		act    func(*deployment)
		when   v1alpha1.RevocationCase
		reason int
	}
	harness.EachInProcess(t, map[string]test{
		"renewed":                            {(*deployment).renew, v1alpha1.CaseReplaced, 4},
		"renewed, with an unreadable Secret": {func(d *deployment) { unbind(d.Namespace); d.renew() }, v1alpha1.CaseReplaced, 4},
		"deleted and enrolled anew":          {func(d *deployment) { d.deleteBoth(); d.restore(d.certificate.Certificate) }, v1alpha1.CaseReplaced, 4},
		"Certificate and Secret deleted":     {(*deployment).deleteBoth, v1alpha1.CaseDeleted, 5},
		"namespace deleted":                  {func(d *deployment) { unbind(d.Namespace); d.deleteNamespace() }, v1alpha1.CaseDeleted, 5},
		"namespace deleted while no controller ran": {func(d *deployment) {
			d.Cluster.Memory.KillController()
			unbind(d.Namespace)
			d.deleteNamespace()
			d.Cluster.Memory.StartController()
		}, v1alpha1.CaseDeleted, 5},
		"Secret deleted a minute after the Certificate": {func(d *deployment) {
			d.Delete(d.certificate.Certificate)
			time.Sleep(time.Minute)
			d.Delete(d.tls.Secret)
		}, v1alpha1.CaseDeleted, 5},
	}, func(t *testing.T, ns *harness.Namespace, c test) {
		d := deploy(ns)
		leaf := d.tls.Certificate()
		c.act(d)
		if time.Sleep(59 * time.Minute); d.ca.IsRevoked(leaf) {
			t.Fatal("it is revoked within the grace period")
		}
		time.Sleep(2 * time.Minute)
		entry, _ := d.ca.Ledger.Certificate(leaf)
		if revoked := ns.Record(leaf).Status.Revoked; !entry.Revoked || entry.RevocationReason != c.reason || revoked == nil || revoked.Case != c.when {
			t.Fatalf("the CA has it revoked: %t, for reason %d; the record says %+v", entry.Revoked, entry.RevocationReason, revoked)
		}
		time.Sleep(time.Hour)
		if sent := len(d.ca.Ledger.Messages(pkicmp.TypeRR)); sent != 2 || len(revocationsIn(ns)) > 0 || ns.Cluster.Memory.Metric("cmp_issuer_revocations_total", string(c.when), "revoked") != 1 {
			t.Errorf("%d requests were sent, and this is left: %+v", sent, revocationsIn(ns))
		}
	})
}

func TestRefusedCertificateIsRevoked(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		ca := ns.CA(revokesUnderMAC, harness.Certifying(func(c *x509.Certificate) { c.DNSNames = []string{"other.example.com"} }))
		issuer := ns.Issuer(ca, harness.Inventory)
		issuer.Request("web").WaitFailed("CertificateRefused")
		wantNothingRevoked(ns, ca)
		issuer.Edit(harness.Revoking("1h", v1alpha1.CaseUndelivered))
		if time.Sleep(time.Minute); !ca.Ledger.Certificates()[0].Revoked {
			t.Error("it is not revoked")
		}
	})
}

func TestNothingIsRevokedInDoubt(t *testing.T) {
	harness.EachInProcess(t, map[string]func(*deployment){
		"nothing happens":                 func(*deployment) {},
		"only the Certificate is deleted": func(d *deployment) { d.Delete(d.certificate.Certificate) },
		"the case is not listed": func(d *deployment) {
			d.issuer.Edit(harness.Revoking("1s", v1alpha1.CaseUndelivered, v1alpha1.CaseDeleted))
			d.renew()
		},
		"cert-manager's CRDs are removed, and owned Secrets go too": func(d *deployment) {
			d.deleteBoth()
			d.Delete(inprocess.CertificateCRD())
		},
		"cert-manager's CRDs are being removed": func(d *deployment) {
			crd := inprocess.CertificateCRD()
			d.Delete(crd)
			crd.SetDeletionTimestamp(new(metav1.Now()))
			d.Create(crd)
			d.certificate = d.issuer.Certificate("later") // It is newer than that CRD.
			d.tls = d.certificate.WaitRevision(1)
			d.deleteBoth()
		},
		"cert-manager's CRDs are removed and installed again": func(d *deployment) {
			d.deleteBoth()
			d.Delete(inprocess.CertificateCRD())
			d.Create(inprocess.CertificateCRD())
		},
		"the namespace is restored within the grace period": func(d *deployment) {
			d.deleteNamespace()
			time.Sleep(59 * time.Minute)
			d.restore(d.namespace(), d.tls.Secret, d.certificate.Certificate)
		},
		"the namespace is restored, and its Secret is unreadable": func(d *deployment) {
			unbind(d.Namespace)
			d.deleteNamespace()
			time.Sleep(59 * time.Minute)
			d.restore(d.namespace(), d.tls.Secret, d.certificate.Certificate)
		},
		"the namespace is restored while the CA is down": func(d *deployment) {
			d.ca.Server.Close()
			d.deleteNamespace()
			time.Sleep(61 * time.Minute)
			if len(revocationsIn(d.Namespace)) != 1 {
				d.T.Error("no revocation waits")
			}
			d.restore(d.namespace(), d.tls.Secret, d.certificate.Certificate)
			d.ca.Reopen()
		},
		"the records are restored on another cluster, without the namespace": func(d *deployment) {
			system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
			d.Delete(system)
			d.restore(system)
			d.deleteNamespace()
		},
		"a copy on another cluster renews": func(d *deployment) {
			system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
			d.Delete(system)
			d.restore(system)
			d.renew()
		},
		"GitOps creates the Certificate again": func(d *deployment) {
			d.issuer.Edit(harness.Revoking("1s"))
			d.Delete(d.certificate.Certificate)
			time.Sleep(time.Hour)
			d.restore(d.certificate.Certificate)
		},
		"GitOps creates it again, and the Secret is unreadable": func(d *deployment) {
			unbind(d.Namespace)
			d.issuer.Edit(harness.Revoking("1s"))
			d.Delete(d.certificate.Certificate)
			time.Sleep(time.Hour)
			d.restore(d.certificate.Certificate)
		},
		"the Secret is unreadable": func(d *deployment) {
			unbind(d.Namespace)
			d.deleteBoth()
		},
		"reading the Secret fails": func(d *deployment) {
			d.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
				if call.Object.GetName() == d.tls.Secret.Name {
					return errors.New("etcd is down")
				}
				return do()
			})
			d.renew()
		},
		"the Certificate moves to another Secret": func(d *deployment) {
			d.certificate.Edit(func(spec *cmapi.CertificateSpec) { spec.SecretName = "other-tls" })
			d.certificate.WaitRevision(2)
		},
		"the Secret is put back after a renewal": func(d *deployment) {
			d.issuer.Edit(harness.Revoking("1h", v1alpha1.CaseReplaced))
			d.renew()
			second := d.Record(d.certificate.TLS().Certificate())
			d.Delete(second) // It would be revoked in place of the first.
			secret := d.Secret("web-tls")
			d.Update(secret, func() { secret.Data = d.tls.Secret.Data })
		},
		"the cache has lost the Certificate and the namespace": func(d *deployment) {
			unbind(d.Namespace)
			d.Cluster.Memory.SpoilCache(func(object client.Object) client.Object {
				if object.GetName() == "web" || object.GetName() == d.Name {
					return nil
				}
				return object
			})
			d.Cluster.Memory.RestartController()
		},
		"the cache shows another revision": func(d *deployment) {
			unbind(d.Namespace)
			d.Cluster.Memory.SpoilCache(func(object client.Object) client.Object {
				if certificate, ok := object.(*cmapi.Certificate); ok {
					certificate.Status.Revision, certificate.Status.NotBefore = new(9), new(metav1.Now())
				}
				return object
			})
			d.Cluster.Memory.RestartController()
		},
		"the case is taken off the list while the CA is down": func(d *deployment) {
			d.renew()
			d.ca.Server.Close()
			time.Sleep(61 * time.Minute)
			d.issuer.Edit(harness.Revoking("1s", v1alpha1.CaseUndelivered))
			d.ca.Reopen()
		},
	}, func(_ *testing.T, ns *harness.Namespace, act func(*deployment)) {
		d := deploy(ns)
		act(d)
		wantNothingRevoked(ns, d.ca)
	})
}

// istio-csr deletes its request as soon as it has read the certificate.
func TestRequestThatIsDeletedOnceServedIsNotAbandoned(t *testing.T) {
	harness.EachInProcess(t, map[string]error{"its write is acknowledged": nil, "the response to its write is lost": errors.New("timeout")},
		func(_ *testing.T, ns *harness.Namespace, result error) {
			ca := ns.CA(revokesUnderMAC)
			issuer := ns.Issuer(ca, harness.Revoking("1ms"))
			ns.Cluster.Memory.Intercept(func(call inprocess.Call, do func() error) error {
				err := do()
				if request, ok := call.Object.(*cmapi.CertificateRequest); ok && err == nil && len(request.Status.Certificate) > 0 {
					return errors.Join(ns.Cluster.Client.Delete(ns.T.Context(), request), result)
				}
				return err
			})
			issuer.Request("web")
			wantNothingRevoked(ns, ca)
			wantMark(ns, ca.Ledger.Certificates()[0].Certificate, "")
		})
}

func TestCertificateThatTheCAReturnsAgainIsNotRevoked(t *testing.T) {
	harness.EachInProcess(t, map[string]bool{"recorded before": true, "from before the inventory": false}, func(_ *testing.T, ns *harness.Namespace, recorded bool) {
		ca := ns.CA(revokesUnderMAC)
		issuer := ns.ClusterIssuer(ca)
		if recorded {
			issuer.Edit(harness.Inventory)
		}
		certificate := issuer.Certificate("web")
		leaf := certificate.WaitRevision(1).Certificate()
		issuer.Edit(harness.Revoking("1s"))
		unbind(ns)
		ca.Configure(harness.After(testca.OnEnrollment(func(x *testca.Exchange) { x.CertResponse().Certificate = leaf.Raw })))
		certificate.Renew()
		certificate.Request(2).WaitFailed("CertificateRefused")
		wantNothingRevoked(ns, ca)
	})
}

func TestLongGracePeriodOutlastsRestarts(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		d := deploy(ns, harness.Revoking("8h"))
		d.renew()
		for hours := 0; hours < 8; hours += 2 {
			if d.ca.IsRevoked(d.tls.Certificate()) {
				t.Fatalf("it is revoked after %d hours", hours)
			}
			time.Sleep(2 * time.Hour)
			ns.Cluster.Memory.RestartController()
		}
		if time.Sleep(time.Minute); !d.ca.IsRevoked(d.tls.Certificate()) {
			t.Error("it is not revoked")
		}
	})
}

func TestAutomaticRevocationIsPacedAndDelaysNobody(t *testing.T) {
	harness.EachInProcess(t, map[string]testca.Hook{
		"slow":    func(*testca.Exchange) { time.Sleep(20 * time.Second) },
		"refused": func(x *testca.Exchange) { x.Fail(pkicmp.NotAuthorized, "no") },
	}, func(t *testing.T, ns *harness.Namespace, hook testca.Hook) {
		const certificates = 100
		ca := ns.CA(revokesUnderMAC)
		issuer := ns.ClusterIssuer(ca, harness.Revoking("1s"), func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.MaxConcurrentRequests = new(int32(3)) })
		var doomed []*harness.Certificate
		for i := range certificates {
			doomed = append(doomed, issuer.Certificate(fmt.Sprint("web-", i)))
		}
		time.Sleep(time.Minute)
		urgent := issuer.Request("urgent").WaitIssued().Certificate()
		var inFlight, peak atomic.Int64
		ca.Configure(harness.Before(testca.On(pkicmp.TypeRR, func(x *testca.Exchange) {
			if x.Request.Body.(*pkicmp.RevocationRequest).Revocations[0].CertID.Serial.Cmp(urgent.SerialNumber) != 0 {
				peak.Store(max(peak.Load(), inFlight.Add(1)))
				defer inFlight.Add(-1)
				hook(x)
			}
		})))
		for _, certificate := range doomed {
			ns.Delete(certificate.Certificate)
			ns.Delete(ns.Secret(certificate.Spec.SecretName))
		}
		time.Sleep(10 * time.Minute)

		began := time.Now()
		issuer.Request("new").WaitIssued()
		ns.Revoke(urgent).WaitRevoked()
		if took, sent := time.Since(began), len(ca.Ledger.Messages(pkicmp.TypeRR)); took > time.Second || peak.Load() > 2 || sent > 70 || sent < 5 {
			t.Errorf("a request and a revocation took %s, beside %d automatic revocations at once and %d in all", took, peak.Load(), sent)
		}
		ca.Configure(harness.Before(nil))
		time.Sleep(time.Hour)
		if left := len(slices.DeleteFunc(ca.Ledger.Certificates(), func(c testca.Certificate) bool { return c.Revoked })); left != 1 {
			t.Errorf("%d certificates are left", left)
		}
	})
}

// cert-manager leaves a deleted Certificate's Secret behind, so most clusters have many.
func TestSecretsThatAreLeftBehindCostFewReads(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		const left, minutes = 2000, 10
		d := deploy(ns)
		unbind(ns)
		record := ns.Records()[0]
		for i := range left {
			name := fmt.Sprint("gone-", i)
			record.Name, record.ResourceVersion, record.Spec.Certificate.Name = name, "", name
			ns.Create(&record)
		}
		time.Sleep(3 * time.Minute)
		ns.Cluster.Memory.TakeCalls()
		time.Sleep(minutes * time.Minute)
		if calls := ns.Cluster.Memory.TakeCalls(); calls["get "+recordKind] > 6*60*minutes || len(writesOf(calls)) > 0 || d.ca.IsRevoked(d.tls.Certificate()) {
			t.Errorf("%d minutes cost %v", minutes, calls)
		}
	})
}

// churn edits and deletes Certificates at random moments of their issuance.
type churn struct {
	*harness.Namespace
	random *rand.Rand
}

func (c *churn) disturb(certificate *harness.Certificate, step int) (exists bool) {
	api, ctx := c.Cluster.Client, c.T.Context()
	secret := &corev1.Secret{ObjectMeta: c.Meta(certificate.Spec.SecretName)}
	switch c.random.IntN(8) {
	case 0:
		c.Delete(certificate.Certificate)
		return false
	case 1:
		c.Delete(certificate.Certificate)
		c.Must(client.IgnoreNotFound(api.Delete(ctx, secret)))
		return false
	case 2:
		c.Must(client.IgnoreNotFound(api.Delete(ctx, secret)))
	case 3:
		c.Delete(certificate.Certificate)
		certificate.ResourceVersion, certificate.Status = "", cmapi.CertificateStatus{}
		c.Create(certificate.Certificate)
	default:
		certificate.Edit(func(spec *cmapi.CertificateSpec) {
			spec.DNSNames = append(spec.DNSNames, fmt.Sprintf("n%d.example.com", step))
		})
	}
	return true
}

// inSecrets returns the serial numbers that the namespace's Secrets hold.
func (c *churn) inSecrets() map[string]bool {
	var secrets corev1.SecretList
	_ = c.Cluster.Client.List(c.T.Context(), &secrets, client.InNamespace(c.Name)) // In memory it cannot fail.
	held := map[string]bool{}
	for _, secret := range secrets.Items {
		if leaf, err := pki.DecodeX509CertificateBytes(secret.Data[corev1.TLSCertKey]); err == nil {
			held[leaf.SerialNumber.String()] = true
		}
	}
	return held
}

func TestLedgerAndInventoryAgreeAfterRandomEdits(t *testing.T) {
	harness.EachInProcess(t, map[string]bool{"readable Secrets": true, "unreadable Secrets": false}, func(t *testing.T, ns *harness.Namespace, readable bool) {
		count := 200
		if testing.Short() || !readable {
			count = 60
		}
		c := &churn{Namespace: ns, random: rand.New(rand.NewPCG(4210, 9810))}
		var mu sync.Mutex
		var inUse []string
		ca := ns.CA(revokesUnderMAC, func(b *testca.Behavior) { b.Latency = 2 * time.Second }, harness.After(testca.On(pkicmp.TypeRR, func(x *testca.Exchange) {
			serial := x.Request.Body.(*pkicmp.RevocationRequest).Revocations[0].CertID.Serial.String()
			if x.Response.Body.(*pkicmp.RevocationResponse).Statuses[0].Status == pkicmp.Accepted && c.inSecrets()[serial] {
				mu.Lock()
				defer mu.Unlock()
				inUse = append(inUse, serial)
			}
		})))
		issuer := ns.ClusterIssuer(ca, harness.Revoking("1ms"))
		if !readable {
			unbind(ns)
		}
		var alive []*harness.Certificate
		for step := range 3 * count {
			if step%3 == 0 {
				alive = append(alive, issuer.Certificate(fmt.Sprint("web-", step)))
			}
			time.Sleep(time.Duration(c.random.IntN(1000)) * time.Millisecond)
			// The newest are the likeliest to be in flight.
			if i := len(alive) - 1 - c.random.IntN(6); i >= 0 && !c.disturb(alive[i], step) {
				alive = slices.Delete(alive, i, i+1)
			}
		}
		time.Sleep(time.Hour)

		ns.WantInventoryOf(nil, ca)
		cases, held := map[v1alpha1.RevocationCase]int{}, c.inSecrets()
		for _, record := range ns.Records() {
			if record.Status.Revoked != nil {
				cases[record.Status.Revoked.Case]++
			}
		}
		stray := slices.DeleteFunc(ca.Ledger.Certificates(), func(issued testca.Certificate) bool { return issued.Revoked || held[issued.SerialNumber.String()] })
		t.Logf("%d certificates: %d in Secrets, %v revoked, %d left in doubt", ca.Ledger.Stats().Certificates, len(held), cases, len(stray))
		if len(inUse) > 0 || readable && (len(stray) > 0 || len(cases) != 3) || cases[v1alpha1.CaseUndelivered] < count/4 {
			t.Errorf("revoked while in use: %v; valid and in no Secret: %d; revoked: %v", inUse, len(stray), cases)
		}
	})
}
