package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/workload"
)

// order is what a request for a certificate asks of the CA.
type order struct {
	signer  *Signer
	request *Request
	issuer  *issuers.Issuer
	session *Session
	turn    Turn
	csr     *policy.CSR
	spec    *v1alpha1.TransactionSpec
	// keys were read for the last message. fresh is true until one has used them.
	keys  *workload.Keys
	fresh bool
	// password is the Certificate's own, once it has been read.
	password *pkicmp.MAC
	// awaitsCertificate is true if the last message was the request or a poll for it.
	awaitsCertificate bool
}

func (o *order) admit() (err error) {
	defer o.turn.Verifying()()
	if o.csr, err = policy.ParseCSR(o.request.PEM); err != nil {
		return err
	}
	o.request.Credential = o.renewedCredential()
	return o.issuer.Rules.Admit(&o.request.Request, o.csr)
}

func (o *order) raVerified() bool {
	return o.spec.Operation != v1alpha1.OperationP10CR && !o.issuer.Spec.Protocol.ReadsWorkloadKey(o.spec.Operation)
}

func (o *order) sendsValidity() bool {
	asked := o.issuer.Spec.Protocol.RequestedValidity == v1alpha1.ValidityDuration || o.request.Claim == nil
	return asked && o.spec.Operation != v1alpha1.OperationP10CR && o.request.Duration > 0
}

// replaces is the certificate that a KUR updates, once the keys have been read. It is otherwise nil.
func (o *order) replaces() *x509.Certificate {
	if o.keys == nil || o.keys.Current == nil {
		return nil
	}
	return o.keys.Current.Chain[0]
}

// prepareRequest binds the transaction to the keys that the issuer's spec calls for now.
// unserved is true if the CA is known not to have the request.
func (o *order) prepareRequest(ctx context.Context, unserved bool) error {
	if unserved {
		if err := o.checkWanted(); err != nil {
			return err
		}
	}
	if !o.issuer.Spec.Protocol.ReadsWorkloadKey(o.spec.Operation) {
		o.spec.ConfigurationDigest, o.keys = "", nil
		return nil
	}
	if err := o.readKeys(ctx); err != nil {
		return err
	}
	o.spec.ConfigurationDigest = o.keys.Digest
	if unserved && o.replaces() != nil {
		return o.checkKeyUpdate()
	}
	return nil
}

func (o *order) checkWanted() error {
	if at := o.request.GivenUpAt; !at.IsZero() && o.signer.Now().After(at) {
		return problem.Failed(problem.Superseded, "the kubelet stopped waiting for this request at %s and makes a new one, so this one is not sent",
			lifetime.Timestamp(at))
	}
	if o.request.Claim == nil || o.issuer.Spec.Protocol.ReadsWorkloadKey(o.spec.Operation) {
		return nil // The authorization for the keys asks more.
	}
	return o.request.Claim.CheckWanted()
}

func (o *order) checkKeyUpdate() error {
	now := o.signer.Now()
	if why := lifetime.NotValid(o.replaces(), now); why != "" {
		return problem.Failed(problem.KURRefused, "the current certificate %s before the CA took the KUR. To enroll anew, "+
			"delete the Certificate and create it again, which leaves its Secret in place", why)
	}
	// Within a second of the last certificate the CA would repeat its validity, which we would have to
	// refuse. notBefore does not tell when that was, as CAs backdate, but the Secret's last write does.
	const longest = 2 * time.Second
	if next := o.keys.WrittenAt.Add(longest); now.Before(next) && next.Sub(now) <= longest {
		return &problem.Problem{Reason: problem.Queued, Quiet: true, Until: next}
	}
	certified, _ := policy.IdentityOf(o.replaces()) // The choice of KUR has read it.
	return o.issuer.Rules.AdmitNames(&o.request.Request, certified)
}

// readKeys makes sure that the keys may still be used and are unchanged, unless that was done for this message.
func (o *order) readKeys(ctx context.Context) error {
	if o.fresh {
		return nil
	}
	if o.request.Claim == nil || o.request.Claim.Owner == nil || o.csr == nil {
		return workload.NoKeyFor(o.spec.Operation)
	}
	authorization, err := o.signer.Workload.Authorize(o.request.Claim)
	if err != nil {
		return err
	}
	keys, err := authorization.Keys(ctx, o.spec.Operation, o.csr, o.spec.ConfigurationDigest)
	if err == nil {
		o.keys, o.fresh = keys, true
	}
	return err
}

// Protector implements [ca.Order].
func (o *order) Protector(ctx context.Context) (pkicmp.Protector, error) {
	if o.spec.ConfigurationDigest != "" || o.spec.Operation == v1alpha1.OperationKUR {
		if err := o.readKeys(ctx); err != nil {
			return nil, err
		}
		o.fresh = false
	}
	if o.usesOwnPassword() {
		return o.ownPassword(ctx)
	}
	if o.spec.Operation != v1alpha1.OperationKUR {
		return o.issuerCredentials()
	}
	o.keys.Current.Digest = o.issuer.Client.Digest
	return o.keys.Current, nil
}

// Body implements [ca.Order].
func (o *order) Body(messageTime time.Time) (pkicmp.Body, error) {
	if o.spec.Operation == v1alpha1.OperationP10CR {
		return &pkicmp.PKCS10{DER: o.csr.Raw}, nil
	}
	template, err := policy.Template(&o.request.Request, o.csr, o.replaces())
	if err != nil {
		return nil, err
	}
	if o.sendsValidity() {
		template.NotBefore, template.NotAfter = messageTime, messageTime.Add(o.request.Duration)
	}
	request := pkicmp.CertRequest{Template: template, RAVerified: o.raVerified()}
	if current := o.replaces(); current != nil {
		request.OldCert = &pkicmp.CertID{Issuer: current.RawIssuer, Serial: current.SerialNumber}
	}
	if !request.RAVerified {
		err = request.Prove(o.keys.Staged, o.issuer.Client.Digest)
	}
	return &pkicmp.CertRequests{Kind: requestType(o.spec.Operation), Requests: []pkicmp.CertRequest{request}}, err
}

// Judge implements [ca.Order].
func (o *order) Judge(certificate *x509.Certificate, status pkicmp.StatusInfo, chain *trust.Chain) error {
	if o.awaitsCertificate && o.turn.Abandoned() {
		return errors.New("the request or its issuer was deleted while the CA was issuing it")
	}
	grant := policy.Grant{Certificate: certificate, Status: status, Chain: chain, Replaces: o.replaces()}
	return o.issuer.Rules.Judge(&o.request.Request, o.csr, grant, o.signer.Now())
}
