package check

import (
	"context"
	"fmt"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
)

func (c *checker) checkRBAC(ctx context.Context) {
	release, err := c.cluster.Release(ctx)
	if err == nil {
		err = c.checkSecretAccess(ctx, release)
	}
	if err == nil && release.CertManager.Name != "" && !c.signsKubeletClients(release) {
		err = c.checkApproval(ctx, release.CertManager)
	}
	if err != nil {
		c.addError(RBAC, err, "not checked")
	}
}

func (c *checker) signsKubeletClients(release kube.Release) bool {
	return c.issuer.IssuerKind() == v1alpha1.ClusterIssuerKind && c.issuer.GetName() == release.KubeletClientIssuer
}

func (c *checker) checkSecretAccess(ctx context.Context, release kube.Release) error {
	home := v1alpha1.SecretNamespace(c.issuer, release.Namespace)
	var readable []string
	for _, namespace := range c.namespacesToRead(ctx, home) {
		allowed, err := c.cluster.ControllerMayRead(ctx, client.ObjectKey{Namespace: namespace})
		switch {
		case err != nil:
			return err
		case allowed:
			readable = append(readable, namespace)
		default:
			fix := fmt.Sprintf("kubectl create rolebinding cmp-issuer-keys -n %s --clusterrole=%s --serviceaccount=%s:%s",
				namespace, release.CredentialReader(), release.Namespace, release.ServiceAccount)
			if namespace != home && !slices.Contains(c.spec.CredentialNamespaces, namespace) {
				fix = "list it in spec.credentialNamespaces, or run: " + fix
			}
			c.add(RBAC, Fail, fmt.Sprintf("the controller, %s, may not read Secrets in namespace %s", release.Controller(), namespace), fix)
		}
	}
	if len(readable) > 0 {
		c.add(RBAC, Pass, fmt.Sprintf("the controller, %s, may read Secrets in %s", release.Controller(), namespaces(readable)), "")
	}
	return nil
}

// namespacesToRead are home and, if workload Secrets are needed, those of a cluster issuer's Certificates.
func (c *checker) namespacesToRead(ctx context.Context, home string) []string {
	all := []string{home}
	if c.issuer.IssuerKind() != v1alpha1.ClusterIssuerKind || !c.spec.ReadsWorkloadSecrets() {
		return all
	}
	var certificates cmapi.CertificateList
	if err := c.cluster.Client.List(ctx, &certificates); err != nil {
		c.addError(RBAC, kube.MayNot(err, "list Certificates in all namespaces"), "only the listed namespaces are checked")
	}
	for _, certificate := range certificates.Items {
		if certificate.Spec.IssuerRef == c.ref() {
			all = append(all, certificate.Namespace)
		}
	}
	for _, namespace := range c.spec.CredentialNamespaces {
		if c.cluster.LacksNamespace(ctx, namespace) {
			c.add(RBAC, Warn, "namespace "+namespace+" is listed in spec.credentialNamespaces, but does not exist", "create it, or correct the name")
		} else {
			all = append(all, namespace)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// checkApproval asks what cert-manager's webhook asks when its own approver approves a request.
func (c *checker) checkApproval(ctx context.Context, certManager kube.ServiceAccount) error {
	domain, name := "cmpclusterissuers."+v1alpha1.Group+"/", c.issuer.GetName()
	if namespace := c.issuer.GetNamespace(); namespace != "" {
		domain, name = "cmpissuers."+v1alpha1.Group+"/", namespace+"."+name
	}
	for _, signerName := range []string{domain + "*", domain + name} {
		allowed, err := c.cluster.Allowed(ctx, certManager, authorizationv1.ResourceAttributes{
			Verb: "approve", Group: cmapi.SchemeGroupVersion.Group, Resource: "signers", Name: signerName,
		})
		if allowed {
			c.add(RBAC, Pass, fmt.Sprintf("cert-manager, %s, may approve its requests", certManager), "")
		}
		if allowed || err != nil {
			return err
		}
	}
	c.add(RBAC, Warn, fmt.Sprintf("cert-manager, %s, may not approve its requests, and nothing is sent unapproved", certManager),
		"set the chart value certManager.approve, unless approver-policy or another approver decides")
	return nil
}
