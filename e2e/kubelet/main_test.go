// Package kubelet tests Kubernetes CertificateSigningRequests, in a sandbox whose chart has both
// kubelet signers and whose API server trusts the client signer's CA.
package kubelet

import (
	"crypto/x509"
	"testing"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

const clientIssuer, servingIssuer = "kubelet-client", "kubelet-serving"

var (
	cluster harness.Cluster
	// trustedCA is the API server's client CA.
	trustedCA = testca.New(testca.Options{Name: "Node"})
	bothOn    = sandbox.Values{"kubelet": sandbox.Values{"clientIssuer": clientIssuer, "servingIssuer": servingIssuer}}
)

func TestMain(m *testing.M) {
	harness.Main(m, &cluster, sandbox.Options{Values: bothOn, ClientCAs: trustedCA.RootsPEM()})
}

// signers are the two issuers that the chart names. A test that has them cannot be parallel.
type signers struct {
	client, serving     *harness.Issuer
	clientCA, servingCA *harness.CA
}

func newSigners(ns *harness.Namespace, clientCA *testca.CA, edits ...harness.SpecEdit) signers {
	ns.T.Helper()
	create := func(name string, ca *harness.CA, usage x509.ExtKeyUsage) *harness.Issuer {
		ca.Configure(func(b *testca.Behavior) { b.DefaultExtKeyUsage = []x509.ExtKeyUsage{usage} })
		issuer := ns.NewIssuer(v1alpha1.ClusterIssuerKind, ca, edits...)
		issuer.SetName(name)
		return issuer.Create().WaitReady()
	}
	s := signers{clientCA: ns.Serve(clientCA, testca.HTTP), servingCA: ns.CA()}
	s.client = create(clientIssuer, s.clientCA, x509.ExtKeyUsageClientAuth)
	s.serving = create(servingIssuer, s.servingCA, x509.ExtKeyUsageServerAuth)
	return s
}

func freshCA() *testca.CA { return testca.New(testca.Options{}) }

func raVerified(spec *v1alpha1.IssuerSpec) {
	harness.IR(spec)
	spec.Protocol.ProofOfPossession, spec.Protocol.RequestedValidity = v1alpha1.ProofRAVerified, v1alpha1.ValidityDuration
}
