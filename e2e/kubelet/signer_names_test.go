package kubelet

import (
	"slices"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

func TestSignerNames(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{v1alpha1.IssuerKind, v1alpha1.ClusterIssuerKind} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			ca := ns.CA()
			issuer := ns.NewIssuer(kind, ca)
			issuer.SetName("a.dotted.name")
			request := workloadDraft(issuer.Create().WaitReady()).approved(ns)

			chain := request.waitIssued()
			if len(chain) != 2 || !chain[1].Equal(ca.Intermediate().Certificate()) {
				t.Errorf("got %d certificates, want the leaf and its intermediate", len(chain))
			}
			ca.WantMessages("p10cr certConf")
			transaction := &v1alpha1.CMPTransaction{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: string(request.UID)}}
			if ns.Get(transaction); !metav1.IsControlledBy(transaction, request) {
				t.Errorf("the transaction's owners are %v, want the request", transaction.OwnerReferences)
			}
		})
	}
}

func TestSignerNameWithoutNamespace(t *testing.T) {
	t.Parallel()
	d := servingDraft("web")
	d.SignerName = "cmpissuers.cmp-issuer.io/only-a-name"
	d.approved(cluster.Namespace(t)).waitFailed(problem.InvalidRequest, "<namespace>.<name>")
}

// bindGroup gives a group one of Kubernetes' own ClusterRoles.
func bindGroup(ns *harness.Namespace, group, role string) {
	ns.T.Helper()
	ns.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: ns.Name + "-"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: group}},
	})
}

func TestNamespacedIssuerNeedsReference(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.Issuer(ca)
	for _, test := range []struct {
		group, mayReference string
		allowed             bool
	}{{"strangers", "another-issuer", false}, {"named", issuer.GetName(), true}, {"starred", "*", true}} {
		bindGroup(ns, test.group, "system:node-bootstrapper") // It may create requests.
		ns.Create(&rbacv1.Role{ObjectMeta: ns.Meta(test.group), Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"cert-manager.io"}, Resources: []string{"signers"}, Verbs: []string{"reference"}, ResourceNames: []string{test.mayReference},
		}}})
		ns.Create(&rbacv1.RoleBinding{
			ObjectMeta: ns.Meta(test.group), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: test.group},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: test.group}},
		})
		awaitAllowed(ns, test.group, access{Verb: "create", Group: certificatesv1.GroupName, Resource: "certificatesigningrequests"})
		awaitAllowed(ns, test.group, access{Verb: "reference", Group: "cert-manager.io", Resource: "signers", Namespace: ns.Name, Name: test.mayReference})

		author, err := harness.NewClient(cluster.Impersonate("jo", test.group))
		ns.Must(err)
		request := workloadDraft(issuer).createAs(ns, author).decide(certificatesv1.CertificateApproved)
		if test.allowed {
			request.waitIssued()
		} else {
			request.waitFailed(problem.NotPermitted, `"jo"`, "reference")
			ca.WantMessages("")
		}
	}
}

func TestOnlyApprovedRequestsAreSent(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.CA()
	issuer := ns.ClusterIssuer(ca)
	undecided := workloadDraft(issuer).createAs(ns, cluster.Client)
	workloadDraft(issuer).createAs(ns, cluster.Client).decide(certificatesv1.CertificateDenied)

	// The controller has seen those two by the time that it has served a later one.
	workloadDraft(issuer).approved(ns).waitIssued()
	ca.WantCertificates(testca.Confirmed)
	undecided.decide(certificatesv1.CertificateApproved).waitIssued()
	ca.WantCertificates(testca.Confirmed, testca.Confirmed)
}

func TestOperationAndExpirationSeconds(t *testing.T) {
	t.Parallel()
	const asked, profile = 2 * time.Hour, 5 * time.Hour
	for name, test := range map[string]struct {
		edit     harness.SpecEdit
		messages string
		lifetime time.Duration
	}{
		"RAVerified IR carries it":          {raVerified, "ir certConf", asked},
		"IR with no key to sign is a P10CR": {harness.IR, "p10cr certConf", profile},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			ca := ns.CA(func(b *testca.Behavior) { b.DefaultLifetime = profile })
			d := workloadDraft(ns.ClusterIssuer(ca, test.edit))
			d.ExpirationSeconds = new(int32(asked.Seconds()))

			leaf := d.approved(ns).waitIssued()[0]
			ca.WantMessages(test.messages)
			if got := leaf.NotAfter.Sub(leaf.NotBefore); (got - test.lifetime).Abs() > time.Minute {
				t.Errorf("the certificate lasts %s, want %s", got, test.lifetime)
			}
			if !slices.Equal(leaf.DNSNames, d.DNSNames) {
				t.Errorf("the SANs are %v, want %v", leaf.DNSNames, d.DNSNames)
			}
		})
	}
}

func TestShortSigningRequestIsExplained(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ca := ns.Serve(testca.New(testca.Options{IntermediateLifetime: 22 * 24 * time.Hour}), testca.HTTP)
	d := workloadDraft(ns.ClusterIssuer(ca, raVerified))
	d.ExpirationSeconds = new(int32(720 * 3600))
	request := d.approved(ns)
	request.waitIssued()
	ns.WaitEvent(request, "LifetimeCappedByCA", "Asked for 30d", "Test Issuing CA 1")
}
