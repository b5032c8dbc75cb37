package signer

import (
	"context"
	"encoding/hex"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// arm prepares a request that the CA provably does not have, from the issuer as it is now.
// It leaves the transaction in phase Sent, to be saved before the send.
func (r *run) arm(ctx context.Context) error {
	status, operation, now := r.status(), r.transaction.Spec.Operation, r.now()
	if err := r.followProofOfPossession(ctx); err != nil {
		return err
	}
	protector, err := r.protector(ctx)
	if err != nil {
		return err
	}
	if operation == v1alpha1.OperationKUR {
		current := r.keys.current.Chain[0]
		if why := notValid(current, now); why != "" {
			return failed(ReasonKURRefused, "the current certificate %s before the CA took the KUR. %s", why, howToRetry)
		}
		// Within the same second the CA would repeat the validity, which we would have to refuse.
		if next := current.NotBefore.Add(time.Second); now.Before(next) {
			return &Problem{Reason: ReasonWaitingForCA, Quiet: true, until: next}
		}
	}
	url := r.authority.URL(operation)
	if backup := r.backupFor(url); backup != "" && r.pauses.undeliverable(r.authority, url, now) {
		url = backup
	}
	if err := r.pass(url); err != nil {
		return err
	}

	next := v1alpha1.TransactionStatus{
		Phase: v1alpha1.PhaseSent, TransactionID: status.TransactionID, URL: url, SenderNonce: pkicmp.NewNonce(),
		SentAt:          new(metav1.NewTime(now).Rfc3339Copy()),
		ImplicitConfirm: r.authority.Spec.Protocol.Confirmation == v1alpha1.ConfirmationImplicit,
	}
	// A protected error has used the ID up, RFC 9483 section 3.6.4.
	if r.reusedID = next.TransactionID != "" && Reason(status.Reason) != ReasonTurnedAway; !r.reusedID {
		next.TransactionID = hex.EncodeToString(pkicmp.NewNonce())
	}
	request, err := r.compose(&next, protector)
	if err != nil {
		return err
	}
	*status, r.unsent = next, true
	*r.outgoing() = request
	return nil
}

// outgoing is where the encoded request is kept. Under implicit confirmation it is never sent again, and
// the transaction is never updated, so storing it would only leave a signed request there for anyone to replay.
func (r *run) outgoing() *[]byte {
	if r.status().ImplicitConfirm {
		return &r.unstored
	}
	return &r.status().Request
}

func (r *run) backupFor(url string) string {
	if endpoint := &r.authority.Spec.Endpoint; url == endpoint.URL && url != endpoint.BackupURL {
		return endpoint.BackupURL
	}
	return ""
}

// enroll sends the stored request: for the first time, or again because its answer was lost.
func (r *run) enroll(ctx context.Context) error {
	status := r.status()
	if !r.unsent {
		if status.ImplicitConfirm {
			return r.outcomeUnknown("the controller stopped while the request was under way, and under implicit confirmation it is not sent again")
		}
		if r.overdue() {
			return r.outcomeUnknown("no answer came within %s", r.maximumDuration())
		}
		if err := r.pass(status.URL); err != nil {
			return err
		}
	}
	protector, err := r.protector(ctx)
	if err != nil {
		return err
	}
	der, fits := sealStored(*r.outgoing(), protector)
	if !fits {
		// Under the same ID and nonce, so that the CA can still tell it for a repeat.
		*r.outgoing(), err = r.compose(status, protector)
		return err
	}

	answer, delivery, problem := r.send(ctx, der, protector)
	switch {
	case problem == nil:
		return r.receive(ctx, answer)
	case !r.unsent:
		return r.answerLost(problem)
	case delivery == pkicmp.NotDelivered && r.backupFor(status.URL) != "":
		status.URL = r.backupFor(status.URL)
		return nil
	}
	return r.turnedAway(problem)
}

// turnedAway records that the CA does not have the request, which can then wait for as long as it takes.
func (r *run) turnedAway(problem *Problem) error {
	r.record(v1alpha1.PhaseTurnedAway, problem)
	r.status().SentAt, r.status().SignerChain, r.unsent = nil, nil, false
	return problem
}

// answerLost decides about a request that the CA may have served.
func (r *run) answerLost(problem *Problem) error {
	if r.status().ImplicitConfirm {
		return r.outcomeUnknown("%s, and under implicit confirmation the request is not sent again", problem.Message)
	}
	return r.stillTrying(problem)
}

// stillTrying is a Problem in a transaction that has to stay with its endpoint.
func (r *run) stillTrying(problem *Problem) *Problem {
	return pending(problem.Reason, "%s. Transaction %s may have reached that CA, so it is repeated there and nowhere else; "+
		"to give it up, delete this request", problem.Message, r.status().TransactionID)
}
