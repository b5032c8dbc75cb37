package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// issuerView is an issuer as far as the user can see it.
type issuerView struct {
	v1alpha1.Issuer
	// loaded has only its spec if loadErr is set.
	loaded  *issuers.Issuer
	loadErr error
	trust   *Trust
}

func (o *Objects) issuer(ctx context.Context, namespace string, ref cmmeta.IssuerReference) (*issuerView, error) {
	key := v1alpha1.IssuerKey(ref.Kind, namespace, ref.Kind+"/"+ref.Name)
	return o.issuers.Get(key, func() (*issuerView, error) {
		issuer, err := o.Cluster.Issuer(ctx, namespace, ref)
		if err != nil {
			return nil, err
		}
		view := &issuerView{Issuer: issuer}
		if view.loaded, view.loadErr = o.load(ctx, issuer); view.loadErr != nil {
			view.loaded = &issuers.Issuer{Spec: issuer.GetSpec().Effective()}
		} else {
			view.trust = &Trust{name: "the issuer's cmpTrust", bundle: view.loaded.Client.Trust.Anchors}
		}
		return view, nil
	})
}

// load parses a bundle once, however many issuers name it.
func (o *Objects) load(ctx context.Context, issuer v1alpha1.Issuer) (_ *issuers.Issuer, err error) {
	var release string
	if issuer.IssuerKind() == v1alpha1.ClusterIssuerKind {
		if release, err = o.Cluster.SecretNamespace(ctx, issuer); err != nil {
			return nil, err
		}
	}
	registry, _ := o.registries.Get(release, func() (*issuers.Registry, error) {
		return issuers.NewRegistry(issuers.Options{Reader: o.Cluster.SecretReader(), Namespace: release, Now: time.Now}), nil
	})
	loaded, _, err := registry.Get(ctx, issuer)
	return loaded, err
}

// forecast finds the next operation and what would block it. An error is the API server's.
func (o *Objects) forecast(ctx context.Context, e *Entry, certificate *cmapi.Certificate) (failure error) {
	ref := certificate.Spec.IssuerRef
	e.Next = &Next{Issuer: screen.Text(ref.Kind + " " + ref.Name)}
	var reasons []problem.Reason
	// weigh sorts an error into a blocker, something that the user cannot see, or a failure.
	weigh := func(err error, unknown string) {
		if unseen := kube.Unseen(err); unseen != nil {
			e.note("%s: %v", unknown, unseen)
		} else if reason := problem.ReasonOf(err); reason == "" && err != nil {
			failure = err
		} else if err != nil && !slices.Contains(reasons, reason) {
			reasons, e.Next.Blockers = append(reasons, reason), append(e.Next.Blockers, screen.Text(err.Error()))
		}
	}
	weigh(o.underWay(ctx, certificate), "the request under way is not shown")
	issuer, err := o.issuer(ctx, certificate.Namespace, ref)
	if weigh(err, "the next operation is unknown"); err != nil {
		return failure
	}
	issuer.describe(e)
	weigh(o.preview(ctx, e, issuer.Issuer, certificate), "whether policy.allow covers the names is unknown")
	weigh(issuer.loadErr, "the issuer's credentials and cmpTrust are not checked")

	choice, err := workload.Forecast(ctx, o.Cluster.SecretReader(), issuer.loaded, certificate, o.Now)
	weigh(err, "whether KUR would be refused is unknown")
	if choice.FormerIssuer && issuer.loadErr != nil {
		e.note("its certificate is from another issuer, so the next operation is KUR if that chains to this issuer's cmpTrust, and otherwise %s", choice.Operation)
		weigh(issuer.trouble(v1alpha1.ConditionReady), "")
		weigh(issuer.trouble(v1alpha1.ConditionReachable), "")
		return failure
	}
	if e.Next.Operation = choice.Operation; choice.Fallback != "" {
		e.note("%s stands in, as renewalFallback allows: %s", choice.Operation, choice.Fallback)
	}
	ownPassword := false
	switch {
	case choice.Operation == v1alpha1.OperationKUR: // KUR needs no credentials but the certificate's own.
	case issuer.loaded.Spec.Protection.PerCertificate():
		ownPassword = true
		key := client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Annotations[v1alpha1.CredentialsKey]}
		_, err := issuer.loaded.OwnPassword(ctx, o.Cluster.SecretReader(), key)
		weigh(err, "the Certificate's password is not checked")
	case issuer.loadErr != nil:
		weigh(issuer.trouble(v1alpha1.ConditionReady), "")
	default:
		weigh(issuer.loaded.CheckCredentials(o.Now), "")
	}
	weigh(issuer.trouble(v1alpha1.ConditionReachable), "")
	if ownPassword || issuer.loaded.Spec.Protocol.ReadsWorkloadKey(choice.Operation) {
		weigh(o.keyAccess(ctx, certificate), "whether the controller may read the key is unknown")
	}
	return failure
}

// preview returns the first refusal by the issuer's policy, or notes the rule that covers the names.
func (o *Objects) preview(ctx context.Context, e *Entry, issuer v1alpha1.Issuer, certificate *cmapi.Certificate) error {
	labels, err := o.Cluster.LabelsFor(ctx, issuer, certificate.Namespace)
	if err != nil {
		return err
	}
	preview := policy.PreviewCertificate(issuer, certificate, labels)
	if preview.Rule >= 0 {
		e.Next.AllowedBy = fmt.Sprintf("policy.allow[%d]", preview.Rule)
		e.note("the issuer's %s covers its names", e.Next.AllowedBy)
	}
	return cmp.Or(preview.Names, preview.Authority, preview.Profile)
}

// describe adds what the issuer says about the current certificate.
func (v *issuerView) describe(e *Entry) {
	spec := v.loaded.Spec
	if spec.Protocol.RequestedValidity != v1alpha1.ValidityDuration {
		e.durationUnsent = "a duration is sent only by IR, CR or KUR with requestedValidity: Duration"
	}
	if v.trust != nil {
		e.trust = v.trust
	}
	if window := spec.Rotation.Window; window != nil && !e.RenewalTime.IsZero() {
		// Outside the window, the time is the Certificate's own choice.
		if point := percentOf(e.leaf(), e.RenewalTime); *window.From <= point && point <= *window.To {
			e.Window = &Window{*window.From, *window.To}
		}
	}
}

// trouble is the controller's report that a condition does not hold.
func (v *issuerView) trouble(conditionType string) error {
	condition := meta.FindStatusCondition(v.GetStatus().Conditions, conditionType)
	if condition == nil || condition.Status != metav1.ConditionFalse {
		return nil
	}
	return &problem.Problem{Reason: problem.Reason(condition.Reason), Message: condition.Message}
}

func (o *Objects) keyAccess(ctx context.Context, certificate *cmapi.Certificate) error {
	// The staged key's Secret has a generated name, so only access to all of them will do.
	if allowed, err := o.Cluster.ControllerMayRead(ctx, client.ObjectKey{Namespace: certificate.Namespace}); allowed || err != nil {
		return err
	}
	return &problem.Problem{Reason: problem.SecretForbidden, Message: fmt.Sprintf("the controller may not read keys in namespace %s; "+
		"list it in the CMPClusterIssuer's spec.credentialNamespaces or in the chart's credentialNamespaces", certificate.Namespace)}
}
