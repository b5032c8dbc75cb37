// Package check tests an issuer's spec, Secrets, RBAC, TLS and endpoint. It sends no CMP message.
package check

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// checker is one run.
type checker struct {
	Report
	target  *Target
	cluster *kube.Cluster
	issuer  v1alpha1.Issuer
	spec    *v1alpha1.IssuerSpec
	now     time.Time
}

// Issuer runs every check that the ones before it allow. The names are tried against policy.allow.
func Issuer(ctx context.Context, target *Target, names []string) *Report {
	c := &checker{Report: Report{Issuer: kube.Describe(target.Issuer)}, target: target, cluster: target.Cluster, issuer: target.Issuer}
	applied := target.Files == nil
	if applied {
		c.awaitStatus(ctx)
	} else {
		c.Issuer += ", from " + screen.Text(target.InFile.File)
	}
	c.spec, c.now = c.issuer.GetSpec().Effective(), time.Now()
	var loaded *issuers.Issuer
	if c.checkSpec() {
		c.checkNames(ctx, names)
		if applied {
			c.checkCertificates(ctx)
		}
		loaded = c.checkSecrets(ctx)
	} else {
		c.add(Secrets, Skip, "the spec must be valid first", "")
	}
	if applied {
		c.checkRBAC(ctx)
	}
	if loaded != nil {
		c.checkEndpoints(ctx, &loaded.Client.HTTP)
	} else {
		c.add(TLS, Skip, "it takes the issuer's Secrets", "")
		c.add(Endpoint, Skip, "it takes the issuer's Secrets", "")
	}
	if applied {
		c.checkStatus()
		c.checkRequests(ctx)
	}
	return &c.Report
}

func (c *checker) checkSpec() bool {
	errs, unknown, fix := validation.Issuer(c.issuer), c.target.InFile.Unknown, "kubectl edit "+c.reference()
	if c.target.Files != nil {
		fix = ""
	}
	for _, err := range unknown {
		c.add(Spec, Fail, err.Error(), "check its spelling and its indentation")
	}
	for _, err := range errs {
		c.add(Spec, Fail, err.Error(), fix)
	}
	valid := len(errs)+len(unknown) == 0
	if valid {
		c.add(Spec, Pass, fmt.Sprintf("enrolls by %s and renews by %s, protected by %s",
			c.spec.Protocol.InitialEnrollment, c.spec.Protocol.Renewal, c.spec.Protection.Type), "")
	}
	for _, warning := range validation.Warnings(c.issuer) {
		c.addAdvised(Spec, Warn, warning, ": ")
	}
	return valid
}

// reference names the issuer to kubectl.
func (c *checker) reference() string {
	if namespace := c.issuer.GetNamespace(); namespace != "" {
		return "-n " + namespace + " cmpissuer/" + c.issuer.GetName()
	}
	return "cmpclusterissuer/" + c.issuer.GetName()
}

// addError reports what the signer or the API server said.
func (c *checker) addError(area Area, err error, unchecked string) {
	if cause := problem.In(err); cause != nil {
		finding := Advised(area, Fail, cause.Message)
		if c.target.Files != nil && (cause.Reason == problem.SecretNotFound || cause.Reason == problem.ConfigMapNotFound) {
			finding.Fix = "correct the name, or add it to the files, as kubectl create prints it with --dry-run=client -o yaml"
		}
		c.Add(finding)
	} else if unseen := kube.Unseen(err); unseen != nil {
		c.addAdvised(area, Skip, unchecked+": "+unseen.Error(), "; ")
	} else {
		c.add(area, Fail, unchecked+": "+err.Error(), "run this again once the API server responds")
	}
}

func (c *checker) checkSecrets(ctx context.Context) *issuers.Issuer {
	var loaded *issuers.Issuer
	namespace, err := c.target.SecretNamespace(ctx)
	if err == nil {
		loaded, err = issuers.Load(ctx, c.target.Secrets(), c.issuer, namespace)
	}
	if err != nil {
		c.addError(Secrets, err, "not checked")
		return nil
	}
	if err := loaded.CheckCredentials(c.now); err != nil {
		c.addError(Secrets, err, "the credentials are not checked")
	} else if certificate := loaded.ProtectionCertificate(); certificate != nil {
		c.checkExpiry(Secrets, "the signing certificate", certificate, "replace it in Secret "+c.spec.Protection.Signature.SecretRef.Name)
	} else if c.spec.Protection.PerCertificate() {
		c.add(Secrets, Pass, "each Certificate brings its own password; only its request shows whether the CA accepts that", "")
	} else {
		c.add(Secrets, Pass, "the reference and the password are there; only a request shows whether the CA accepts them", "")
	}
	c.checkExpiry(Secrets, "the trust anchor", loaded.LastAnchor(), "add the CA's current root to the anchors in spec.cmpTrust")
	if certificate := loaded.TLSCertificate; certificate != nil {
		c.checkExpiry(Secrets, "the TLS client certificate", certificate, "replace it in Secret "+c.spec.Transport.TLS.ClientCertificateSecretRef.Name)
	}
	return loaded
}

func (c *checker) checkExpiry(area Area, role string, certificate *x509.Certificate, fix string) {
	who, end := role+" "+pkicmp.Name(certificate.RawSubject).Quoted(), lifetime.Timestamp(certificate.NotAfter)
	switch left := certificate.NotAfter.Sub(c.now); {
	case left < 0:
		c.add(area, Fail, who+" expired at "+end, fix)
	case c.now.Before(certificate.NotBefore):
		c.add(area, Fail, who+" is not valid before "+lifetime.Timestamp(certificate.NotBefore), "check the clocks, or "+fix)
	case left < certificate.NotAfter.Sub(certificate.NotBefore)/10:
		c.add(area, Warn, who+" expires in "+lifetime.Approximate(left)+", at "+end, fix)
	default:
		c.add(area, Pass, who+" is valid until "+end, "")
	}
}

func namespaces(names []string) string {
	if len(names) == 1 {
		return "namespace " + names[0]
	}
	return "namespaces " + screen.List(names)
}
