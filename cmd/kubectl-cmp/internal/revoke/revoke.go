// Package revoke has certificates revoked: by the controller where the issuer has an inventory, and otherwise from this machine.
package revoke

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
)

// atOnce is how many certificates are under way together.
const atOnce = 16

// Options say how to revoke.
type Options struct {
	Reason v1alpha1.RevocationReason
	// Issuer, if it has a name, is the issuer of a Secret's or a file's certificate, and otherwise narrows the search.
	Issuer v1alpha1.IssuerRef
	// URL, if set, is where to send the request from this machine.
	URL string
	// AsIssuer protects a request from this machine with the issuer's credentials.
	AsIssuer bool
	// Serial, if set, is the serial number that the certificate must have, as a record holds it.
	Serial string
	// Replace gets a new key and certificate first.
	Replace bool
	// Timeout bounds the wait for each replacement, and for each revocation.
	Timeout time.Duration
}

// Result is how a revocation ended.
type Result string

// The results. Only the first three are done.
const (
	Revoked        Result = "Revoked"
	AlreadyRevoked Result = "AlreadyRevoked"
	Expired        Result = "Expired"
	// Queued is a request that the CA has taken, but not carried out.
	Queued Result = "Queued"
	// Pending is one that the controller is still trying.
	Pending Result = "Pending"
	Failed  Result = "Failed"
	// Planned is one that has not been sent.
	Planned Result = "Planned"
)

// Done reports whether the certificate can no longer be used.
func (r Result) Done() bool { return r == Revoked || r == AlreadyRevoked || r == Expired }

// Revocation is one certificate's plan and, once that is carried out, its outcome. Its text is safe to print.
type Revocation struct {
	// Certificate and Secret are those that hold it when the command begins.
	Certificate string                    `json:"certificate,omitempty"`
	Secret      string                    `json:"secret,omitempty"`
	Subject     string                    `json:"subject,omitempty"`
	Serial      string                    `json:"serial"`
	NotAfter    time.Time                 `json:"notAfter,omitzero"`
	Issuer      string                    `json:"issuer,omitempty"`
	Reason      v1alpha1.RevocationReason `json:"reason"`
	Result      Result                    `json:"result"`
	// Message says why it is not done.
	Message string `json:"message,omitempty"`
	// Request is the CMPRevocation, if the controller was asked.
	Request string `json:"cmpRevocation,omitempty"`
	// ReplacedBy is the serial number of the certificate that the Secret holds now.
	ReplacedBy string `json:"replacedBy,omitempty"`
	// Next is what to do about the workload.
	Next *Advice `json:"next,omitempty"`

	// known has nothing but the serial number if the user can see neither the certificate nor its record.
	known records.Known
	// secret holds the certificate, and certificate fills secret. kept is where --replace put it and its key.
	secret, kept *corev1.Secret
	certificate  *cmapi.Certificate
	// replacement is what secret holds after --replace.
	replacement *x509.Certificate
	// key is the certificate's. Without it, keyErr says why.
	key    crypto.Signer
	keyErr error
	// direct is the issuer to ask from this machine. It is nil if the controller is asked.
	direct *issuers.Issuer
	// renewsByKUR is false also if the user cannot see the issuer.
	renewsByKUR bool
}

func (r *Revocation) expired() bool { return !r.NotAfter.IsZero() && time.Now().After(r.NotAfter) }

// needsNoRequest believes only the controller's record, which no tenant can write.
func (r *Revocation) needsNoRequest() bool {
	return r.expired() || r.known.Recorded && r.known.Status.Revoked != nil
}

func (r *Revocation) end(result Result, message string) {
	r.Result, r.Message = result, screen.Text(message)
}

// Revoker serves one command.
type Revoker struct {
	Options
	Cluster *kube.Cluster
	// Progress is told what is being waited for. It may be called concurrently.
	Progress func(string)

	// hidden is true if a certificate may have a record that the user cannot read.
	hidden  bool
	issuers kube.Memo[v1alpha1.IssuerRef, v1alpha1.Issuer]
	loaded  kube.Memo[v1alpha1.IssuerRef, *issuers.Issuer]
	// revocations are read once for all the certificates to be replaced.
	revocations kube.Memo[string, *records.Revocations]
	// late is true once the controller has taken too long, after which nobody waits for it.
	late atomic.Bool
}

// Hidden reports whether the search may have missed certificates, because the user may not read every record.
func (v *Revoker) Hidden() bool { return v.hidden }

// plan chooses the way, and reads all that it takes. It sends and changes nothing.
func (v *Revoker) plan(ctx context.Context, r *Revocation) error {
	r.describe(v.Reason)
	if v.Replace && r.secret != nil && r.certificate == nil {
		return fmt.Errorf("no Certificate fills Secret %s, so --replace cannot get it a new certificate; replace its content yourself, or leave out --replace", r.Secret)
	}
	if elsewhere := r.known.Spec.Namespace; v.Replace && elsewhere != "" && elsewhere != v.Cluster.Namespace {
		return fmt.Errorf("the certificate was requested in namespace %[1]s; to replace it, run this with -n %[1]s", elsewhere)
	}
	// Whoever forged the response chose the serial number, which may be another certificate's.
	if home := r.known.Namespace; inventory.Unverified(r.known.IssuedCertificate) && !r.needsNoRequest() && (v.Serial == "" || home != v.Cluster.Namespace) {
		return fmt.Errorf("its record rests on a response that failed verification; if the CA confirms that it issued this certificate in transaction %s, "+
			"revoke it with -n %s --serial %s", r.known.Spec.TransactionID, home, r.Serial)
	}
	issuer, err := v.issuerOf(ctx, r)
	if err == nil {
		r.Issuer, r.renewsByKUR = kube.Describe(issuer), issuer.GetSpec().Effective().Protocol.Renewal == v1alpha1.OperationKUR
	}
	mayBeRecorded := v.hidden && (err != nil || issuer.GetSpec().KeepsInventory())
	if r.needsNoRequest() || v.URL == "" && (r.known.Recorded || mayBeRecorded) {
		return nil
	}
	return v.planDirect(ctx, r)
}

func (v *Revoker) issuerOf(ctx context.Context, r *Revocation) (v1alpha1.Issuer, error) {
	ref := r.known.Spec.IssuerRef
	if ref.Name == "" {
		return nil, errors.New("nothing shows which CMP issuer the certificate is from; name one with --issuer")
	}
	return v.issuers.Get(ref, func() (v1alpha1.Issuer, error) {
		return v.Cluster.Issuer(ctx, v.Cluster.Namespace, cmmeta.IssuerReference{Kind: ref.Kind, Name: ref.Name})
	})
}

// Changes reports whether carrying out the plan would send or change anything.
func (v *Revoker) Changes(r *Revocation) bool {
	return r.Result == Planned && (!r.needsNoRequest() || v.replaces(r))
}

func (v *Revoker) replaces(r *Revocation) bool { return v.Replace && r.certificate != nil }

// CarryOut sets each planned revocation's result and advice.
func (v *Revoker) CarryOut(ctx context.Context, revocations []*Revocation) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, r := range revocations {
		group.Go(func() error {
			if r.Result == Planned {
				v.carryOut(ctx, r)
				r.Next = v.advise(r)
			}
			return nil
		})
	}
	_ = group.Wait() // Each has its own result.
}

func (v *Revoker) carryOut(ctx context.Context, r *Revocation) {
	if v.replaces(r) {
		if err := v.replace(ctx, r); err != nil {
			r.end(Failed, "it could not be replaced first: "+err.Error())
			return
		}
	}
	switch {
	case r.expired():
		r.Result = Expired
	case r.needsNoRequest():
		r.Result = AlreadyRevoked
	case r.direct != nil:
		v.sendDirect(ctx, r)
	default:
		if unserved := v.askController(ctx, r); unserved != nil {
			if err := v.planDirect(ctx, r); err != nil {
				r.end(Failed, fmt.Sprintf("%v. Nor can it be revoked from this machine: %v", unserved, err))
			} else {
				v.sendDirect(ctx, r)
			}
		}
	}
	if err := v.tidyUp(ctx, r); err != nil {
		v.Progress(fmt.Sprintf("Warning: %v", err))
	}
}
