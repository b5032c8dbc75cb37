package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/webhooks/access"
)

// maxCertificateSize leaves room for the largest annotations. A Certificate reaches a mutating
// webhook before anything has bounded its lists, and those grow manyfold when decoded.
const maxCertificateSize = 512 << 10

// reviewCertificate refuses what the issuer's policy would, applies its rotation window and warns of
// trouble ahead. It fails open, since failurePolicy covers only a call that fails.
func (r *reviewer) reviewCertificate(ctx context.Context, request admission.Request) admission.Response {
	response, err := r.judgeCertificate(ctx, request)
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Admitting a Certificate unreviewed", "cause", pkicmp.Plain(err.Error(), 300))
		return admission.Allowed("")
	}
	return response
}

func (r *reviewer) judgeCertificate(ctx context.Context, request admission.Request) (admission.Response, error) {
	if max(len(request.Object.Raw), len(request.OldObject.Raw)) > maxCertificateSize {
		return admission.Response{}, fmt.Errorf("it is larger than %d bytes", maxCertificateSize)
	}
	var certificate, stored cmapi.Certificate // stored stays empty on create
	err := json.Unmarshal(request.Object.Raw, &certificate)
	if err == nil && request.Operation == admissionv1.Update {
		err = json.Unmarshal(request.OldObject.Raw, &stored)
	}
	if err != nil {
		return admission.Response{}, err
	}
	issuer, warnings, err := r.issuerOf(ctx, &certificate)
	if err != nil {
		return admission.Response{}, err
	}

	amended := certificate.DeepCopy()
	if issuer == nil {
		// An issuer that is briefly missing, as during a restore, is no reason to move the renewal.
		ref := certificate.Spec.IssuerRef
		if waiting := ref.Group == v1alpha1.Group && ref == stored.Spec.IssuerRef; !waiting || certificate.Spec.RenewBefore != nil {
			applyWindow(amended, nil, "")
		}
		return patched(request.Object.Raw, &certificate, amended, warnings...)
	}

	refusals, warnings, err := r.checkPolicy(ctx, issuer, &stored, &certificate)
	if err != nil {
		return admission.Response{}, err
	}
	spec := issuer.GetSpec().Effective()
	passwordRefusals, passwordWarnings := checkOwnPassword(spec, &stored, &certificate)
	if refusals = append(refusals, passwordRefusals...); len(refusals) > 0 {
		return refused(request, refusals), nil
	}

	// With generateName there is no name yet.
	applyWindow(amended, spec.Rotation.Window, certificate.Namespace+"/"+cmp.Or(certificate.Name, string(request.UID)))
	return patched(request.Object.Raw, &certificate, amended, slices.Concat(warnings, passwordWarnings,
		r.keyAccessWarning(ctx, issuer, spec, certificate.Namespace),
		signingSecretWarnings(spec, v1alpha1.SecretNamespace(issuer, r.policy.Controller.Namespace), &certificate),
		changedNamesWarning(&spec.Protocol, &stored, &certificate),
		durationWarning(&spec.Protocol, &stored, &certificate))...)
}

// issuerOf returns nil if the Certificate names no existing issuer of ours, and a warning if it tries to.
func (r *reviewer) issuerOf(ctx context.Context, certificate *cmapi.Certificate) (v1alpha1.Issuer, []string, error) {
	ref := certificate.Spec.IssuerRef
	if ref.Group != v1alpha1.Group {
		return nil, nil, nil
	}
	issuer := v1alpha1.NewIssuer(ref.Kind)
	if issuer == nil {
		return nil, []string{"spec.issuerRef.kind: names no kind of cmp-issuer.io, so nothing will be issued: set it to CMPIssuer or CMPClusterIssuer"}, nil
	}
	key, where := v1alpha1.IssuerKey(ref.Kind, certificate.Namespace, ref.Name), ""
	if key.Namespace != "" {
		where = " in namespace " + key.Namespace
	}
	err := r.client.Get(ctx, key, issuer)
	// It may have come a moment ago, from the same file, unless nothing can have such a name.
	if apierrors.IsNotFound(err) && len(apivalidation.NameIsDNSSubdomain(ref.Name, false)) == 0 {
		err = r.live.Get(ctx, key, issuer)
	}
	if apierrors.IsNotFound(err) {
		return nil, []string{fmt.Sprintf("spec.issuerRef: %s %s does not exist%s: create it, or correct the name and kind",
			ref.Kind, pkicmp.Quote(ref.Name), where)}, nil
	}
	return issuer, nil, err
}

func (r *reviewer) keyAccessWarning(ctx context.Context, issuer v1alpha1.Issuer, spec *v1alpha1.IssuerSpec, namespace string) []string {
	if !spec.ReadsWorkloadSecrets() {
		return nil
	}
	mayBind, _ := r.mayBind(ctx, namespace)
	if mayBind && slices.Contains(access.RequestedBy(issuer), namespace) {
		return nil
	}
	if closed, _ := r.closedToController(ctx, []string{namespace}); len(closed) == 0 { // or unknown
		return nil
	}
	operation, needed := spec.Protocol.Renewal, "private key"
	if initial := spec.Protocol.InitialEnrollment; spec.Protocol.ReadsWorkloadKey(initial) {
		operation = initial
	} else if spec.Protection.PerCertificate() {
		operation, needed = initial, "password"
	}
	fix := "have an administrator run: " + r.policy.BindCommand(namespace)
	if mayBind {
		fix = fmt.Sprintf("add it to spec.credentialNamespaces of %s %s", issuer.IssuerKind(), issuer.GetName())
	}
	return []string{fmt.Sprintf("spec.issuerRef: %s needs this Certificate's %s, but cmp-issuer cannot read Secrets in namespace %s: %s",
		operation, needed, namespace, fix)}
}

func changedNamesWarning(protocol *v1alpha1.Protocol, stored, edited *cmapi.Certificate) []string {
	if protocol.Renewal != v1alpha1.OperationKUR || protocol.RenewalFallback != v1alpha1.FallbackNone ||
		stored.Status.Revision == nil || stored.Spec.IssuerRef != edited.Spec.IssuerRef {
		return nil
	}
	// The webhook cannot read the current certificate, so the names asked for before stand in for its own.
	before, beforeErr := policy.RequestedBy(stored)
	after, afterErr := policy.RequestedBy(edited)
	if beforeErr != nil || afterErr != nil { // cert-manager's own webhook says what is wrong.
		return nil
	}
	change := policy.KeyUpdateChange(after, before)
	if change == "" {
		return nil
	}
	return []string{"spec: " + change + ", and KUR is refused for names other than the current certificate's: " +
		"create a new Certificate, or set the issuer's spec.protocol.renewalFallback to InitialEnrollment"}
}

// durationWarning speaks once, when the duration or the issuer is chosen.
func durationWarning(protocol *v1alpha1.Protocol, stored, edited *cmapi.Certificate) []string {
	if edited.Spec.Duration == nil || ptr.Equal(edited.Spec.Duration, stored.Spec.Duration) && edited.Spec.IssuerRef == stored.Spec.IssuerRef {
		return nil
	}
	firstByP10CR := protocol.InitialEnrollment == v1alpha1.OperationP10CR && stored.Status.Revision == nil
	switch {
	case protocol.Renewal == v1alpha1.OperationP10CR || firstByP10CR:
		return []string{"spec.duration: P10CR cannot carry it, so the CA chooses the lifetime: " +
			"remove this field, or use an issuer that enrolls and renews by IR, CR or KUR, with requestedValidity: Duration"}
	case protocol.RequestedValidity != v1alpha1.ValidityDuration:
		return []string{"spec.duration: this issuer does not send it, so the CA chooses the lifetime: " +
			"remove this field, or set the issuer's spec.protocol.requestedValidity to Duration"}
	}
	return nil
}
