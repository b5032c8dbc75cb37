package main

import (
	"errors"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

// lifecycle is a batch of Certificates that are issued and then renewed.
type lifecycle struct{ first, renewal result }

// againstCAIssuer times whole Certificates beside cert-manager's CA issuer, which signs in cert-manager's own process.
func againstCAIssuer(l *lab) {
	ca, n := l.serveCA(testca.ECDSA, testca.HTTP), *requests/4
	ca.Configure(func(b *testca.Behavior) { b.Latency = 50 * time.Millisecond })
	namespace := l.tenants(1, ca, harness.KUR)[0]
	named := metav1.ObjectMeta{Namespace: namespace, Name: "built-in"}
	must(errors.Join(
		l.Client.Create(l.ctx, &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{
			corev1.TLSCertKey: ca.Intermediate().ChainPEM(), corev1.TLSPrivateKeyKey: ca.Intermediate().KeyPEM(), cmmeta.TLSCAKey: ca.RootsPEM(),
		}}),
		l.Client.Create(l.ctx, &cmapi.Issuer{ObjectMeta: named, Spec: cmapi.IssuerSpec{IssuerConfig: cmapi.IssuerConfig{CA: &cmapi.CAIssuer{SecretName: named.Name}}}}),
		l.CertManager.StartControllers(l.ctx), l.Controller.Start(l.ctx)))

	timed := func(trigger func()) result {
		stored, began, before := l.awaitNextRevision(n, namespace), time.Now(), cpuSoFar()
		trigger()
		r := result{rate: float64(n) / stored().Sub(began).Seconds(), cpu: cpuSoFar().each(before, n)}
		l.settle()
		return r
	}
	through := func(issuer cmmeta.IssuerReference) func() lifecycle {
		return func() lifecycle {
			defer l.clearCertificates(namespace)
			first := timed(func() { l.createCertificates(n, namespace, issuer) })
			time.Sleep(2 * time.Second) // A KUR would wait this long after the last certificate.
			return lifecycle{first, timed(func() { l.renewCertificates(namespace) })}
		}
	}
	through(issuerRef)() // To warm up.
	ours, theirs := alternate(through(issuerRef), through(cmmeta.IssuerReference{Name: named.Name}))

	out := newTable("whole Certificates\tproduct\tCA issuer\tof the CA issuer\tCPU in all, product\tCPU in all, CA issuer")
	row := func(name string, part func(lifecycle) result) {
		var subjects, baselines []result
		for i := range ours {
			subjects, baselines = append(subjects, part(ours[i])), append(baselines, part(theirs[i]))
		}
		pairs := pairUp(subjects, baselines)
		product, peer := pairs.median().subject, pairs.median().baseline
		out.row("%s\t%.1f/s\t%.1f/s\t%s\t%.1f ms\t%.1f ms", name, product.rate, peer.rate, pairs, product.cpu.total(), peer.cpu.total())
	}
	row("first issuance, by P10CR", func(c lifecycle) result { return c.first })
	row("renewal, by KUR", func(c lifecycle) result { return c.renewal })
	out.print()
}

func (l *lab) clearCertificates(namespace string) {
	must(l.Client.DeleteAllOf(l.ctx, &cmapi.Certificate{}, client.InNamespace(namespace)))
	must(l.Client.DeleteAllOf(l.ctx, &corev1.Secret{}, client.InNamespace(namespace), client.HasLabels{cmapi.PartOfCertManagerControllerLabelKey}))
	l.clear([]string{namespace})
	l.settle()
}
