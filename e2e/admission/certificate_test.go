package admission

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/webhooks"
)

func TestCertificateWarnings(t *testing.T) {
	t.Parallel()
	namespace, unlisted := newNamespace(t), newNamespace(t)
	p10cr := issuer{name: newName()}
	ir := issuer{name: newName(), protocol: "initialEnrollment: IR"}.listing(namespace)
	kur := issuer{name: newName(), protocol: "renewal: KUR"}.listing(namespace)
	timed := issuer{name: newName(), protocol: "initialEnrollment: IR, requestedValidity: Duration"}.listing(namespace)
	cr := issuer{name: newName(), protocol: "renewal: CR"}.listing(namespace)
	apply(t, fmt.Sprint(cr, "---", p10cr, "---", ir, "---", kur, "---", timed)).admitted()

	for name, tc := range map[string]struct {
		certificate
		warning string
	}{
		"no such issuer":               {certificate{namespace: namespace, issuerRef: issuer{namespace: namespace}.ref()}, `CMPIssuer "ca" does not exist in namespace`},
		"namespace in the name":        {certificate{namespace: namespace, issuerRef: "group: cmp-issuer.io, kind: CMPIssuer, name: other/ca"}, `CMPIssuer "other/ca" does not exist`},
		"no kind":                      {certificate{namespace: namespace, issuerRef: "group: cmp-issuer.io, name: ca"}, "spec.issuerRef.kind: "},
		"another issuer":               {certificate{namespace: namespace, issuerRef: "name: ca", spec: "duration: 24h"}, ""},
		"P10CR needs no key":           {certificate{namespace: unlisted, issuerRef: p10cr.ref()}, ""},
		"IR without access":            {certificate{namespace: unlisted, issuerRef: ir.ref()}, "IR needs this Certificate's private key"},
		"KUR without access":           {certificate{namespace: unlisted, issuerRef: kur.ref()}, "add it to spec.credentialNamespaces of CMPClusterIssuer " + kur.name},
		"renewal by CR without access": {certificate{namespace: unlisted, issuerRef: cr.ref()}, "CR needs this Certificate's private key"},
		"duration with P10CR":          {certificate{namespace: namespace, issuerRef: p10cr.ref(), spec: "duration: 24h"}, "spec.duration: P10CR cannot carry it"},
		"duration omitted":             {certificate{namespace: namespace, issuerRef: ir.ref(), spec: "duration: 24h"}, "requestedValidity to Duration"},
		"duration sent":                {certificate{namespace: namespace, issuerRef: timed.ref(), spec: "duration: 24h"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if reply := apply(t, tc.String(), "--dry-run=server").admitted(tc.warning); tc.warning == "" {
				reply.without("Warning")
			}
		})
	}
}

func TestWarningOfAnEditThatKURRefuses(t *testing.T) {
	t.Parallel()
	own, secrets := issuer{namespace: newNamespace(t), protocol: "renewal: KUR"}.withCA(t)
	web := certificate{namespace: own.namespace, issuerRef: own.ref()}
	apply(t, secrets+own.String()+"---"+web.String()).admitted()
	web.awaitIssued(t)

	renamed, moved, harmless := web, web, web
	renamed.dnsName, moved.spec, harmless.spec = "api.example.com", "subject: {organizations: [Other]}", "renewBefore: 1h"
	apply(t, renamed.String(), "--dry-run=server").admitted("the SANs would gain", "renewalFallback")
	apply(t, moved.String(), "--dry-run=server").admitted("the subject would change")
	apply(t, harmless.String(), "--dry-run=server").admitted().without("Warning")

	own.protocol += ", renewalFallback: InitialEnrollment"
	apply(t, own.String()).admitted()
	eventually(t, func() error {
		return apply(t, renamed.String(), "--dry-run=server", "--warnings-as-errors").check(true)
	})
}

// wantPercentage checks a Certificate's renewBeforePercentage, 0 for none, and whether it bears our mark.
func wantPercentage(t *testing.T, c *cmapi.Certificate, want int32, ours bool) {
	t.Helper()
	mark, marked := c.Annotations[webhooks.WindowAnnotation]
	if got := ptr.Deref(c.Spec.RenewBeforePercentage, 0); got != want || marked != ours || marked && mark != fmt.Sprint(want) {
		t.Fatalf("renewBeforePercentage is %d with the mark %q, want %d, marked: %t", got, mark, want, ours)
	}
}

func TestWindowIsGivenAndTakenBack(t *testing.T) {
	t.Parallel()
	bothApplies(t, func(t *testing.T, mode string) {
		namespace := newNamespace(t)
		at80 := issuer{namespace: namespace, name: "at80", spec: "rotation: {window: {from: 80, to: 80}}"}
		at1 := issuer{namespace: namespace, name: "at1", spec: "rotation: {window: {from: 1, to: 1}}"}
		none := issuer{namespace: namespace, name: "none"}
		apply(t, fmt.Sprint(at80, "---", at1, "---", none)).admitted()

		for _, step := range []struct {
			issuerRef, spec string
			want            int32
			ours            bool
		}{
			{at80.ref(), "duration: 2160h", 20, true},
			{at80.ref(), "renewBefore: 240h", 0, false},
			{at80.ref(), "", 20, true},
			{at80.ref(), "renewBeforePercentage: 50", 50, false},
			{at1.ref(), "", 99, true},
			{at1.ref(), "duration: 1h", 91, true}, // the most that cert-manager admits
			{none.ref(), "", 0, false},
			{at80.ref(), "", 20, true},
			{"name: not-ours", "", 0, false},
		} {
			web := certificate{namespace: namespace, issuerRef: step.issuerRef, spec: step.spec}
			apply(t, web.String(), mode).admitted()
			stored := web.stored(t)
			wantPercentage(t, stored, step.want, step.ours)
			apply(t, web.String(), mode).admitted()
			if web.stored(t).Generation != stored.Generation {
				t.Fatalf("applying %+v again changed the spec", step)
			}
		}
	})
}

func TestWindowOutlastsItsIssuerAndFollowsAnEdit(t *testing.T) {
	t.Parallel()
	own := issuer{namespace: newNamespace(t), spec: "rotation: {window: {from: 80, to: 80}}"}
	web := certificate{namespace: own.namespace, issuerRef: own.ref()}
	apply(t, own.String()+"---"+web.String()).admitted()
	touch := func() reply {
		return kubectl(t, "label", "certificate", "web", newName()+"=yes", "--namespace", own.namespace)
	}

	must(t, admin.Delete(t.Context(), own.stored(t)))
	eventually(t, func() error { return touch().check(true, "does not exist") })
	wantPercentage(t, web.stored(t), 20, true)

	own.spec = "rotation: {window: {from: 60, to: 60}}"
	apply(t, own.String()).admitted()
	touch().admitted()
	wantPercentage(t, web.stored(t), 40, true)
}

// A manifest exported to Git carries our value and our mark, and its applier must win.
func TestWindowYieldsToAnExportedManifest(t *testing.T) {
	t.Parallel()
	bothApplies(t, func(t *testing.T, mode string) {
		own := issuer{namespace: newNamespace(t), spec: "rotation: {window: {}}"}
		web := certificate{namespace: own.namespace, issuerRef: own.ref(), spec: "renewBeforePercentage: 45"}
		exported := strings.Replace(web.String(), "metadata: {", "metadata: {annotations: {"+webhooks.WindowAnnotation+": '45'}, ", 1)
		for range 2 {
			apply(t, own.String()+"---"+exported, mode).admitted()
			wantPercentage(t, web.stored(t), 45, true)
		}
	})
}

func TestWindowAndIngressShimAgree(t *testing.T) {
	t.Parallel()
	own := issuer{namespace: newNamespace(t), spec: "rotation: {window: {from: 80, to: 80}}"}
	web := certificate{namespace: own.namespace}
	apply(t, own.String()+`---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: `+own.namespace+`
  annotations: {cert-manager.io/issuer: ca, cert-manager.io/issuer-kind: CMPIssuer, cert-manager.io/issuer-group: cmp-issuer.io}
spec:
  defaultBackend: {service: {name: web, port: {number: 80}}}
  tls: [{hosts: [web.example.com], secretName: web}]
`).admitted()
	eventually(t, func() error { return admin.Get(t.Context(), web.key(), &cmapi.Certificate{}) })
	wantPercentage(t, web.stored(t), 20, true)

	// Each annotation has the shim replace the whole spec, once.
	annotate := func(annotation string, generation int64) *cmapi.Certificate {
		kubectl(t, "annotate", "ingress", "web", annotation, "--namespace", own.namespace).admitted()
		eventually(t, func() error {
			if got := web.stored(t).Generation; got != generation {
				return fmt.Errorf("the Certificate's generation is %d, want %d", got, generation)
			}
			return nil
		})
		return web.stored(t)
	}
	wantPercentage(t, annotate("cert-manager.io/duration=720h", 2), 20, true)
	wantPercentage(t, annotate("cert-manager.io/renew-before=100h", 3), 0, false)
}

func TestThousandCertificatesSpreadOverTheWindow(t *testing.T) {
	const count = 1000
	own := issuer{namespace: createNamespace(t, "fleet"), spec: "rotation: {window: {}}"}
	apply(t, own.String()).admitted()
	// Admission is under test; a thousand keys and requests would only slow the tests that follow.
	box.CertManager.StopControllers()
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		must(t, admin.DeleteAllOf(ctx, &cmapi.Certificate{}, client.InNamespace(own.namespace)))
		must(t, box.CertManager.StartControllers(ctx))
	})

	var creations errgroup.Group
	creations.SetLimit(8)
	for i := range count {
		var c cmapi.Certificate
		must(t, yaml.Unmarshal([]byte(certificate{namespace: own.namespace, name: fmt.Sprint("web-", i), issuerRef: own.ref()}.String()), &c))
		creations.Go(func() error { return admin.Create(t.Context(), &c) })
	}
	must(t, creations.Wait())

	var created cmapi.CertificateList
	must(t, admin.List(t.Context(), &created, client.InNamespace(own.namespace)))
	issued := time.Now().Truncate(time.Second)
	byPercent, inWindow := map[int]int{}, 0
	for _, c := range created.Items {
		renewal, err := pki.RenewalTime(issued, issued.Add(100*time.Hour), c.Spec.RenewBefore, c.Spec.RenewBeforePercentage, c.Spec.Renewal)
		must(t, err)
		byPercent[int(renewal.Sub(issued)/time.Hour)]++
	}
	for percent := 70; percent <= 90; percent++ {
		inWindow += byPercent[percent]
		if n := byPercent[percent]; n == 0 || n > count*8/100 {
			t.Errorf("%d Certificates renew at %d%%", n, percent)
		}
	}
	if t.Log(byPercent); inWindow != count {
		t.Errorf("%d of %d Certificates renew inside the window", inWindow, count)
	}
}
