package signer

import (
	"encoding/hex"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

func requestType(operation v1alpha1.Operation) pkicmp.BodyType {
	switch operation {
	case v1alpha1.OperationIR:
		return pkicmp.TypeIR
	case v1alpha1.OperationCR:
		return pkicmp.TypeCR
	case v1alpha1.OperationKUR:
		return pkicmp.TypeKUR
	case operationRevoke:
		return pkicmp.TypeRR
	default:
		return pkicmp.TypeP10CR
	}
}

// statusOf is a state as it is stored. Times are cut to what the API server keeps.
func statusOf(state *transaction.State) v1alpha1.TransactionStatus {
	status := v1alpha1.TransactionStatus{
		Phase: v1alpha1.Phase(state.Phase), TransactionID: hex.EncodeToString(state.ID), IDReused: state.IDReused, URL: state.URL,
		SentAt: seconds(state.SentAt), MessageTime: seconds(state.MessageTime), Salt: state.Salt,
		SendCount: state.SendCount, RepeatAt: microseconds(state.RepeatAt), ImplicitConfirm: state.ImplicitConfirm,
		SenderNonce: state.SenderNonce, PeerNonce: state.PeerNonce, PeerName: state.PeerName,
		SignerChain: state.SignerChain, CertReqID: state.CertReqID, Polls: state.Polls,
		Response: state.Response, Chain: state.Certificate.Chain, SerialNumber: state.Certificate.Serial,
		ReceivedAt: microseconds(state.ReceivedAt), ConfirmBy: seconds(state.ConfirmBy),
		ConfirmCount: state.ConfirmCount, UnverifiedCount: state.UnverifiedCount,
		Reason: string(state.Reason), Message: state.Message,
	}
	if len(status.Chain) == 0 {
		status.CertHash, status.CertHashAlg = state.Certificate.Hash, state.Certificate.HashAlg
	}
	if delay := state.Delay; delay != nil {
		status.Delay = &v1alpha1.Delay{
			CertReqID: delay.CertReqID, RequestNonce: delay.RequestNonce, NextPollAt: metav1.NewMicroTime(delay.NextPollAt.Truncate(time.Microsecond)),
		}
	}
	return status
}

func stateOf(record *v1alpha1.CMPTransaction) transaction.State {
	status := &record.Status
	state := transaction.State{
		Request: requestType(record.Spec.Operation),
		Phase:   transaction.Phase(status.Phase), IDReused: status.IDReused, URL: status.URL,
		SentAt: fromSeconds(status.SentAt), MessageTime: fromSeconds(status.MessageTime), Salt: status.Salt,
		SendCount: status.SendCount, RepeatAt: fromMicroseconds(status.RepeatAt), ImplicitConfirm: status.ImplicitConfirm,
		SenderNonce: status.SenderNonce, PeerNonce: status.PeerNonce, PeerName: status.PeerName,
		SignerChain: status.SignerChain, CertReqID: status.CertReqID, Polls: status.Polls,
		Response:    status.Response,
		Certificate: transaction.Certificate{Serial: status.SerialNumber, Hash: status.CertHash, HashAlg: status.CertHashAlg},
		ReceivedAt:  fromMicroseconds(status.ReceivedAt), ConfirmBy: fromSeconds(status.ConfirmBy),
		ConfirmCount: status.ConfirmCount, UnverifiedCount: status.UnverifiedCount,
		Reason: problem.Reason(status.Reason), Message: status.Message,
	}
	state.ID, _ = hex.DecodeString(status.TransactionID) // One that is no hexadecimal matches no response.
	if len(status.Chain) > 0 {
		state.Certificate = ca.Identify(status.Chain[0])
		state.Certificate.Chain = status.Chain
	}
	if delay := status.Delay; delay != nil {
		state.Delay = &transaction.Delay{CertReqID: delay.CertReqID, RequestNonce: delay.RequestNonce, NextPollAt: delay.NextPollAt.Time}
	}
	if status.SendCount == 0 && status.SentAt != nil {
		migrateUncounted(&state, status)
	}
	return state
}

// migrateUncounted completes a transaction of the first release, which counted no sends and stored the request whole.
func migrateUncounted(state *transaction.State, status *v1alpha1.TransactionStatus) {
	state.SendCount, state.URL = 1, pkicmp.DisplayURL(status.URL)
	if request, err := pkicmp.Parse(status.Request); err == nil {
		state.MessageTime, state.Salt, state.PeerName = request.Header.Time, request.MACSalt(), request.Header.Recipient
	}
	switch state.Phase {
	case transaction.Issued:
		state.ConfirmCount = 1
	case transaction.Rejecting:
		state.Certificate.Chain = nil
	default:
	}
}

func seconds(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return new(metav1.NewTime(at.Truncate(time.Second)))
}

func microseconds(at time.Time) *metav1.MicroTime {
	if at.IsZero() {
		return nil
	}
	return new(metav1.NewMicroTime(at.Truncate(time.Microsecond)))
}

func fromSeconds(at *metav1.Time) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.Time
}

func fromMicroseconds(at *metav1.MicroTime) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.Time
}
