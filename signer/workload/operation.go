package workload

import (
	"context"
	"errors"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// Choice is the operation for a Certificate's next revision.
type Choice struct {
	Operation v1alpha1.Operation
	// Fallback says why KUR gave way to the initial operation, if renewalFallback made it.
	Fallback string
	// FormerIssuer is true if it is the initial one because the current certificate is not known to chain to cmpTrust.
	FormerIssuer bool

	// current is the Secret whose certificate a KUR replaces.
	current *corev1.Secret
}

// Plan is a request's operation, with the keys that it needs and the Events to record once it is stored.
type Plan struct {
	Operation v1alpha1.Operation
	Keys      *Keys
	Events    []problem.Event
}

// Plan chooses the operation. The claim is nil for a Kubernetes CSR, whose key nobody gives us.
func (a *Access) Plan(ctx context.Context, issuer *issuers.Issuer, claim *Claim, csr *policy.CSR, meter ca.Meter, now time.Time) (Plan, error) {
	protocol := &issuer.Spec.Protocol
	initial := Plan{Operation: protocol.InitialEnrollment}
	switch {
	case claim == nil && protocol.ReadsWorkloadKey(initial.Operation):
		return Plan{Operation: v1alpha1.OperationP10CR}, nil
	case claim == nil:
		return initial, nil
	case claim.Owner == nil && claim.Revision == 0 && protocol.ReadsWorkloadKey(initial.Operation):
		return initial, NoKeyFor(initial.Operation)
	case claim.Owner == nil:
		return initial, claim.CheckWanted()
	}

	authorization, err := a.Authorize(claim)
	if err != nil {
		return planWithoutKeys(protocol, claim, err)
	}
	choice, err := choose(ctx, a.Reader, meter, issuer, claim.Certificate, csr.Names, now)
	plan := Plan{Operation: choice.Operation}
	if choice.Fallback != "" {
		plan.Events = append(plan.Events, problem.Warning(problem.RenewalFallback, "Using %s, as renewalFallback allows: %s", choice.Operation, choice.Fallback))
	}
	if err == nil && protocol.ReadsWorkloadKey(choice.Operation) {
		plan.Keys, err = authorization.keys(ctx, choice.current, csr, "")
	}
	if problem.In(err) != nil && choice.current != nil && claim.Revision == 1 && !protocol.ReadsWorkloadKey(initial.Operation) {
		return initial, nil
	}
	return plan, err
}

// planWithoutKeys goes ahead after a failed check only with an operation that needs no key.
func planWithoutKeys(protocol *v1alpha1.Protocol, claim *Claim, failedCheck error) (Plan, error) {
	plan := Plan{Operation: OperationFor(protocol, claim.Revision)}
	if protocol.ReadsWorkloadKey(plan.Operation) {
		return plan, failedCheck
	}
	if claim.Awaited() && protocol.Renewal == v1alpha1.OperationKUR { // So it is the author that failed.
		plan.Events = append(plan.Events, problem.Warning(problem.KURAtRisk, "Renewal by KUR %s", problem.In(failedCheck).Message))
	}
	return plan, claim.CheckWanted()
}

// OperationFor is a revision's usual operation. A restore, a change of issuer or a fallback can make it another.
func OperationFor(protocol *v1alpha1.Protocol, revision int) v1alpha1.Operation {
	if revision > 1 {
		return protocol.Renewal
	}
	return protocol.InitialEnrollment
}

// NoKeyFor is the Problem of a request that needs a key but has no Certificate.
func NoKeyFor(operation v1alpha1.Operation) *problem.Problem {
	return problem.Failed(problem.InvalidRequest, "%s needs the workload's key, but no Certificate owns this request; "+
		"use an issuer with initialEnrollment: P10CR, or with proofOfPossession: RAVerified", operation)
}

// Forecast says how a Certificate would be renewed now, or returns the Problem that would block it.
// It cannot check the request and the staged key, which do not exist yet. An issuer that has only
// its spec is taken to trust the certificates that it issued.
func Forecast(ctx context.Context, reader client.Reader, issuer *issuers.Issuer, certificate *cmapi.Certificate, now time.Time) (Choice, error) {
	subject, altNames, err := validation.RequestedNames(certificate)
	if err != nil {
		return Choice{}, problem.Failed(problem.InvalidRequest, "the Certificate's spec yields no CSR: %s", pkicmp.Plain(err.Error(), 300))
	}
	return choose(ctx, reader, ca.Unmetered{}, issuer, certificate, policy.Identity{Subject: subject, AltNames: altNames}, now)
}

// choose reads the current Secret only if renewal is by KUR. With a Problem, the Choice is what it blocks.
func choose(
	ctx context.Context, reader client.Reader, meter ca.Meter, issuer *issuers.Issuer, certificate *cmapi.Certificate, requested policy.Identity, now time.Time,
) (Choice, error) {
	protocol, revision := &issuer.Spec.Protocol, NextRevision(certificate)
	if protocol.Renewal != v1alpha1.OperationKUR {
		return Choice{Operation: OperationFor(protocol, revision)}, nil
	}
	current, err := readSecret(ctx, reader, certificate, certificate.Spec.SecretName)
	if problem.ReasonOf(err) == problem.SecretNotFound {
		err = policy.RefuseKeyUpdate("Secret %s with the current certificate does not exist", certificate.Spec.SecretName)
	}
	if err == nil {
		defer meter.Verifying()()
		err = checkUpdatable(issuer, current, certificate, requested, now)
	}
	initial, refusal := Choice{Operation: protocol.InitialEnrollment, FormerIssuer: errors.Is(err, errFormerIssuer)}, problem.In(err)
	switch {
	case initial.FormerIssuer, errors.Is(err, errRevoked), refusal != nil && revision == 1: // Revision 1 has a certificate only after a restore.
		return initial, nil
	case refusal == nil || refusal.Reason != problem.KURRefused:
	case protocol.RenewalFallback == v1alpha1.FallbackInitialEnrollment:
		initial.Fallback = refusal.Message
		return initial, nil
	default:
		refusal.Message += ". To enroll anew, set the issuer's renewalFallback to InitialEnrollment, or delete the Certificate and " +
			"create it again, which leaves its Secret in place"
	}
	return Choice{Operation: v1alpha1.OperationKUR, current: current}, err
}

// errFormerIssuer is a current certificate from another issuer's CA, so that there is nothing to update.
var errFormerIssuer = errors.New("the current certificate is another CA's")

var errRevoked = errors.New("the current certificate is revoked")

func checkUpdatable(issuer *issuers.Issuer, secret *corev1.Secret, certificate *cmapi.Certificate, requested policy.Identity, now time.Time) error {
	current, err := currentSigner(secret, certificate)
	if err != nil {
		return err
	}
	if MarkedRevoked(secret, current.Chain[0]) {
		return errRevoked
	}
	ref, annotations := certificate.Spec.IssuerRef, secret.Annotations
	ours := annotations[cmapi.IssuerNameAnnotationKey] == ref.Name &&
		annotations[cmapi.IssuerKindAnnotationKey] == ref.Kind && annotations[cmapi.IssuerGroupAnnotationKey] == ref.Group
	refusal := policy.CheckKeyUpdate(current.Chain[0], requested, now)
	if ours && (refusal != nil || issuer.Client == nil) {
		return refusal
	}
	untrusted := errFormerIssuer
	if issuer.Client != nil {
		_, untrusted = issuer.Client.Verify(current.Chain, now)
	}
	switch {
	case untrusted == nil:
		return refusal
	case ours:
		return policy.RefuseKeyUpdate("the current certificate does not chain to cmpTrust, so it may be a former CA's: %v", untrusted)
	case annotations[cmapi.IssuerNameAnnotationKey] == "":
		return policy.RefuseKeyUpdate("Secret %s holds a temporary certificate, or one that no issuer put there", secret.Name)
	}
	return errFormerIssuer
}
