package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

func sampleRecord(n int) v1alpha1.IssuedCertificate {
	now, serial := metav1.NewTime(time.Now().Truncate(time.Second)), fmt.Sprintf("%040X", n*7919)
	namespace, name := fmt.Sprint("team-", n%500), fmt.Sprint("service-", n/500)
	host := name + "." + namespace + ".example.com"
	const uid = "5f0c9b1e-7a43-4f26-88e1-0c4d7b2a9f35"
	return v1alpha1.IssuedCertificate{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "IssuedCertificate"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "cmp-issuer-system", Name: strings.ToLower(serial) + "-0123456789abcdef", UID: uid, CreationTimestamp: now, Generation: 1,
			Labels: map[string]string{v1alpha1.NamespaceLabel: namespace},
		},
		Spec: v1alpha1.IssuedCertificateSpec{
			SerialNumber: serial, Fingerprint: fmt.Sprintf("A%063X", n), Subject: "CN=" + host, AltNames: []string{"DNS:" + host},
			NotBefore: now, NotAfter: metav1.NewTime(now.AddDate(0, 0, 90)), RecordedAt: now, CA: "CN=Issuing CA", RawCA: pkicmp.CommonName("Issuing CA"),
			IssuerRef: v1alpha1.IssuerRef{Kind: v1alpha1.ClusterIssuerKind, Name: "corporate-ca"}, Namespace: namespace, ClusterID: uid,
			RequestRef:  v1alpha1.ObjectRef{Kind: "CertificateRequest", Name: name + "-1", UID: uid},
			Certificate: &v1alpha1.CertificateRef{Name: name, UID: uid, Revision: 1, SecretName: name + "-tls"},
			Requester:   "system:serviceaccount:cert-manager:cert-manager", Operation: v1alpha1.OperationP10CR, TransactionID: fmt.Sprintf("a%031x", n),
		},
	}
}

// serveRecords is an API server that has nothing but these records, in pages. It returns the flag that leads there.
func serveRecords(t testing.TB, total, pageSize int, spoil func(page int, body []byte) []byte) string {
	var pages [][]byte
	for first := 0; first < total; first += pageSize {
		list := v1alpha1.IssuedCertificateList{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "IssuedCertificateList"}}
		for n := first; n < min(first+pageSize, total); n++ {
			list.Items = append(list.Items, sampleRecord(n))
		}
		if first+pageSize < total {
			list.Continue = strconv.Itoa(len(pages) + 1)
		}
		body, err := json.Marshal(list)
		must(t, err)
		pages = append(pages, spoil(len(pages), body))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body := []byte("{}")
		if page, _ := strconv.Atoi(request.FormValue("continue")); strings.HasSuffix(request.URL.Path, "/issuedcertificates") {
			body = pages[page]
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return "--server=" + server.URL
}

func unspoiled(_ int, body []byte) []byte { return body }

func TestListReadsEveryPageOrFails(t *testing.T) {
	t.Parallel()
	output := plugin(t, 0, "list", "-A", "-o=csv", "--kubeconfig", os.DevNull, serveRecords(t, 25, 10, unspoiled))
	if rows := strings.Count(output, "corporate-ca"); rows != 25 {
		t.Errorf("%d of 25 records are listed", rows)
	}
	cutShort := serveRecords(t, 25, 10, func(page int, body []byte) []byte {
		if page == 1 {
			return body[:bytes.LastIndex(body, []byte(`,{"kind"`))]
		}
		return body
	})
	if output := plugin(t, exitError, "list", "-A", "--kubeconfig", os.DevNull, cutShort); strings.Contains(output, "corporate-ca") {
		t.Error("a part of the list is shown")
	}
}

// BenchmarkList is the plugin's own share: the pages are ready when it asks.
func BenchmarkList(b *testing.B) {
	server := serveRecords(b, 100_000, 5000, unspoiled)
	for _, format := range []string{formatTable, formatCSV, formatJSON} {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				plugin(b, 0, "list", "-A", "-o", format, "--kubeconfig", os.DevNull, server)
			}
		})
	}
}
