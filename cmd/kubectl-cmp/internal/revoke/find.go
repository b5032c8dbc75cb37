package revoke

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/records"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// Held plans for the certificate of a Certificate or a Secret, which comes first. With --replace, those
// follow that an earlier run replaced and did not get revoked.
func (v *Revoker) Held(ctx context.Context, holder client.Object) ([]*Revocation, error) {
	secret, isSecret := holder.(*corev1.Secret)
	certificate, _ := holder.(*cmapi.Certificate)
	var err error
	if isSecret {
		certificate = v.Cluster.CertificateOf(ctx, secret)
	} else if secret, err = v.Cluster.Secret(ctx, client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Spec.SecretName}); err != nil {
		return nil, fmt.Errorf("revoking takes the Secret of Certificate %[1]s: %[2]w\nwithout it, find the serial number with 'kubectl cmp list --name %[1]s', and give --serial alone",
			certificate.Name, err)
	}
	r, err := inSecret(secret)
	if err != nil {
		return nil, err
	}
	if err := v.expect(r, "Secret "+client.ObjectKeyFromObject(secret).String()); err != nil {
		return nil, err
	}
	found := &findings{}
	r.certificate = certificate
	found.add(r)
	if v.replaces(r) {
		left := func(other *Revocation) bool {
			return other.kept != nil && other.kept.Annotations[keptFrom] == secret.Name
		}
		err = kube.UnlessForbidden(v.readSecrets(ctx, found, left, client.HasLabels{keptLabel}))
	}
	if err := cmp.Or(err, v.lookUp(ctx, found)); err != nil {
		return nil, err
	}
	v.planEach(ctx, found.all[1:])
	return found.all, v.plan(ctx, r)
}

// InFile plans for the certificate in a file. keyData may hold its key.
func (v *Revoker) InFile(ctx context.Context, name string, data, keyData []byte) ([]*Revocation, error) {
	chain, err := keyfile.Certificates(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	leaves := slices.DeleteFunc(slices.Clone(chain), func(c *x509.Certificate) bool { return c.IsCA })
	if len(leaves) > 1 {
		return nil, fmt.Errorf("%s holds %d certificates that are no CA's; put the one to revoke in a file of its own", name, len(leaves))
	}
	chain = slices.Concat(leaves, slices.DeleteFunc(chain, func(c *x509.Certificate) bool { return !c.IsCA }))
	r := &Revocation{known: records.Describe(v.Cluster.Namespace, chain)}
	if r.readKey(keyData); r.keyErr != nil {
		r.keyErr = fmt.Errorf("the key for %s cannot be read (%w); give its file with --key", name, r.keyErr)
	}
	if err := v.expect(r, name); err != nil {
		return nil, err
	}
	v.Serial = r.known.Spec.SerialNumber // The user has chosen this very certificate.
	found := &findings{}
	found.add(r)
	err = v.searchSecrets(ctx, found, func(other *Revocation) bool { return other.known.Spec.Fingerprint == r.known.Spec.Fingerprint })
	if err := cmp.Or(err, v.lookUp(ctx, found)); err != nil {
		return nil, err
	}
	return found.all, v.plan(ctx, r)
}

// BySerial plans for the certificate that has the serial number of the Options.
func (v *Revoker) BySerial(ctx context.Context) ([]*Revocation, error) {
	found := &findings{}
	if err := v.search(ctx, found, func(known records.Known) bool { return known.Spec.SerialNumber == v.Serial && v.fromIssuer(known) }); err != nil {
		return nil, err
	}
	switch {
	case len(found.all) > 1:
		var issuers []string
		for _, r := range found.all {
			issuers = append(issuers, strings.ToLower(r.known.Spec.IssuerRef.Kind)+"/"+r.known.Spec.IssuerRef.Name)
		}
		return nil, fmt.Errorf("%d certificates have the serial number %s, from %s; choose with --issuer, or give the certificate's file",
			len(issuers), v.Serial, screen.List(issuers))
	case len(found.all) == 0 && !v.hidden:
		return nil, fmt.Errorf("no record and no Secret shows a certificate with the serial number %[1]s for namespace %[2]s\n"+
			"look elsewhere with 'kubectl cmp list -A --serial %[1]s', or give the certificate's file", v.Serial, v.Cluster.Namespace)
	case len(found.all) == 0: // The controller may know it.
		found.add(&Revocation{known: records.Known{IssuedCertificate: &v1alpha1.IssuedCertificate{
			Spec: v1alpha1.IssuedCertificateSpec{SerialNumber: v.Serial, IssuerRef: v.Issuer},
		}}})
	}
	return found.all, v.plan(ctx, found.all[0])
}

// All plans for each certificate of the namespace that is still valid, or with --replace still in its Secret.
func (v *Revoker) All(ctx context.Context) ([]*Revocation, error) {
	found := &findings{}
	if err := v.searchSecrets(ctx, found, func(r *Revocation) bool { return r.known.Spec.IssuerRef.Name != "" && v.fromIssuer(r.known) }); err != nil {
		return nil, err
	}
	if err := v.searchRecords(ctx, found, v.Cluster.Namespace, v.fromIssuer); err != nil {
		return nil, err
	}
	v.planEach(ctx, found.all)
	slices.SortStableFunc(found.all, func(a, b *Revocation) int {
		return cmp.Or(strings.Compare(a.name(), b.name()), a.NotAfter.Compare(b.NotAfter))
	})
	return slices.DeleteFunc(found.all, func(r *Revocation) bool { return r.needsNoRequest() && !v.replaces(r) && r.kept == nil }), nil
}

// planEach lets one certificate's trouble stop no other.
func (v *Revoker) planEach(ctx context.Context, revocations []*Revocation) {
	for _, r := range revocations {
		if err := v.plan(ctx, r); err != nil {
			r.end(Failed, err.Error())
		}
	}
}

func (v *Revoker) fromIssuer(known records.Known) bool {
	return v.Issuer.Name == "" || known.IsFrom(v.Issuer)
}

// expect applies --serial and --issuer to a certificate that the user has named in another way.
func (v *Revoker) expect(r *Revocation, where string) error {
	if serial := r.known.Spec.SerialNumber; v.Serial != "" && v.Serial != serial {
		return fmt.Errorf("the certificate in %s has the serial number %s, not %s", where, serial, v.Serial)
	}
	if v.Issuer.Name != "" {
		r.known.Spec.IssuerRef = v.Issuer
	}
	return nil
}

// findings are certificates, each once, with all that was found of them.
type findings struct {
	all           []*Revocation
	byFingerprint map[string]*Revocation
}

func (f *findings) add(next *Revocation) {
	r := f.byFingerprint[next.known.Spec.Fingerprint]
	if r == nil {
		if f.byFingerprint == nil {
			f.byFingerprint = map[string]*Revocation{}
		}
		f.all, f.byFingerprint[next.known.Spec.Fingerprint] = append(f.all, next), next
		return
	}
	if next.known.Recorded {
		r.known.IssuedCertificate, r.known.Recorded = next.known.IssuedCertificate, true
	}
	if len(next.known.Chain) > len(r.known.Chain) {
		r.known.Chain = next.known.Chain
	}
	r.known.Spec.IssuerRef = cmp.Or(r.known.Spec.IssuerRef, next.known.Spec.IssuerRef)
	if r.certificate == nil && (next.certificate != nil || r.secret == nil) { // Of several copies, cert-manager's counts.
		r.secret, r.certificate = next.secret, next.certificate
	}
	if r.kept = cmp.Or(r.kept, next.kept); r.key == nil && next.key != nil {
		r.key, r.keyErr = next.key, nil
	}
}

// search looks for one certificate. In the release's namespace, that may be any cluster issuer's.
func (v *Revoker) search(ctx context.Context, found *findings, wanted func(records.Known) bool) error {
	if err := v.searchSecrets(ctx, found, func(r *Revocation) bool { return wanted(r.known) }); err != nil {
		return err
	}
	namespace := v.Cluster.Namespace
	if namespace != v.Cluster.ReleaseNamespace(ctx) {
		return v.searchRecords(ctx, found, namespace, wanted)
	}
	return v.searchRecords(ctx, found, "", func(known records.Known) bool { return known.Namespace == namespace && wanted(known) })
}

// lookUp adds the records of the certificates found, which costs the same however many records there are.
func (v *Revoker) lookUp(ctx context.Context, found *findings) error {
	for _, r := range found.all {
		record, hidden, err := records.Find(ctx, v.Cluster, r.known)
		if err != nil {
			return fmt.Errorf("cannot read the inventory: %w", err)
		}
		if v.hidden = v.hidden || hidden; record != nil {
			r.known.IssuedCertificate, r.known.Recorded = record, true
		}
	}
	return nil
}

func (v *Revoker) searchRecords(ctx context.Context, found *findings, namespace string, wanted func(records.Known) bool) error {
	inventory, err := records.Read(ctx, v.Cluster, namespace, wanted)
	if err != nil {
		return fmt.Errorf("cannot read the inventory: %w", err)
	}
	v.hidden = v.hidden || inventory.Hidden
	for _, known := range inventory.Certificates {
		found.add(&Revocation{known: known})
	}
	return nil
}

func (v *Revoker) searchSecrets(ctx context.Context, found *findings, wanted func(*Revocation) bool) error {
	err := v.readSecrets(ctx, found, wanted)
	if v.Replace { // Without them it would revoke what is in use.
		return kube.MayNot(err, "list Secrets in %s, which --replace takes", v.Cluster.Namespace)
	}
	if apierrors.IsForbidden(err) {
		v.Progress("Note: you may not list Secrets in " + v.Cluster.Namespace + ", so they are not searched.")
		return nil
	}
	return err
}

func (v *Revoker) readSecrets(ctx context.Context, found *findings, wanted func(*Revocation) bool, options ...client.ListOption) error {
	return kube.EachPage(ctx, v.Cluster, func(page *corev1.SecretList) {
		for _, secret := range page.Items {
			if r, err := inSecret(&secret); err == nil && wanted(r) {
				r.certificate = v.Cluster.CertificateOf(ctx, &secret)
				found.add(r)
			}
		}
	}, append(options, client.InNamespace(v.Cluster.Namespace))...)
}

// inSecret takes the issuer from the Secret, since its Certificate may have moved to another.
func inSecret(secret *corev1.Secret) (*Revocation, error) {
	key := client.ObjectKeyFromObject(secret)
	chain, err := keyfile.Certificates(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, fmt.Errorf("key %s of Secret %s: %w", corev1.TLSCertKey, key, err)
	}
	r := &Revocation{known: records.Describe(secret.Namespace, chain), secret: secret}
	if secret.Labels[keptLabel] != "" {
		r.secret, r.kept = nil, secret
	}
	if annotations := secret.Annotations; annotations[cmapi.IssuerGroupAnnotationKey] == v1alpha1.Group {
		r.known.Spec.IssuerRef = v1alpha1.IssuerRef{Kind: annotations[cmapi.IssuerKindAnnotationKey], Name: annotations[cmapi.IssuerNameAnnotationKey]}
	}
	if r.readKey(secret.Data[corev1.TLSPrivateKeyKey]); r.keyErr != nil {
		r.keyErr = fmt.Errorf("key %s of Secret %s: %w", corev1.TLSPrivateKeyKey, key, r.keyErr)
	}
	return r, nil
}

func (r *Revocation) readKey(data []byte) {
	key, err := keyfile.PrivateKey(data)
	switch {
	case err != nil:
		r.keyErr = err
	case !keyfile.SameKey(key.Public(), r.known.Chain[0].PublicKey):
		r.keyErr = errors.New("it is not the certificate's key")
	default:
		r.key = key
	}
}

// describe fills in what is printed.
func (r *Revocation) describe(reason v1alpha1.RevocationReason) {
	spec := &r.known.Spec
	r.Subject, r.Serial, r.NotAfter, r.Reason, r.Result = screen.Text(spec.Subject), screen.Text(spec.SerialNumber), spec.NotAfter.UTC(), reason, Planned
	r.Issuer = screen.Text(strings.TrimSpace(spec.IssuerRef.Kind + " " + spec.IssuerRef.Name))
	if r.secret != nil {
		r.Secret = client.ObjectKeyFromObject(r.secret).String()
	}
	if r.certificate != nil {
		r.Certificate = client.ObjectKeyFromObject(r.certificate).String()
	}
}
