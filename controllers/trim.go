package controllers

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	apiutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// A tenant can put a megabyte in almost any field of a request or a Certificate. The cache keeps
// no more of each than can be right, in bytes.
const (
	longestName = 300
	// longestCSR is more than cert-manager's decoder takes, so one that was cut short is refused.
	longestCSR     = 40 << 10
	longestStatus  = 8 << 10
	longestRenewal = 4 << 10
)

// partialStatus is an annotation that exists only in the cache, on a request whose status must not be written back.
const partialStatus = "cmp-issuer.io/partial-status"

var readAnnotations = []string{
	cmapi.CertificateRequestRevisionAnnotationKey, cmapi.CertificateRequestPrivateKeyAnnotationKey,
	v1alpha1.CertProfileAnnotation, v1alpha1.CredentialsKey, partialStatus,
}

func clip(text string) string {
	if len(text) <= longestName {
		return text
	}
	return strings.Clone(text[:longestName])
}

func clipReference(ref cmmeta.IssuerReference) cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Group: ref.Group, Kind: clip(ref.Kind), Name: clip(ref.Name)}
}

func exceeds(value any, limit int) bool {
	encoded, _ := json.Marshal(value) // It was decoded a moment ago.
	return len(encoded) > limit
}

// trimRequest keeps the annotations that we read, and the controlling owner.
func trimRequest(request *metav1.ObjectMeta) {
	annotations, owner := map[string]string{}, metav1.GetControllerOfNoCopy(request)
	for _, name := range readAnnotations {
		if value, ok := request.Annotations[name]; ok {
			annotations[name] = clip(value)
		}
	}
	request.Annotations, request.Labels, request.Finalizers, request.OwnerReferences = annotations, nil, nil, nil
	if request.GenerateName = clip(request.GenerateName); owner != nil {
		request.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: clip(owner.APIVersion), Kind: clip(owner.Kind), Name: clip(owner.Name), UID: types.UID(clip(string(owner.UID))), Controller: new(true),
		}}
	}
}

func trimCertificateRequest(request *cmapi.CertificateRequest) {
	trimRequest(&request.ObjectMeta)
	spec := request.Spec
	request.Spec = cmapi.CertificateRequestSpec{
		IssuerRef: clipReference(spec.IssuerRef), Request: spec.Request, IsCA: spec.IsCA, Duration: spec.Duration, Username: clip(spec.Username),
	}
	if len(spec.Request) > longestCSR {
		request.Spec.Request = bytes.Clone(spec.Request[:longestCSR])
	}
	for _, usage := range spec.Usages { // The schema knows two dozen.
		if !slices.Contains(request.Spec.Usages, usage) {
			request.Spec.Usages = append(request.Spec.Usages, usage)
		}
	}
	if !exceeds(&request.Status, longestStatus) {
		return
	}
	var kept []cmapi.CertificateRequestCondition
	for _, decision := range []cmapi.CertificateRequestConditionType{cmapi.CertificateRequestConditionApproved, cmapi.CertificateRequestConditionDenied} {
		if c := apiutil.GetCertificateRequestCondition(request, decision); c != nil {
			kept = append(kept, cmapi.CertificateRequestCondition{Type: c.Type, Status: c.Status, Reason: clip(c.Reason), Message: clip(c.Message)})
		}
	}
	request.Status, request.Annotations[partialStatus] = cmapi.CertificateRequestStatus{Conditions: kept}, "true"
}

// trimRenewal drops the windows if there are more than anyone needs. They only sharpen the guard against storms.
func trimRenewal(renewal *cmapi.CertificateRenewal) *cmapi.CertificateRenewal {
	if renewal == nil || !exceeds(renewal, longestRenewal) {
		return renewal
	}
	return &cmapi.CertificateRenewal{Policy: renewal.Policy}
}
