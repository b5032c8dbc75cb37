package signer

import (
	"reflect"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

func stored(status v1alpha1.TransactionStatus) *v1alpha1.CMPTransaction {
	return &v1alpha1.CMPTransaction{Spec: v1alpha1.TransactionSpec{Operation: v1alpha1.OperationKUR}, Status: status}
}

func TestEveryFieldOfTheStateIsStored(t *testing.T) {
	at := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	state := transaction.State{
		Request: pkicmp.TypeKUR, Phase: transaction.Rejecting, ID: []byte{1}, IDReused: true, URL: "https://ca.example.com",
		SentAt: at, MessageTime: at.Add(time.Second), Salt: []byte{2}, SendCount: 3, RepeatAt: at.Add(time.Millisecond), ImplicitConfirm: true,
		SenderNonce: []byte{3}, PeerNonce: []byte{4}, PeerName: pkicmp.CommonName("CA"), SignerChain: [][]byte{{5}}, CertReqID: -1,
		Delay: &transaction.Delay{CertReqID: -1, RequestNonce: []byte{6}, NextPollAt: at.Add(time.Minute)}, Polls: 7,
		Response: []byte{8}, Certificate: transaction.Certificate{Serial: "09", Hash: []byte{10}, HashAlg: []byte{11}},
		ReceivedAt: at.Add(time.Microsecond), ConfirmBy: at.Add(time.Hour), ConfirmCount: 2, UnverifiedCount: 1, Reason: "Why", Message: "because",
	}
	for field, value := range reflect.ValueOf(state).Fields() {
		if value.IsZero() {
			t.Errorf("this test does not set %s", field.Name)
		}
	}
	if got := stateOf(stored(statusOf(&state))); !reflect.DeepEqual(got, state) {
		t.Errorf("read back as\n%+v\nwant\n%+v", got, state)
	}
}

func TestTransactionOfTheFirstReleaseCountsAsSentOnce(t *testing.T) {
	sentAt := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	request := &pkicmp.Message{Header: pkicmp.Header{Version: 2, Time: sentAt, Recipient: pkicmp.CommonName("CA")}, Body: &pkicmp.PollRequest{IDs: []int64{0}}}
	der, err := request.Seal(testca.MAC())
	if err != nil {
		t.Fatal(err)
	}
	state := stateOf(stored(v1alpha1.TransactionStatus{
		Phase: v1alpha1.PhaseSent, TransactionID: "0a", URL: "https://ca.example.com/cmp?token=secret", SentAt: new(metav1.NewTime(sentAt)), Request: der,
	}))
	if state.SendCount != 1 || !state.MessageTime.Equal(sentAt) || len(state.Salt) == 0 || !state.PeerName.Same(request.Header.Recipient) {
		t.Errorf("the request cannot be repeated from %+v", state)
	}
	if status := statusOf(&state); status.URL != "https://ca.example.com/cmp" || status.Request != nil {
		t.Errorf("the next write keeps the query or the request: %+v", status)
	}
}
