package suite

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func TestIngressPage(t *testing.T) {
	t.Parallel()
	newTaskPage(t, "docs/ingress.md").WithIssuer().Run()
}

var gatewayAPI sync.Once

// installGatewayAPI installs the CRD from the module that cert-manager is built with.
func installGatewayAPI(t *testing.T) {
	t.Helper()
	gatewayAPI.Do(func() {
		module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
		if err != nil {
			t.Fatal(err)
		}
		crd := filepath.Join(strings.TrimSpace(string(module)), "config/crd/standard/gateway.networking.k8s.io_gateways.yaml")
		for _, args := range [][]string{{"create", "-f", crd}, {"wait", "--for=condition=Established", "-f", crd}} {
			if _, err := cluster.Kubectl(t.Context(), "", args...); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestGatewayPage(t *testing.T) {
	t.Parallel()
	installGatewayAPI(t)
	page := newTaskPage(t, "docs/gateway.md").WithIssuer()
	page.NS.Must(cluster.CertManager.StartGatewayShim(t.Context()))
	page.Run()
}

// The sandbox has no node, so the test makes the request that the driver would: one that the pod owns, with no revision.
func TestCSIDriverPage(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/csi-driver.md").WithIssuer()
	ns := page.NS
	ns.Eventually(func() error { return ns.TryGet(&corev1.ServiceAccount{ObjectMeta: ns.Meta("default")}) })
	page.RunUntil("## 3.")

	pod := &corev1.Pod{ObjectMeta: ns.Meta("worker")}
	ns.Get(pod)
	attribute := func(name string) string {
		return strings.ReplaceAll(pod.Spec.Volumes[0].CSI.VolumeAttributes["csi.cert-manager.io/"+name], "${POD_NAME}", pod.Name)
	}
	request := &cmapi.CertificateRequest{ObjectMeta: ns.Meta("from-the-driver"), Spec: cmapi.CertificateRequestSpec{
		IssuerRef: cmmeta.IssuerReference{Name: attribute("issuer-name"), Kind: attribute("issuer-kind"), Group: attribute("issuer-group")},
		Duration:  &metav1.Duration{Duration: cmapi.DefaultCertificateDuration},
		Usages:    cmapi.DefaultKeyUsages(),
		Request: ns.CSR(testca.RSA.Generate(), &x509.CertificateRequest{
			Subject: pkix.Name{CommonName: attribute("common-name")}, DNSNames: []string{attribute("dns-names")},
		}),
	}}
	request.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	ns.Create(request)
	page.Run()
}

func TestJavaKeystoresPage(t *testing.T) {
	t.Parallel()
	newTaskPage(t, "docs/java-keystores.md").WithIssuer().Run()
}

func TestChangeARootPage(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	page := newTaskPage(t, "docs/change-a-root.md").WithCertificate()
	page.File("new-root.pem", testca.PEM(page.CA.PrepareRoot(10*year)))
	page.RunUntil("## 3.")
	page.CA.RotateIntermediate(year)
	page.Replace("CN=Issuing CA 2,O=Example", page.CA.Recipient()).Run()
	wantOneEnrollment(page)
}

func TestBackupPage(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/backup.md").WithCertificate()
	page.RunUntil("## Restore")
	// A new namespace stands in for a new cluster.
	page.Shell(fmt.Sprintf(`kubectl delete certificates --all
kubectl create namespace %[1]s-new
kubectl config set-context --current --namespace=%[1]s-new
sed -i.old 's/namespace: %[1]s$/&-new/' secrets.yaml issuers.yaml certificates.yaml`, page.NS.Name))
	defer page.Shell("kubectl delete certificates,cmpissuers --all")
	page.Run()

	updates := len(page.CA.Ledger.Messages(pkicmp.TypeKUR))
	page.Shell("cmctl renew web")
	page.CA.WaitMessages(updates+1, pkicmp.TypeKUR)
	wantOneEnrollment(page)
}

func wantOneEnrollment(page *taskPage) {
	page.NS.T.Helper()
	if enrollments := page.CA.Ledger.Messages(pkicmp.TypeP10CR); len(enrollments) != 1 {
		page.NS.T.Errorf("the password was used %d times", len(enrollments))
	}
}

func TestGitOpsPage(t *testing.T) {
	t.Parallel()
	page := newTaskPage(t, "docs/gitops.md").WithIssuer()
	page.Replace("shop", page.NS.Name).Run()
}
