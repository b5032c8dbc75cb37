package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/validation"
)

// Choice is the operation for a Certificate's next revision.
type Choice struct {
	Operation v1alpha1.Operation
	// Fallback says why KUR gave way to the initial operation, if renewalFallback made it.
	Fallback string

	// current is the Secret whose certificate a KUR replaces.
	current *corev1.Secret
}

// Forecast says how a Certificate would be renewed now, or returns the Problem that would block it.
// It cannot check the request and the staged key, which do not exist yet.
func (a *Authority) Forecast(ctx context.Context, reader client.Reader, certificate *cmapi.Certificate, now time.Time) (Choice, error) {
	subject, altNames, err := validation.RequestedNames(certificate)
	if err != nil {
		return Choice{}, failed(ReasonInvalidRequest, "the Certificate's spec yields no CSR: %s", pkicmp.Plain(err.Error(), 300))
	}
	return a.choose(ctx, reader, certificate, identity{subject, altNames}, now)
}

// choose reads the current Secret only if renewal is by KUR. With a Problem, the Choice is what it blocks.
func (a *Authority) choose(ctx context.Context, reader client.Reader, certificate *cmapi.Certificate, requested identity, now time.Time) (Choice, error) {
	protocol := &a.Spec.Protocol
	initial, first := Choice{Operation: protocol.InitialEnrollment}, nextRevision(certificate) == 1
	if protocol.Renewal != v1alpha1.OperationKUR {
		return Choice{Operation: a.operationFor(nextRevision(certificate))}, nil
	}

	current, err := readSecret(ctx, reader, client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName})
	if ReasonOf(err) == ReasonSecretNotFound {
		err = refuseKUR("Secret %s with the current certificate does not exist", certificate.Spec.SecretName)
	}
	if err == nil {
		err = a.checkUpdatable(current, certificate, requested, now)
	}
	problem, isProblem := errors.AsType[*Problem](err)
	switch {
	case errors.Is(err, errOtherCA), isProblem && first: // Revision 1 has a certificate only after a restore.
		return initial, nil
	case isProblem && problem.Reason == ReasonKURRefused && protocol.RenewalFallback == v1alpha1.FallbackInitialEnrollment:
		initial.Fallback = problem.Message
		return initial, nil
	case isProblem && problem.Reason == ReasonKURRefused:
		problem.Message += ". Set the issuer's renewalFallback to InitialEnrollment, undo the change, " +
			"or delete both the Certificate and its Secret to enroll anew"
	}
	return Choice{Operation: v1alpha1.OperationKUR, current: current}, err
}

func (a *Authority) operationFor(revision int) v1alpha1.Operation {
	if revision > 1 {
		return a.Spec.Protocol.Renewal
	}
	return a.Spec.Protocol.InitialEnrollment
}

// errOtherCA is a current certificate that this CA did not issue, so that there is nothing to update.
var errOtherCA = errors.New("the current certificate is another CA's")

func (a *Authority) checkUpdatable(secret *corev1.Secret, certificate *cmapi.Certificate, requested identity, now time.Time) error {
	if err := checkCurrentSecret(secret, certificate); err != nil {
		return err
	}
	current, err := currentSigner(secret)
	if err != nil {
		return err
	}
	ref, annotations := certificate.Spec.IssuerRef, secret.Annotations
	ours := annotations[cmapi.IssuerNameAnnotationKey] == ref.Name &&
		annotations[cmapi.IssuerKindAnnotationKey] == ref.Kind && annotations[cmapi.IssuerGroupAnnotationKey] == ref.Group
	if !ours || nextRevision(certificate) == 1 {
		if _, err := a.Chain(current.Chain[0], current.Chain[1:], now); err != nil {
			if annotations[cmapi.IssuerNameAnnotationKey] == "" {
				return refuseKUR("Secret %s holds a temporary certificate, or one that no issuer put there", secret.Name)
			}
			return errOtherCA
		}
	}
	return checkKUR(current.Chain[0], requested, now)
}

// checkKUR refuses what the CA would, before it is asked.
func checkKUR(current *x509.Certificate, requested identity, now time.Time) error {
	if why := notValid(current, now); why != "" {
		return refuseKUR("the current certificate %s", why)
	}
	if !maySign(current) {
		return refuseKUR("the current certificate's key usage lacks digitalSignature, so it cannot sign the request")
	}
	certified, err := identityOf(current)
	if err != nil {
		return refuseKUR("the current certificate's SANs cannot be read")
	}
	if !requested.subject.Same(certified.subject) {
		return refuseKUR("the subject would change from %s to %s", certified.subject.Quoted(), requested.subject.Quoted())
	}
	if changes := requested.altNameChanges(certified, "gain", "lose"); changes != "" {
		return refuseKUR("the SANs would %s", changes)
	}
	return nil
}

func refuseKUR(format string, args ...any) *Problem {
	return blocked(ReasonKURRefused, "cannot renew by KUR: "+format, args...)
}

// plan chooses the operation and loads the keys that it needs. Its notes are told once the transaction exists.
func (r *run) plan(ctx context.Context) (v1alpha1.Operation, []Note, error) {
	protocol, request := &r.authority.Spec.Protocol, r.request.CertificateRequest
	initial := protocol.InitialEnrollment
	switch {
	case request == nil && protocol.ReadsWorkloadKey(initial):
		return v1alpha1.OperationP10CR, nil, nil // Nobody gives us a Kubernetes CSR's key.
	case request == nil:
		return initial, nil, nil
	case OwnerOf(request) == nil && protocol.ReadsWorkloadKey(initial):
		return initial, nil, noKeyFor(initial)
	case OwnerOf(request) == nil:
		return initial, nil, nil
	}

	var notes []Note
	if err := r.checkRequest(); err != nil {
		operation := r.authority.operationFor(revisionOf(request))
		if protocol.ReadsWorkloadKey(operation) {
			return operation, nil, err
		}
		if problem := r.checkAuthor(); problem != nil && protocol.Renewal == v1alpha1.OperationKUR {
			notes = append(notes, warning(ReasonKURAtRisk, "Renewal by KUR %s", problem.Message))
		}
		return operation, notes, nil
	}

	choice, err := r.authority.choose(ctx, r.Live, r.request.Certificate, r.csr.identity, r.now())
	if choice.Fallback != "" {
		notes = append(notes, warning(ReasonRenewalFallback, "Using %s, as renewalFallback allows: %s", choice.Operation, choice.Fallback))
	}
	if err == nil && protocol.ReadsWorkloadKey(choice.Operation) {
		r.keys, err = r.loadKeys(ctx, choice.current, "")
	}
	if ReasonOf(err) != "" && choice.current != nil && revisionOf(request) == 1 && !protocol.ReadsWorkloadKey(initial) {
		r.keys = nil
		return initial, notes, nil
	}
	return choice.Operation, notes, err
}

func noKeyFor(operation v1alpha1.Operation) *Problem {
	return failed(ReasonInvalidRequest, "%s needs the workload's key, but no Certificate owns this request; "+
		"use an issuer with initialEnrollment: P10CR, or with proofOfPossession: RAVerified", operation)
}

// followProofOfPossession lets an IR or CR that the CA does not have follow a change of proofOfPossession.
func (r *run) followProofOfPossession(ctx context.Context) (err error) {
	spec, request := &r.transaction.Spec, r.request.CertificateRequest
	switch reads := r.authority.Spec.Protocol.ReadsWorkloadKey(spec.Operation); {
	case !reads:
		spec.ConfigurationDigest, r.keys = "", nil
	case spec.ConfigurationDigest != "":
	case request == nil || OwnerOf(request) == nil:
		return noKeyFor(spec.Operation)
	default:
		if err = r.checkRequest(); err == nil {
			r.keys, err = r.loadKeys(ctx, nil, "")
		}
		if err == nil {
			spec.ConfigurationDigest = r.keys.digest
		}
	}
	return err
}
