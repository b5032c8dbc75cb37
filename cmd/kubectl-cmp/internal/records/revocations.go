package records

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// Revocations are what a namespace itself shows of revoked certificates: its CMPRevocations, and the
// controller's Warnings on its Certificates. A tenant can forge the latter, so they never stand in for asking the CA.
type Revocations struct {
	bySerial map[string][]*v1alpha1.CMPRevocation
	warned   map[warning]bool
}

type warning struct{ certificate, serial string }

// ReadRevocations leaves out what the user may not read.
func ReadRevocations(ctx context.Context, cluster *kube.Cluster, namespace string) (*Revocations, error) {
	r := &Revocations{bySerial: map[string][]*v1alpha1.CMPRevocation{}, warned: map[warning]bool{}}
	revocationsErr := kube.EachPage(ctx, cluster, func(page *v1alpha1.CMPRevocationList) {
		for _, revocation := range page.Items {
			if serial, err := inventory.ParseSerial(revocation.Spec.SerialNumber); err == nil && revocation.Status.Phase == v1alpha1.RevocationRevoked {
				r.bySerial[serial] = append(r.bySerial[serial], &revocation)
			}
		}
	}, client.InNamespace(namespace))
	eventsErr := kube.EachPage(ctx, cluster, func(page *corev1.EventList) {
		for _, event := range page.Items {
			r.warned[warning{event.InvolvedObject.Name, event.Annotations[v1alpha1.SerialNumberAnnotation]}] = true
		}
	}, client.InNamespace(namespace), client.MatchingFields{"reason": string(problem.CertificateRevoked)})
	return r, errors.Join(client.IgnoreNotFound(kube.UnlessForbidden(revocationsErr)), kube.UnlessForbidden(eventsErr))
}

// Of returns nil if nothing shows that a Certificate's certificate is revoked. A Warning tells neither when nor why.
func (r *Revocations) Of(known Known, certificate string) *v1alpha1.Revoked {
	for _, revocation := range r.bySerial[known.Spec.SerialNumber] {
		status := &revocation.Status
		done := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionRevoked)
		// Two CAs may use one serial number.
		if done != nil && status.Target != nil && status.Target.NotAfter.Equal(&known.Spec.NotAfter) {
			return &v1alpha1.Revoked{Reason: revocation.Spec.Reason, Time: done.LastTransitionTime, By: client.ObjectKeyFromObject(revocation).String()}
		}
	}
	if r.warned[warning{certificate, known.Spec.SerialNumber}] {
		return &v1alpha1.Revoked{}
	}
	return nil
}
