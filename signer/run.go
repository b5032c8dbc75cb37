package signer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const howToRetry = "cert-manager tries again after its back-off; to try now, run cmctl renew, or make a new request"

// run is one call of Sign.
type run struct {
	*Signer
	*session
	request   *Request
	issuer    *issuerState
	authority *Authority
	csr       *csr
	started   time.Time
	// keys are good for one message.
	keys *workloadKeys
	// issued is set by the step that finishes the transaction.
	issued *Issued
}

func (r *run) status() *v1alpha1.TransactionStatus { return &r.transaction.Status }

// drive takes steps until one finishes, fails or has to wait. Each step's changes are saved before the next.
func (r *run) drive(ctx context.Context) (issued *Issued, err error) {
	r.pausedAt = ""
	if r.csr, err = r.request.parseCSR(); err != nil {
		return nil, err
	}
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	for {
		saveErr := r.save(ctx)
		switch {
		case errors.Is(saveErr, errSuperseded):
		case saveErr != nil:
			return nil, saveErr
		case err != nil:
			return nil, err
		}
		if err = r.step(ctx); r.issued != nil {
			return r.issued, nil // The request's status is the last write.
		}
		if problem, ok := errors.AsType[*Problem](err); ok && problem.Final {
			r.record(v1alpha1.PhaseFailed, problem)
		}
	}
}

func (r *run) step(ctx context.Context) error {
	switch status := r.status(); status.Phase {
	case v1alpha1.PhaseTurnedAway:
		return r.arm(ctx)
	case v1alpha1.PhaseSent:
		return r.enroll(ctx)
	case v1alpha1.PhasePolling:
		return r.poll(ctx)
	case v1alpha1.PhaseUnverified:
		return r.reverify(ctx)
	case v1alpha1.PhaseUntrusted:
		return r.rechain(ctx)
	case v1alpha1.PhaseIssued:
		return r.confirm(ctx)
	case v1alpha1.PhaseRejecting:
		return r.reject(ctx)
	case v1alpha1.PhaseFailed:
		return r.recorded()
	}
	return fmt.Errorf("the transaction is in phase %q, which this version does not know", r.status().Phase)
}

// open resumes the request's transaction or creates it. A new request is not looked up first:
// the Create finds out at no extra cost.
func (r *run) open(ctx context.Context) error {
	if r.transaction != nil {
		return nil
	}
	if r.saved != nil {
		if found, err := r.load(ctx); found || err != nil {
			return err
		}
		r.saved = nil
	}
	err := r.create(ctx)
	if ReasonOf(err) == "" || r.noneStored {
		return err
	}
	// What stops a new transaction need not stop one that an earlier process began. Even a refused
	// Create says nothing of that, because admission comes before storage.
	if found, loadErr := r.load(ctx); found || loadErr != nil {
		return loadErr
	}
	r.noneStored = true
	return err
}

// create keeps no transaction that was refused, so that the next one follows the issuer as it is then.
func (r *run) create(ctx context.Context) error {
	notes, err := r.begin(ctx)
	if err != nil {
		r.transaction = nil
		return err
	}
	switch err := r.save(ctx); {
	case errors.Is(err, errSuperseded):
		return nil
	case ReasonOf(err) != "":
		r.transaction = nil
		return err
	case err != nil:
		return err // It may be stored, and only we know that it was not sent.
	}
	for _, note := range notes {
		r.request.Notify(note)
	}
	return nil
}

func (r *run) begin(ctx context.Context) ([]Note, error) {
	if err := r.admit(); err != nil {
		return nil, err
	}
	operation, notes, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	r.transaction = r.newTransaction(operation)
	return notes, r.arm(ctx)
}

// record enters a phase that has a reason.
func (r *run) record(phase v1alpha1.Phase, problem *Problem) {
	status := r.status()
	status.Phase, status.Reason, status.Message = phase, string(problem.Reason), problem.Message
	status.Request, status.Answer, status.Delay = nil, nil, nil
}

// recorded is the failure that the transaction holds.
func (r *run) recorded() *Problem { return failed(Reason(r.status().Reason), "%s", r.status().Message) }

// deadline is when maximumDuration runs out, or zero while the CA does not have the request.
func (r *run) deadline() time.Time {
	if r.transaction == nil || r.authority == nil || r.status().SentAt == nil {
		return time.Time{}
	}
	// SentAt is rounded down.
	return r.status().SentAt.Add(r.authority.Spec.Transaction.MaximumDuration.Value() + time.Second)
}

func (r *run) overdue() bool { return !r.now().Before(r.deadline()) }

func (r *run) maximumDuration() string {
	return fmt.Sprintf("transaction.maximumDuration (%s)", r.authority.Spec.Transaction.MaximumDuration)
}

func (r *run) outcomeUnknown(format string, args ...any) *Problem {
	return failed(ReasonOutcomeUnknown, "outcome unknown: %s. The CA at %s may have issued a certificate in transaction %s: look for it there, "+
		"and revoke it if so. %s", fmt.Sprintf(format, args...), pkicmp.DisplayURL(r.status().URL), r.status().TransactionID, howToRetry)
}
