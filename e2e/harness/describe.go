package harness

import (
	"context"
	"fmt"
	"os"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// describedLines bounds each part of a description to its last lines.
const describedLines = 30

// describe gathers what explains a failed test.
func (ns *Namespace) describe(ctx context.Context) string {
	var out strings.Builder
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	section := func(title string) {
		fmt.Fprintf(&out, "\n%s:\n  %s", title, strings.Join(lines[max(0, len(lines)-describedLines):], "\n  "))
		lines = nil
	}
	var (
		certificates cmapi.CertificateList
		requests     cmapi.CertificateRequestList
		transactions v1alpha1.CMPTransactionList
		events       corev1.EventList
	)
	for _, list := range []client.ObjectList{&certificates, &requests, &transactions, &events} {
		if err := ns.Cluster.Client.List(ctx, list, client.InNamespace(ns.Name)); err != nil {
			add("%v", err)
		}
	}

	for _, issuer := range ns.issuers {
		if err := ns.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(issuer), issuer.Issuer); err != nil {
			add("%v", err)
		}
		for _, c := range issuer.GetStatus().Conditions {
			add("%s %s: %s=%s %s: %s", issuer.IssuerKind(), issuer.GetName(), c.Type, c.Status, c.Reason, c.Message)
		}
	}
	for _, certificate := range certificates.Items {
		for _, c := range certificate.Status.Conditions {
			add("Certificate %s: %s=%s %s: %s", certificate.Name, c.Type, c.Status, c.Reason, c.Message)
		}
	}
	for _, request := range requests.Items {
		for _, c := range request.Status.Conditions {
			add("CertificateRequest %s: %s=%s %s: %s", request.Name, c.Type, c.Status, c.Reason, c.Message)
		}
	}
	for _, tx := range transactions.Items {
		add("CMPTransaction of %s: %s %s %s %s %s",
			tx.Spec.RequestRef.Name, tx.Spec.Operation, tx.Status.TransactionID, tx.Status.Phase, tx.Status.Reason, tx.Status.Message)
	}
	section("Namespace " + ns.Name)

	for _, e := range events.Items {
		// cert-manager's own issuers each remark on every request.
		if e.Reason != "WaitingForApproval" {
			add("%s %s: %s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Type, e.Reason, e.Message)
		}
	}
	section("Events")

	for _, ca := range ns.cas {
		for _, m := range ca.Ledger.Messages() {
			response := "no CMP response"
			if m.Response != nil {
				response = fmt.Sprintf("%s, %s", m.Response.Type(), m.Status())
			}
			add("%s %.8s %s %s: HTTP %d, %s", m.At.Format("15:04:05.000"), m.TransactionID, m.Path, m.Type, m.HTTPStatus, response)
		}
		section("CA at " + ca.Server.Addr)
	}

	lines = ns.ControllerLog()
	section("Controller log")
	return out.String()
}

// ControllerLog returns the controller's log lines that mention the namespace.
func (ns *Namespace) ControllerLog() []string {
	if memory := ns.Cluster.Memory; memory != nil {
		return memory.Log()
	}
	log, _ := os.ReadFile(ns.Cluster.Controller.LogPath()) // Absent until the chart is installed.
	var lines []string
	for line := range strings.SplitSeq(string(log), "\n") {
		if strings.Contains(line, ns.Name) {
			lines = append(lines, line)
		}
	}
	return lines
}
