package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

// operationRevoke is the operation of a transaction that is never stored as a CMPTransaction.
const operationRevoke v1alpha1.Operation = "RR"

// Revocation asks the CA to revoke a certificate, RFC 9483 section 4.2.
type Revocation struct {
	Issuer *issuers.Issuer
	// Certificate is the one to revoke, and Reason a CRLReason.
	Certificate pkicmp.CertID
	Reason      int
	// OwnKey, if set, signs the request, which then goes where key updates go. Otherwise the issuer's credentials protect it.
	OwnKey *pkicmp.Signer
}

// Revoke runs a revocation to its end, and polls while the CA says to wait and the context lasts.
// already is true if the certificate was revoked before. Whatever stops it is returned as a Problem.
func Revoke(ctx context.Context, revocation Revocation) (already bool, err error) {
	job := &revocationJob{revocation: revocation, Conversation: &ca.Conversation{
		Client: revocation.Issuer.Client, Order: revocationOrder(revocation), Facts: ca.Facts{OwnKey: revocation.OwnKey != nil},
		Meter: ca.Unmetered{}, Now: time.Now, Cookies: &pkicmp.Cookies{},
	}}
	machine := &Machine{Witness: unwitnessed{}}
	for {
		result, err := machine.Turn(ctx, job, alwaysOpen{})
		if delivery, ok := result.Action.(transaction.Deliver); ok || err != nil {
			return delivery.AlreadyRevoked, err
		}
		cause := machine.Outcome(result, 0).Problem
		if cause.Reason != problem.WaitingForCA {
			return false, cause
		}
		select {
		case <-time.After(time.Until(cause.Until)):
		case <-ctx.Done():
			return false, cause
		}
	}
}

type revocationJob struct {
	*ca.Conversation
	revocation Revocation
}

func (*revocationJob) Lane() Lane { return Enrollment }

func (*revocationJob) Begin(context.Context) (*v1alpha1.CMPTransaction, error) {
	return &v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: operationRevoke}}, nil
}

func (*revocationJob) Resume(*v1alpha1.CMPTransaction) error { return nil }

func (j *revocationJob) Env() *transaction.Env {
	return newEnv(j.Route(j.revocation.Issuer.Settings()), j.Now())
}

type revocationOrder Revocation

func (o revocationOrder) Protector(context.Context) (pkicmp.Protector, error) {
	if o.OwnKey != nil {
		return o.OwnKey, nil
	}
	return o.Issuer.Credentials(time.Now())
}

func (o revocationOrder) Body(time.Time) (pkicmp.Body, error) {
	return &pkicmp.RevocationRequest{Revocations: []pkicmp.Revocation{{CertID: o.Certificate, Reason: o.Reason}}}, nil
}

func (revocationOrder) Judge(*x509.Certificate, pkicmp.StatusInfo, *trust.Chain) error {
	return errors.New("a revocation asks for none")
}

type alwaysOpen struct{}

func (alwaysOpen) Allow(Lane) *problem.Problem { return nil }

type unwitnessed struct{}

func (unwitnessed) Received(Sighting)            {}
func (unwitnessed) Undelivered(Sighting, string) {}
