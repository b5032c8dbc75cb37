package main

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
)

// storeRecord stores the record of a request for NAME.example.com that is valid for 90 days.
func storeRecord(ns *harness.Namespace, name string, edit func(*v1alpha1.IssuedCertificateSpec)) {
	now := metav1.Now()
	record := &v1alpha1.IssuedCertificate{ObjectMeta: ns.Meta(name), Spec: v1alpha1.IssuedCertificateSpec{
		SerialNumber: fmt.Sprintf("%X", name), Fingerprint: name, Subject: "CN=" + name + ".example.com", AltNames: []string{"DNS:" + name + ".example.com"},
		NotBefore: now, NotAfter: metav1.NewTime(now.AddDate(0, 0, 90)), RecordedAt: now, Namespace: ns.Name,
		IssuerRef: v1alpha1.IssuerRef{Kind: v1alpha1.IssuerKind, Name: "ca"}, RequestRef: v1alpha1.ObjectRef{Kind: cmapi.CertificateRequestKind, Name: name},
	}}
	edit(&record.Spec)
	record.Labels = map[string]string{v1alpha1.NamespaceLabel: record.Spec.Namespace}
	ns.Create(record)
}

func TestListFilters(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		type spec = v1alpha1.IssuedCertificateSpec
		storeRecord(ns, "web", harness.AsIs[spec])
		storeRecord(ns, "wildcard", func(s *spec) { s.AltNames = []string{"DNS:*.shop.example.com", "IP:192.0.2.1"} })
		storeRecord(ns, "subject", func(s *spec) { s.Subject, s.AltNames = `CN=Smith\, Jo,O=Example`, nil })
		storeRecord(ns, "soon", func(s *spec) { s.NotAfter.Time = time.Now().AddDate(0, 0, 10) })
		storeRecord(ns, "expired", func(s *spec) { s.NotAfter.Time = time.Now().Add(-time.Hour) })
		storeRecord(ns, "shared", func(s *spec) { s.IssuerRef.Kind = v1alpha1.ClusterIssuerKind })
		storeRecord(ns, "theirs", func(s *spec) {
			s.Namespace, s.IssuerRef = "other", v1alpha1.IssuerRef{Kind: v1alpha1.ClusterIssuerKind, Name: "b"}
		})
		for flags, want := range map[string]string{
			"":                             "expired shared soon subject web wildcard",
			"-A --issuer b":                "theirs",
			"--issuer b":                   "",
			"--issuer cmpclusterissuer/ca": "shared",
			"--name web":                   "web",
			"--name WEB.example.com.":      "web",
			"--name s*.example.com":        "shared soon",
			"--name cart.shop.example.com": "wildcard",
			"--name a.b.shop.example.com":  "",
			"--name 192.0.2.1":             "wildcard",
			"--name smith,*jo":             "subject",
			"--serial 77:65:62":            "web",
			"--state expired":              "expired",
			"--expires-within 30d":         "soon",
			"--state in-use,Revoked --expires-before 2000-02-01":     "soon",
			"--expires-after 1999-12-31 --expires-before 2000-01-02": "expired",
		} {
			var got []string
			for _, row := range runForJSON[records.List](administrator(ns), 0, "list "+flags).Certificates {
				got = append(got, row.Request)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%q lists %q, want %q", flags, got, want)
			}
		}
		for flags, want := range map[string]string{
			"web": "use --name", "--state valid": "InUse, Replaced", "--expires-within 30": "with its unit", "-o yaml": "table, json, csv",
			"--expires-after 2001-01-01 --expires-before 2000-01-01": "no certificate can match",
		} {
			administrator(ns).run(exitError, "list "+flags, want)
		}
	})
}

func TestListSaysWhichIssuersRecordNothing(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		issuer := ns.Issuer(ns.CA())
		issuer.Certificate("web").WaitRevision(1)
		if got := administrator(ns).run(0, "list", "No certificate was found", "no certificates are recorded for CMPIssuer "+ns.Name+"/"+issuer.GetName()); got.stdout != "" {
			t.Errorf("the standard output is %q", got.stdout)
		}
		administrator(ns).run(0, "list -o json", `"certificates": []`)
	})
}

func TestNamesStayTextInASpreadsheetAndOnATerminal(t *testing.T) {
	harness.InProcess(t, func(t *testing.T, ns *harness.Namespace) {
		cells := map[string]string{
			`=HYPERLINK("x")`: `'=HYPERLINK("x")`, "+1": "'+1", "-1+2": "'-1+2", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "\r=1": "' =1", "＝1": "'＝1",
			"a;=1;b": "a;'=1;b", "a\n=1": "a =1", `a,"b"`: `a,"b"`, "\x1b[2J\u202e": " [2J ",
			"007": "'007", "1234567890123456789012": "'1234567890123456789012", "1e5": "'1e5", "1-2": "'1-2", "dec-1": "'dec-1", "2-march": "'2-march", "TRUE": "'TRUE",
			"3scale": "3scale", "marketing-1": "marketing-1", "decoder-1": "decoder-1", "system:node:a": "system:node:a",
		}
		var written []string
		for text := range cells {
			storeRecord(ns, fmt.Sprintf("r%02d", len(written)), func(s *v1alpha1.IssuedCertificateSpec) {
				s.Subject, s.AltNames, s.Requester, s.CA, s.SerialNumber = text, []string{text}, text, text, "0012E4"
			})
			written = append(written, text)
		}
		rows, err := csv.NewReader(strings.NewReader(administrator(ns).run(0, "list -o csv").stdout)).ReadAll()
		if ns.Must(err); len(rows) != len(cells)+1 {
			t.Fatalf("there are %d rows", len(rows))
		}
		for n, text := range written {
			for column, want := range map[string]string{"subject": cells[text], "altNames": cells[text], "requester": cells[text], "ca": cells[text], "serial": "0x0012E4"} {
				if got := rows[n+1][slices.Index(rows[0], column)]; got != want {
					t.Errorf("the %s for %q is %q, want %q", column, text, got, want)
				}
			}
		}
		for _, format := range []string{"table", "json"} {
			if got := administrator(ns).run(0, "list -o "+format).stdout; strings.ContainsAny(got, "\x1b\r\t\u202e") {
				t.Errorf("the %s has a control character", format)
			}
		}
	})
}
