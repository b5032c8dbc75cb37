package enterprise

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

func TestAnchorsFromConfigMaps(t *testing.T) {
	kinds := map[string]string{"namespaced": v1alpha1.IssuerKind, "cluster": v1alpha1.ClusterIssuerKind}
	harness.Each(t, &cluster, kinds, func(_ *testing.T, ns *harness.Namespace, kind string) {
		ca := ns.Serve(testca.New(testca.Options{}), testca.HTTPS)
		issuer := ns.NewIssuer(kind, ca)
		bundle := &corev1.ConfigMap{
			ObjectMeta: issuer.Trust.ObjectMeta,
			Data:       map[string]string{"ca.crt": string(testca.New(testca.Options{Name: "Former"}).RootsPEM())},
			BinaryData: map[string][]byte{"tls.der": ca.TLSRoot().Raw},
		}
		spec := issuer.GetSpec()
		spec.CMPTrust = v1alpha1.CMPTrust{CAConfigMapRef: &v1alpha1.ConfigMapKeyRef{Name: bundle.Name}}
		spec.Transport.TLS = &v1alpha1.TLS{CAConfigMapRef: &v1alpha1.ConfigMapKeyRef{Name: bundle.Name, Key: "tls.der"}}
		issuer.Trust, issuer.TLS = nil, nil
		issuer.Create().WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "ConfigMapNotFound", bundle.Name)

		ns.Create(bundle)
		request := issuer.Request("web")
		request.WaitPending("cmpTrust.caConfigMapRef")
		// As trust-manager does when its Bundle gains a root.
		ns.Update(bundle, func() { bundle.Data["ca.crt"] += string(ca.RootsPEM()) })
		request.WaitIssued()
		ca.WantCertificates(testca.Confirmed)
	})
}

func TestPeersVerifyEachOtherDuringARootChange(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	const year = 365 * 24 * time.Hour
	ca := ns.CA()
	successor := ns.Serve(testca.New(testca.Options{Name: "Successor", RootLifetime: year, IntermediateLifetime: year}), testca.HTTP)
	bothRoots := append(ca.RootsPEM(), successor.RootsPEM()...)
	request := func(name string, ca *harness.CA, publish v1alpha1.Publish) *harness.Request {
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, func(spec *v1alpha1.IssuerSpec) { spec.CMPTrust.Publish = publish })
		issuer.Trust.Data["ca.crt"] = bothRoots
		r := issuer.Create().Request(name)
		r.WaitIssued()
		return r
	}
	before, after := request("before", ca, v1alpha1.PublishAllAnchors), request("after", successor, v1alpha1.PublishAllAnchors)
	for peer, verifier := range map[*harness.Request]*harness.Request{before: after, after: before} {
		files{"tls.crt": peer.Status.Certificate, "ca.crt": verifier.Status.CA}.openssl(ns, "verify -trusted ca.crt -untrusted tls.crt tls.crt")
	}
	if got := request("usual", successor, "").Status.CA; !bytes.Equal(got, successor.RootsPEM()) {
		t.Errorf("by default ca.crt is\n%s", got)
	}
}
