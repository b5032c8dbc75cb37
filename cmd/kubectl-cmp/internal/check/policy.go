package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// maxRefusedCertificates bounds the findings about single Certificates.
const maxRefusedCertificates = 10

// checkNames says which rule covers each name, if it were requested in the current namespace.
func (c *checker) checkNames(ctx context.Context, names []string) {
	for _, name := range names {
		identity, err := IdentityOf(name)
		if err != nil {
			c.add(Policy, Fail, fmt.Sprintf("%s is not a subject: %v", pkicmp.Quote(name), err), "")
			continue
		}
		namespace, err := c.target.RequestNamespace(ctx)
		if err != nil {
			c.addError(Policy, err, name+" is not checked")
			continue
		}
		switch rule, err := policy.CheckNames(c.spec.Policy.Allow, namespace, identity.Subject, identity.AltNames); {
		case err != nil:
			c.add(Policy, Fail, err.Error(), "")
		case rule < 0:
			c.add(Policy, Pass, name+" is allowed, as the issuer has no policy.allow", "")
		default:
			c.add(Policy, Pass, fmt.Sprintf("policy.allow[%d] covers %s in namespace %s", rule, name, namespace.Name), "")
		}
	}
}

// IdentityOf tells the kind of a name by its form.
func IdentityOf(name string) (identity policy.Identity, err error) {
	_, notAddress := netip.ParseAddr(name)
	switch {
	case strings.Contains(name, "://") || strings.HasPrefix(name, "urn:"):
		identity.AltNames = []string{"URI:" + name}
	case strings.Contains(name, "="):
		identity.Subject, err = pkicmp.ParseName(name)
	case strings.Contains(name, "@"):
		identity.AltNames = []string{"email:" + name}
	case notAddress == nil:
		identity.AltNames = []string{"IP:" + name}
	default:
		identity.AltNames = []string{"DNS:" + name}
	}
	return identity, err
}

// checkCertificates says which rule covers each of the issuer's Certificates, and which ones its policy refuses.
func (c *checker) checkCertificates(ctx context.Context) {
	var certificates cmapi.CertificateList
	err := c.cluster.Client.List(ctx, &certificates, client.InNamespace(c.issuer.GetNamespace()))
	if apierrors.IsForbidden(err) && c.issuer.GetNamespace() == "" {
		err = c.cluster.Client.List(ctx, &certificates, client.InNamespace(c.cluster.Namespace))
	}
	if err != nil {
		c.addError(Policy, kube.MayNot(err, "list Certificates"), "no Certificate is checked")
		return
	}
	covered, refused := map[int][]string{}, 0
	for i := range certificates.Items {
		certificate := &certificates.Items[i]
		if certificate.Spec.IssuerRef != c.ref() {
			continue
		}
		name := client.ObjectKeyFromObject(certificate).String()
		labels, err := c.cluster.LabelsFor(ctx, c.issuer, certificate.Namespace)
		if err != nil {
			c.addError(Policy, err, "Certificate "+name+" and those after it are not checked")
			break
		}
		preview := policy.PreviewCertificate(c.issuer, certificate, labels)
		if refusal := cmp.Or(preview.Names, preview.Authority, preview.Profile); refusal != nil {
			if refused++; refused <= maxRefusedCertificates {
				c.add(Policy, Warn, "Certificate "+name+" is refused: "+problem.In(refusal).Message, "")
			}
		} else if preview.Rule >= 0 {
			covered[preview.Rule] = append(covered[preview.Rule], name)
		}
	}
	if more := refused - maxRefusedCertificates; more > 0 {
		c.add(Policy, Warn, fmt.Sprintf("%d more Certificates are refused", more), "kubectl cmp explain --all-namespaces")
	}
	for _, rule := range slices.Sorted(maps.Keys(covered)) {
		c.add(Policy, Pass, fmt.Sprintf("policy.allow[%d] covers %s", rule, screen.List(covered[rule])), "")
	}
}
