package main

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func demo(ctx context.Context) error {
	began := time.Now()
	heading("Starting Kubernetes, cert-manager and a test CA, and installing the chart")
	p, err := startPlayground(ctx, "")
	if err != nil {
		return err
	}
	defer p.stop()

	if err := p.showRefusal(ctx); err != nil {
		return err
	}
	if err := p.showRenewal(ctx); err != nil {
		return err
	}
	heading("The transactions, in Kubernetes and as the CA saw them")
	if err := p.show(ctx, "", "get", "cmptransactions"); err != nil {
		return err
	}
	fmt.Println()
	for _, message := range p.ca.Ledger.Messages() {
		protection := "the shared secret"
		if message.Signer != nil {
			protection = fmt.Sprintf("certificate %X", message.Signer.SerialNumber.Bytes())
		}
		fmt.Printf("%s  %-8s  protected by %s\n", message.TransactionID, message.Type, protection)
	}
	fmt.Printf("\nDone in %s; cleaning up. `make sandbox` starts one that stays.\n", time.Since(began).Round(time.Second))
	return nil
}

func (p *playground) showRefusal(ctx context.Context) error {
	heading("An issuer with two mistakes is refused, with the fixes")
	mistaken := strings.NewReplacer(
		"url: http://", "url: ",
		"renewal: KUR", "renewalFallback: InitialEnrollment",
	).Replace(p.issuer())
	output, err := p.Kubectl(ctx, mistaken, "apply", "-f", "-")
	if err == nil {
		return errors.New("the mistaken issuer was admitted")
	}
	if !strings.Contains(output, "spec.protocol.renewalFallback") {
		return err
	}
	fmt.Print(output)
	return nil
}

func (p *playground) showRenewal(ctx context.Context) error {
	heading("A correct issuer, and a Certificate")
	fmt.Println(p.issuer())
	if err := p.show(ctx, p.issuer()+"---\n"+sandbox.SampleCertificate("web"), "apply", "-f", "-"); err != nil {
		return err
	}
	first, err := p.awaitRevision(ctx, 1)
	if err != nil {
		return err
	}
	if err := p.show(ctx, "", "get", "cmpissuers,certificates"); err != nil {
		return err
	}

	heading("Renewing by key update (KUR)")
	if _, err := p.Kubectl(ctx, "", "patch", "certificate/web", "--subresource=status", "--type=json", "--patch", sandbox.RenewalPatch); err != nil {
		return err
	}
	second, err := p.awaitRevision(ctx, 2)
	if err != nil {
		return err
	}
	if record, _ := p.ca.Ledger.Certificate(second); !first.Equal(record.Replaces) {
		return errors.New("the CA did not record the renewal as a key update of the first certificate")
	}
	fmt.Printf("first serial:    %X\nrenewed serial:  %X\n", first.SerialNumber.Bytes(), second.SerialNumber.Bytes())
	return nil
}

func (p *playground) awaitRevision(ctx context.Context, revision int) (*x509.Certificate, error) {
	_, err := p.Kubectl(ctx, "", "wait", "certificate/web", "--timeout=2m", fmt.Sprintf("--for=jsonpath={.status.revision}=%d", revision))
	if err != nil {
		requests, _ := p.Kubectl(ctx, "", "get", "cmpissuers,certificaterequests", "--output=wide")
		return nil, fmt.Errorf("%w%s", err, requests)
	}
	encoded, err := p.Kubectl(ctx, "", "get", "secret/web-tls", `--output=jsonpath={.data.tls\.crt}`)
	if err != nil {
		return nil, err
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, err
	}
	chain, err := cert.ParseCertsPEM(decoded)
	if err != nil {
		return nil, err
	}
	return chain[0], nil
}

func (p *playground) show(ctx context.Context, stdin string, args ...string) error {
	fmt.Println("$ kubectl", strings.Join(args, " "))
	output, err := p.Kubectl(ctx, stdin, args...)
	if err == nil {
		fmt.Print(output)
	}
	return err
}

func heading(text string) { fmt.Printf("\n==> %s\n", text) }
