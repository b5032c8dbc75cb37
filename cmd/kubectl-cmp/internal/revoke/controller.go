package revoke

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// askController sets the result, or returns why the controller cannot serve this certificate.
func (v *Revoker) askController(ctx context.Context, r *Revocation) (unserved error) {
	request := v.requestFor(r)
	err := v.submit(ctx, request)
	if home := r.known.Namespace; err != nil && r.known.Recorded && home != request.Namespace {
		// A cluster issuer's records outlive their namespace, and can be revoked from where they are.
		atHome := v.requestFor(r)
		atHome.Namespace, atHome.Spec.KeySecretName = home, ""
		if v.submit(ctx, atHome) == nil {
			request, err = atHome, nil
		}
	}
	if err != nil {
		return kube.MayNot(err, "create CMPRevocations in namespace %s", request.Namespace)
	}
	before := request.Status.Phase
	r.Request = client.ObjectKeyFromObject(request).String()
	condition, err := v.await(ctx, r, request)
	if target := request.Status.Target; target != nil && r.NotAfter.IsZero() {
		r.NotAfter, r.Issuer = target.NotAfter.UTC(), target.IssuerRef.Kind+" "+target.IssuerRef.Name
	}
	switch phase, reason := request.Status.Phase, problem.Reason(condition.Reason); {
	case phase == v1alpha1.RevocationRevoked && (before == phase || reason == problem.AlreadyRevoked):
		r.Result = AlreadyRevoked
	case phase == v1alpha1.RevocationRevoked:
		r.Result = Revoked
	case phase == v1alpha1.RevocationExpired:
		r.Result = Expired
	case phase == v1alpha1.RevocationFailed:
		r.end(Failed, condition.Message)
	case apierrors.IsNotFound(err):
		r.end(Failed, "CMPRevocation "+r.Request+" was deleted before it was finished")
	case err != nil:
		r.end(Pending, "its progress cannot be read: "+err.Error())
	case reason == problem.NotRecorded:
		r.Request = ""
		return errors.Join(errors.New("the controller has no record of this certificate for namespace "+request.Namespace), v.Cluster.Client.Delete(ctx, request))
	case reason == problem.WaitingForCA:
		r.end(Queued, condition.Message)
	default:
		r.end(Pending, cmp.Or(condition.Message, "the controller has not taken it up; see whether that is running"))
	}
	return nil
}

// requestFor gives the same name for the same certificate, so that a second run finds the first one's.
func (v *Revoker) requestFor(r *Revocation) *v1alpha1.CMPRevocation {
	known := &r.known.Spec
	spec := v1alpha1.RevocationSpec{SerialNumber: known.SerialNumber, Fingerprint: known.Fingerprint, Reason: r.Reason}
	if r.known.Recorded || v.Issuer.Name != "" { // A Secret's annotations may be wrong.
		spec.IssuerRef = &v1alpha1.IssuerRef{Kind: known.IssuerRef.Kind, Name: known.IssuerRef.Name}
	}
	// The controller finds the key in the Certificate's own Secret by itself.
	if holder := cmp.Or(r.kept, r.secret); r.key != nil && holder != nil && (holder == r.kept || r.certificate == nil) {
		spec.KeySecretName = holder.Name
	}
	identity := cmp.Or(known.Fingerprint, fmt.Sprint(known.SerialNumber, known.IssuerRef))
	name := fmt.Sprintf("revoke-%.6x", sha256.Sum256([]byte(identity)))
	return &v1alpha1.CMPRevocation{ObjectMeta: metav1.ObjectMeta{Namespace: v.Cluster.Namespace, Name: name}, Spec: spec}
}

// submit takes up an earlier run's request, unless that has failed or asks for something else.
func (v *Revoker) submit(ctx context.Context, request *v1alpha1.CMPRevocation) error {
	api, earlier := v.Cluster.Client, &v1alpha1.CMPRevocation{}
	if err := api.Create(ctx, request); !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := api.Get(ctx, client.ObjectKeyFromObject(request), earlier); err != nil {
		return err
	}
	sameCertificate := earlier.Spec.SerialNumber == request.Spec.SerialNumber && earlier.Spec.Fingerprint == request.Spec.Fingerprint &&
		(request.Spec.Fingerprint != "" || equality.Semantic.DeepEqual(earlier.Spec.IssuerRef, request.Spec.IssuerRef))
	phase := earlier.Status.Phase
	if sameCertificate && phase == v1alpha1.RevocationRevoked || !phase.Final() && equality.Semantic.DeepEqual(earlier.Spec, request.Spec) {
		*request = *earlier
		return nil
	}
	if err := api.Delete(ctx, earlier); client.IgnoreNotFound(err) != nil {
		return err
	}
	return api.Create(ctx, request)
}

// await reads the request again until it is finished, or until waiting longer is of no use.
func (v *Revoker) await(ctx context.Context, r *Revocation, request *v1alpha1.CMPRevocation) (condition metav1.Condition, _ error) {
	timeout := v.Timeout
	if v.late.Load() {
		timeout = 0
	}
	inTime, err := poll(ctx, timeout, func() (bool, error) {
		latest := &v1alpha1.CMPRevocation{}
		if err := v.Cluster.Client.Get(ctx, client.ObjectKeyFromObject(request), latest); err != nil {
			return false, err
		}
		*request = *latest
		before := condition.Message
		if now := meta.FindStatusCondition(latest.Status.Conditions, v1alpha1.ConditionRevoked); now != nil {
			condition = *now
		}
		over := latest.Status.Phase.Final() || latest.Status.AwaitsApproval || condition.Reason == string(problem.NotRecorded)
		if !over && condition.Message != before {
			v.Progress(fmt.Sprintf("Waiting for the revocation of %s: %s", r.Serial, condition.Message))
		}
		return over, nil
	})
	if !inTime && err == nil {
		v.late.Store(true)
	}
	return condition, err
}
