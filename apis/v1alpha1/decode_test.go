package v1alpha1

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
)

func TestOneBadIssuerHidesNoOther(t *testing.T) {
	var list CMPIssuerList
	if err := json.Unmarshal([]byte(`{"items": [
		{"spec": {"protocol": {"p10crResponseCertReqId": 99999999999, "recipient": "CN=A"}}},
		{"spec": {}, "status": {"conditions": [{"lastTransitionTime": "2027-01-01t00:00:00z"}]}},
		{"spec": {"protocol": {"recipient": "CN=C"}}, "status": {"effective": {"renewal": "KUR"}}}]}`), &list); err != nil {
		t.Fatal(err)
	}
	number, date, sound := list.Items[0], list.Items[1], list.Items[2]
	if mistyped := number.Spec.Mistyped; mistyped == nil || mistyped.Path != "protocol.p10crResponseCertReqId" || number.Spec.Protocol.Recipient != "CN=A" {
		t.Errorf("the number was read as %+v", number.Spec)
	}
	if len(date.Status.Conditions) > 0 || sound.Spec.Mistyped != nil || sound.Status.Effective.Renewal != OperationKUR {
		t.Errorf("the others were read as %+v and %+v", date, sound)
	}
}
