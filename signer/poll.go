package signer

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// delayIn returns what an answer says about waiting, if that is what it says. RFC 9483 section 4.4.
func (r *run) delayIn(answer *pkicmp.Message) (pkicmp.PollWait, bool) {
	switch body := answer.Body.(type) {
	case *pkicmp.ErrorReport:
		return pkicmp.PollWait{ID: -1}, body.StatusInfo.Status == pkicmp.Waiting
	case *pkicmp.CertResponses:
		if len(body.Responses) == 1 && body.Responses[0].StatusInfo.Status == pkicmp.Waiting {
			return pkicmp.PollWait{ID: body.Responses[0].ID}, true
		}
	case *pkicmp.PollResponse:
		if delay := r.status().Delay; delay != nil && len(body.Waits) == 1 {
			return pkicmp.PollWait{ID: delay.CertReqID, CheckAfter: body.Waits[0].CheckAfter}, true
		}
	}
	return pkicmp.PollWait{}, false
}

// postpone schedules the next poll. The first may go at once.
func (r *run) postpone(answer *reply, wait pkicmp.PollWait) {
	status, limits, next := r.status(), &r.authority.Spec.Transaction, r.now()
	if status.Delay == nil {
		status.Delay = &v1alpha1.Delay{CertReqID: wait.ID, RequestNonce: status.SenderNonce}
	} else {
		longest := limits.MaximumPollInterval.Value()
		asked := time.Duration(min(max(wait.CheckAfter, 0), int64(longest/time.Second)+1)) * time.Second
		next = next.Add(min(max(asked, limits.MinimumPollInterval.Value()), longest))
		status.Polls++
	}
	status.Delay.NextPollAt = metav1.NewMicroTime(next.Truncate(time.Microsecond))
	r.advance(answer)
}

// exhausted names the limit that the transaction has reached, or returns "".
func (r *run) exhausted() string {
	if limit := r.authority.Spec.Transaction.MaximumPolls; limit != nil && r.status().Delay != nil && r.status().Polls >= *limit {
		return fmt.Sprintf("transaction.maximumPolls (%d)", *limit)
	}
	if r.overdue() {
		return r.maximumDuration()
	}
	return ""
}

// poll asks for a delayed certificate.
func (r *run) poll(ctx context.Context) error {
	if limit := r.exhausted(); limit != "" {
		return failed(ReasonTimedOut, "the CA did not finish transaction %s within %s; withdraw it there. %s", r.status().TransactionID, limit, howToRetry)
	}
	answer, err := r.pollWhenDue(ctx)
	if err != nil {
		return err
	}
	return r.receive(ctx, answer)
}

func (r *run) pollWhenDue(ctx context.Context) (*reply, error) {
	delay := r.status().Delay
	if r.now().Before(delay.NextPollAt.Time) {
		problem := pending(ReasonWaitingForCA, "the CA has queued transaction %s, perhaps for someone's approval", r.status().TransactionID)
		problem.until = delay.NextPollAt.Time
		return nil, problem
	}
	return r.followUp(ctx, &pkicmp.PollRequest{IDs: []int64{delay.CertReqID}})
}
