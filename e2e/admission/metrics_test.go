package admission

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

// scrape asks the webhook for its metrics with a token of the account.
func scrape(t testing.TB, account string) (status int, samples map[string]float64) {
	config, err := box.ServiceAccountConfig(t.Context(), sandbox.Namespace, account)
	must(t, err)
	config.TLSClientConfig = rest.TLSClientConfig{Insecure: true}
	httpClient, err := rest.HTTPClientFor(config)
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+box.Webhook.MetricsAddress+"/metrics", nil)
	must(t, err)
	response, err := httpClient.Do(request)
	must(t, err)
	defer response.Body.Close()

	samples = map[string]float64{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, value, _ := strings.Cut(lines.Text(), " ")
		samples[name], _ = strconv.ParseFloat(value, 64)
	}
	return response.StatusCode, samples
}

func newMetricsReader(t testing.TB) string {
	account := newName()
	kubectl(t, "create", "serviceaccount", account, "--namespace", sandbox.Namespace).admitted()
	kubectl(t, "create", "clusterrolebinding", account, "--clusterrole=cmp-issuer-metrics-reader", "--serviceaccount", sandbox.Namespace+":"+account).admitted()
	eventually(t, func() error {
		return canI(t, "system:serviceaccount:"+sandbox.Namespace+":"+account, "", "get", "/metrics").check(true)
	})
	return account
}

func TestMetricsNeedTheReaderRole(t *testing.T) {
	t.Parallel()
	if status, _ := scrape(t, controllerSubject.Name); status != http.StatusForbidden {
		t.Errorf("an account without the role got status %d", status)
	}
	if status, samples := scrape(t, newMetricsReader(t)); status != http.StatusOK || samples["go_goroutines"] == 0 {
		t.Errorf("a reader got status %d and %d samples", status, len(samples))
	}
}

// BenchmarkIssuerAdmission times dry-run creates, and reports each webhook's own share from
// its latency metric.
func BenchmarkIssuerAdmission(b *testing.B) {
	metricsReader := newMetricsReader(b)
	kubectl(b, "create", "clusterrole", "lister", "--verb=create", "--resource=cmpclusterissuers").admitted()
	kubectl(b, "create", "clusterrolebinding", "lister", "--clusterrole=lister", "--user=lister").admitted()
	namespaces := make([]string, 500)
	for i := range namespaces {
		namespaces[i] = newNamespace(b)
		must(b, admin.Create(b.Context(), &rbacv1.RoleBinding{
			ObjectMeta: metaOf(namespaces[i], "lister"),
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: reader},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "lister"}},
		}))
	}
	grant(b, "lister", reader, sandbox.Namespace, "get", "secrets")
	lister, err := client.New(box.Impersonate("lister"), client.Options{})
	must(b, err)

	for _, tc := range []struct {
		name   string
		author client.Client
		issuer issuer
	}{
		{"ordinary", admin, issuer{namespace: namespaces[0]}},
		{"500-namespaces", admin, clusterIssuer(namespaces...)},
		{"500-namespaces-granted-one-by-one", lister, clusterIssuer(namespaces...)},
	} {
		b.Run(tc.name, func(b *testing.B) {
			object := v1alpha1.NewIssuer(tc.issuer.kind())
			must(b, yaml.Unmarshal([]byte(tc.issuer.String()), object))
			_, before := scrape(b, metricsReader)
			for b.Loop() {
				must(b, tc.author.Create(b.Context(), object.DeepCopyObject().(client.Object), client.DryRunAll))
			}
			_, after := scrape(b, metricsReader)
			for _, webhook := range []string{"default", "validate"} {
				growth := func(series, labels string) float64 {
					name := fmt.Sprintf(`controller_runtime_webhook_latency_seconds_%s{webhook="/%s-issuer"%s}`, series, webhook, labels)
					return after[name] - before[name]
				}
				b.ReportMetric(1000*growth("sum", "")/growth("count", ""), webhook+"-ms")
				b.ReportMetric(100*growth("bucket", `,le="0.01"`)/growth("count", ""), webhook+"-%<10ms")
			}
		})
	}
}

// BenchmarkBindingDelay times the way from an accepted edit of the list to the binding.
func BenchmarkBindingDelay(b *testing.B) {
	lister := clusterIssuer()
	apply(b, lister.String()).admitted()
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		namespace, stored := newNamespace(b), lister.stored(b)
		patch := client.MergeFrom(stored.DeepCopyObject().(client.Object))
		stored.GetSpec().CredentialNamespaces = []string{namespace}
		must(b, admin.Patch(b.Context(), stored, patch))
		b.StartTimer()
		start := time.Now()
		awaitBinding(b, namespace)
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
}
