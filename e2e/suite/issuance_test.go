package suite

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// issuance is how one certificate should have come about.
type issuance struct {
	request pkicmp.BodyType
	path    string
	// signer is nil for a MAC.
	signer *x509.Certificate
}

// check holds a Secret against the CA's ledger and against the CMPTransaction.
func (want issuance) check(t *testing.T, ca *harness.CA, request *harness.Request, tls *harness.TLS) {
	t.Helper()
	entry, ok := ca.Ledger.Certificate(tls.Certificate())
	if !ok || entry.State != testca.Confirmed {
		t.Fatalf("%s: the Secret's certificate is known to the CA: %t, as %s", request.Name, ok, entry.State)
	}
	if len(tls.Chain) != 2 || !tls.Chain[1].Equal(ca.Intermediate().Certificate()) || !tls.Root.Equal(ca.Root()) {
		t.Errorf("%s: tls.crt is not the leaf and the intermediate, or ca.crt is not the root", request.Name)
	}
	messages := ca.Ledger.Transaction(entry.TransactionID)
	if len(messages) != 2 || messages[0].Type != want.request || messages[1].Type != pkicmp.TypeCertConf {
		t.Fatalf("%s: want one %s and one certConf, got %+v", request.Name, want.request, messages)
	}
	for _, m := range messages {
		if !m.Authenticated || m.Path != want.path || !m.Signer.Equal(want.signer) {
			t.Errorf("%s: the %s went to %s, want %s; has the right protection: %t", request.Name, m.Type, m.Path, want.path, m.Signer.Equal(want.signer))
		}
	}
	tx := request.Transaction()
	if tx == nil || !strings.EqualFold(string(tx.Spec.Operation), want.request.String()) || tx.Status.TransactionID != entry.TransactionID {
		t.Errorf("%s: the CMPTransaction is %+v, want %s with ID %s", request.Name, tx, want.request, entry.TransactionID)
	}
}

func TestIssuesAndRenewsByKUR(t *testing.T) {
	t.Parallel()
	keys := map[cmapi.PrivateKeyAlgorithm]testca.KeyType{
		cmapi.RSAKeyAlgorithm: testca.RSA, cmapi.ECDSAKeyAlgorithm: testca.ECDSA, cmapi.Ed25519KeyAlgorithm: testca.Ed25519,
	}
	for _, initial := range []pkicmp.BodyType{pkicmp.TypeP10CR, pkicmp.TypeIR} {
		for _, protection := range []string{"MAC", "signature"} {
			for algorithm, keyType := range keys {
				t.Run(fmt.Sprint(initial, "/", protection, "/", algorithm), func(t *testing.T) {
					t.Parallel()
					ns := cluster.Namespace(t)
					// The CA, the issuer's own certificate and the workload all have this kind of key.
					ca := ns.Serve(testca.New(testca.Options{Key: keyType}), testca.HTTP)
					ca.Client = ca.NewClient("Bootstrap Client", keyType)
					first := issuance{request: initial, path: ca.Behavior().Path}
					edits := []harness.SpecEdit{harness.KUR}
					if initial == pkicmp.TypeIR {
						edits = []harness.SpecEdit{harness.IR}
					}
					if protection == "signature" {
						edits, first.signer = append(edits, harness.Signature), ca.Client.Certificate()
					}
					issueAndRenewTwice(t, ns, ca, first, algorithm, edits)
				})
			}
		}
	}
}

// issueAndRenewTwice does so with each rotation policy, on one URL and on two.
func issueAndRenewTwice(t *testing.T, ns *harness.Namespace, ca *harness.CA, first issuance, algorithm cmapi.PrivateKeyAlgorithm, edits []harness.SpecEdit) {
	t.Helper()
	type workload struct {
		*harness.Certificate
		renewalPath string
		current     *harness.TLS
	}
	secondURL := func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.RenewalURL = ca.Server.RenewalURL() }
	var workloads []*workload
	for path, issuer := range map[string]*harness.Issuer{
		ca.Behavior().Path:        ns.Issuer(ca, edits...),
		ca.Behavior().RenewalPath: ns.Issuer(ca, append(edits, secondURL)...),
	} {
		for _, policy := range []cmapi.PrivateKeyRotationPolicy{cmapi.RotationPolicyAlways, cmapi.RotationPolicyNever} {
			name := issuer.GetName() + "-" + strings.ToLower(string(policy))
			workloads = append(workloads, &workload{Certificate: issuer.Certificate(name, harness.Key(algorithm), harness.Rotation(policy)), renewalPath: path})
		}
	}
	for _, w := range workloads {
		w.current = w.WaitRevision(1)
		first.check(t, ca, w.Request(1), w.current)
		if got := w.current.Certificate().PublicKeyAlgorithm.String(); got != string(algorithm) {
			t.Errorf("%s has a key of type %s", w.Name, got)
		}
	}

	for revision := 2; revision <= 3; revision++ {
		for _, w := range workloads {
			w.Renew()
		}
		for _, w := range workloads {
			old := w.current.Certificate()
			w.current = w.WaitRevision(revision)
			issuance{request: pkicmp.TypeKUR, path: w.renewalPath, signer: old}.check(t, ca, w.Request(revision), w.current)
			sameKey := bytes.Equal(old.RawSubjectPublicKeyInfo, w.current.Certificate().RawSubjectPublicKeyInfo)
			if sameKey != (w.Spec.PrivateKey.RotationPolicy == cmapi.RotationPolicyNever) {
				t.Errorf("%s kept its key at revision %d: %t", w.Name, revision, sameKey)
			}
		}
	}
	if stats := ca.Ledger.Stats(); stats.Certificates != 3*len(workloads) || stats.Messages != 2*stats.Certificates {
		t.Errorf("the CA issued %d certificates in %d messages for %d Certificates", stats.Certificates, stats.Messages, len(workloads))
	}
}

func TestBothIssuerKinds(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{v1alpha1.IssuerKind, v1alpha1.ClusterIssuerKind} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			ca := ns.CA()
			path := ca.Behavior().Path
			plain := ns.NewIssuer(kind, ca).Create().WaitReady()
			byP10CR := plain.Certificate("p10cr")
			byKUR := ns.NewIssuer(kind, ca, harness.IR).Create().WaitReady().Certificate("kur")

			bare := plain.Request("bare")
			issuance{request: pkicmp.TypeP10CR, path: path}.check(t, ca, bare, &harness.TLS{Identity: *bare.WaitIssued()})
			byP10CR.WaitRevision(1)
			first := byKUR.WaitRevision(1)
			issuance{request: pkicmp.TypeIR, path: path}.check(t, ca, byKUR.Request(1), first)

			byP10CR.Renew()
			byKUR.Renew()
			issuance{request: pkicmp.TypeP10CR, path: path}.check(t, ca, byP10CR.Request(2), byP10CR.WaitRevision(2))
			issuance{request: pkicmp.TypeKUR, path: path, signer: first.Certificate()}.check(t, ca, byKUR.Request(2), byKUR.WaitRevision(2))
		})
	}
}
