package main

import (
	"strings"
	"time"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// costOfTrouble puts one backlog behind each fault in turn. A minute is counted once each request has its status.
func costOfTrouble(l *lab) {
	out := newTable("behind\trequests\tmessages to the CA\tAPI calls\tof a core")
	for _, n := range []int{*requests / 10, 10 * *requests} {
		ca := l.serveCA(testca.ECDSA, testca.HTTP)
		tenant := l.tenants(1, ca)
		l.queueRequests(n, tenant, testca.ECDSA)
		setKey := func(name, key string, value []byte) {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: tenant[0], Name: name}}
			must(l.Client.Get(l.ctx, client.ObjectKeyFromObject(secret), secret))
			secret.Data[key] = value
			must(l.Client.Update(l.ctx, secret))
		}
		for _, fault := range []struct {
			name, shown string
			cause       func()
		}{
			{"a dead CA", "Unreachable", ca.server.Close},
			{"a wrong password", "badMessageCheck", func() {
				setKey("credentials", "secret", []byte("another password"))
				l.reopen(ca)
			}},
			{"an untrusted root", "UntrustedCertificate", func() {
				setKey("credentials", "secret", []byte(testca.Password))
				setKey("trust", "ca.crt", testca.New(testca.Options{Name: "Stranger"}).RootsPEM())
			}},
			{"a CA that says waiting", "WaitingForCA", func() {
				ca.Configure(func(b *testca.Behavior) { b.DelayEnrollment = testca.Forever })
				setKey("trust", "ca.crt", ca.RootsPEM())
			}},
		} {
			fault.cause()
			reported := l.awaitShown(n, fault.shown)
			must(l.Controller.Start(l.ctx))
			reported()
			time.Sleep(2 * time.Second) // For the last Events.
			messages, calls, spent := ca.Ledger.Stats().Messages, l.countCalls(), cpuOf(l.Controller.PID())
			time.Sleep(time.Minute)
			spent = cpuOf(l.Controller.PID()) - spent
			out.row("%s\t%d\t%d\t%.0f\t%.1f%%", fault.name, n, ca.Ledger.Stats().Messages-messages, l.countCalls()-calls, 100*spent/60_000)
			l.Controller.Kill()
		}
		l.clear(tenant)
		must(l.Client.DeleteAllOf(l.ctx, &v1alpha1.CMPIssuer{}, client.InNamespace(tenant[0])))
	}
	out.print()
}

// awaitShown waits until n requests have the text in their condition, or a certificate.
func (l *lab) awaitShown(n int, text string) func() time.Time {
	return awaitObjects(l, &cmapi.CertificateRequestList{}, n, func(request *cmapi.CertificateRequest) bool {
		ready := apiutil.GetCertificateRequestCondition(request, cmapi.CertificateRequestConditionReady)
		return len(request.Status.Certificate) > 0 || ready != nil && strings.Contains(ready.Message, text)
	})
}

func (l *lab) reopen(ca *authority) {
	server, err := ca.Serve(ca.server.Addr, ca.server.Transport)
	must(err)
	ca.server, l.servers = server, append(l.servers, server)
}
