package harness

import (
	"context"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
)

var oidSubjectAltName, oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 17}, asn1.ObjectIdentifier{2, 5, 29, 30}

// delivery is a certificate as a workload gets it, with what was asked for.
type delivery struct {
	// chainPEM is tls.crt, and anchorsPEM is ca.crt, which a Kubernetes CSR does not have.
	chainPEM, anchorsPEM []byte
	usages               []cmapi.KeyUsage
	issuerRef            cmmeta.IssuerReference
}

func deliveryOf(request *cmapi.CertificateRequest) delivery {
	return delivery{request.Status.Certificate, request.Status.CA, request.Spec.Usages, request.Spec.IssuerRef}
}

// verify requires that the chain serves each usage for a peer that trusts one anchor of ca.crt, and
// for one that trusts only a root of the test CA that issued it.
func (ns *Namespace) verify(d delivery) (identity testca.Identity, err error) {
	if identity.Chain, err = pki.DecodeX509CertificateSetBytes(d.chainPEM); err != nil {
		return identity, err
	}
	_, usages, err := pki.KeyUsagesForCertificateOrCertificateRequest(d.usages, false)
	if err != nil {
		return identity, err
	}
	if len(usages) == 0 || ns.acceptsModifications(d.issuerRef) {
		usages = []x509.ExtKeyUsage{x509.ExtKeyUsageAny}
	}
	if ca := ns.issuerOf(identity.Certificate()); ca != nil {
		if _, err := anchorOf(identity.Chain, ca.Roots(), usages); err != nil {
			return identity, fmt.Errorf("tls.crt does not verify against the CA's root alone: %w", err)
		}
	}
	if d.issuerRef.Name == "" {
		return identity, nil
	}
	anchors, err := pki.DecodeX509CertificateSetBytes(d.anchorsPEM)
	if err == nil {
		identity.Root, err = anchorOf(identity.Chain, anchors, usages)
	}
	if err != nil {
		return identity, fmt.Errorf("tls.crt does not verify against ca.crt: %w", err)
	}
	return identity, nil
}

func (ns *Namespace) issuerOf(leaf *x509.Certificate) *CA {
	for _, ca := range ns.cas {
		if _, issued := ca.Ledger.Certificate(leaf); issued {
			return ca
		}
	}
	return nil
}

// acceptsModifications reports whether the issuer delivers a certificate that lacks a usage.
func (ns *Namespace) acceptsModifications(ref cmmeta.IssuerReference) bool {
	return slices.ContainsFunc(ns.issuers, func(i *Issuer) bool {
		return i.GetName() == ref.Name && i.GetSpec().Policy.GrantedModifications == v1alpha1.ModificationsAccept
	})
}

// anchorOf returns the first anchor that, alone, verifies the chain for each of the usages. It
// overlooks that the leaf is not valid now, since some tests' certificates last only seconds or start ahead.
func anchorOf(chain, anchors []*x509.Certificate, usages []x509.ExtKeyUsage) (*x509.Certificate, error) {
	options := x509.VerifyOptions{Intermediates: poolOf(chain[1:]...), CurrentTime: time.Now()}
	if options.CurrentTime.After(chain[0].NotAfter) {
		options.CurrentTime = chain[0].NotAfter
	} else if options.CurrentTime.Before(chain[0].NotBefore) {
		options.CurrentTime = chain[0].NotBefore
	}
	var failures []error
	for _, anchor := range anchors {
		options.Roots = poolOf(anchor)
		before := len(failures)
		for _, usage := range usages {
			options.KeyUsages = []x509.ExtKeyUsage{usage}
			if _, err := withAnyKindOfName(chain[0]).Verify(options); err != nil {
				failures = append(failures, fmt.Errorf("%s, for %v: %w", anchor.Subject, usage, err))
			}
		}
		if len(failures) == before {
			return anchor, nil
		}
	}
	return nil, errors.Join(failures...)
}

func poolOf(certificates ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(withAnyKindOfName(certificate))
	}
	return pool
}

// withAnyKindOfName keeps crypto/x509 from refusing a certificate for a name or a constraint
// of a kind that it does not know, such as an otherName or a directoryName.
func withAnyKindOfName(certificate *x509.Certificate) *x509.Certificate {
	relaxed := *certificate
	relaxed.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(certificate.UnhandledCriticalExtensions), func(id asn1.ObjectIdentifier) bool {
		return id.Equal(oidSubjectAltName) || id.Equal(oidNameConstraints)
	})
	return &relaxed
}

// verifyDeliveries verifies each certificate that the test's CAs have delivered, whether or not the test looked at it.
func (ns *Namespace) verifyDeliveries(ctx context.Context) error {
	var csrs certificatesv1.CertificateSigningRequestList
	failures := []error{ns.Cluster.Client.List(ctx, &csrs)}

	check := func(name string, d delivery) {
		if leaf, err := pki.DecodeX509CertificateBytes(d.chainPEM); err != nil || ns.issuerOf(leaf) == nil {
			return
		}
		if _, err := ns.verify(d); err != nil {
			failures = append(failures, fmt.Errorf("request %s: %w", name, err))
		}
	}
	for _, request := range ns.recordedRequests() {
		check(request.Name, deliveryOf(&request))
	}
	for _, csr := range csrs.Items {
		d := delivery{chainPEM: csr.Status.Certificate}
		for _, usage := range csr.Spec.Usages {
			d.usages = append(d.usages, cmapi.KeyUsage(usage))
		}
		check(csr.Name, d)
	}
	return errors.Join(failures...)
}
