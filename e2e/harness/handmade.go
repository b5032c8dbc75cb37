package harness

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/e2e/inprocess"
)

// CertManagerUser is the account of the sandbox's cert-manager.
const CertManagerUser = inprocess.CertManagerUser

// RequestAs creates a request as this user, who needs no permission of their own.
func (ns *Namespace) RequestAs(user string, request *cmapi.CertificateRequest) *Request {
	ns.T.Helper()
	author := ns.Cluster.Client
	if request.Spec.Username = user; ns.Cluster.Memory == nil {
		var err error
		author, err = NewClient(ns.Cluster.Impersonate(user, "system:masters"))
		ns.Must(err)
	}
	ns.Must(author.Create(ns.T.Context(), request))
	return &Request{CertificateRequest: request, ns: ns}
}

// AdmitAnyRequest exempts the namespace from cert-manager's validation, by the label that its chart offers.
func (ns *Namespace) AdmitAnyRequest() {
	ns.T.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}
	ns.Update(namespace, func() { namespace.Labels["cert-manager.io/disable-validation"] = "true" })
	ns.Eventually(func() error {
		return ns.Cluster.Client.Create(ns.T.Context(), &cmapi.CertificateRequest{
			ObjectMeta: ns.Meta("probe"),
			Spec:       cmapi.CertificateRequestSpec{IssuerRef: cmmeta.IssuerReference{Name: "probe"}, Request: []byte("no CSR")},
		}, client.DryRunAll)
	})
}
