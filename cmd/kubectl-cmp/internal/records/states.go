package records

import (
	"context"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
)

// mostSecretsByName is how many Secrets are read one by one. More are listed.
const mostSecretsByName = 50

// states returns each certificate's state, and notes on what could not be checked.
func (i *Inventory) states(ctx context.Context, now time.Time) (states []inventory.State, notes []string, err error) {
	certificates, err := i.readCertificates(ctx)
	unseen := apierrors.IsForbidden(err)
	if unseen {
		notes = append(notes, "you may not list Certificates here, so some that are shown as InUse may be replaced or deleted")
	} else if err != nil {
		return nil, nil, err
	}
	holders := make([]inventory.Holder, len(i.Certificates))
	// Secrets hold keys, so only those are read that a Certificate has left behind.
	leftBehind := map[client.ObjectKey][]int{}
	for n, known := range i.Certificates {
		ref := known.Spec.Certificate
		if ref == nil || known.Status.Revoked != nil || now.After(known.Spec.NotAfter.Time) {
			continue
		}
		certificate := certificates[client.ObjectKey{Namespace: known.Spec.Namespace, Name: ref.Name}]
		holders[n] = inventory.Holder{Certificate: certificate, CertificateUnknown: unseen}
		switch {
		case unseen:
		case !known.Recorded && certificate != nil:
			ref.SecretName = certificate.Spec.SecretName // A request does not tell.
		case known.Recorded && (certificate == nil || certificate.Spec.SecretName != ref.SecretName):
			key := client.ObjectKey{Namespace: known.Spec.Namespace, Name: ref.SecretName}
			leftBehind[key] = append(leftBehind[key], n)
		}
	}
	if err := i.readSecrets(ctx, leftBehind, holders); apierrors.IsForbidden(err) {
		notes = append(notes, "you may not read every Secret, so one may still hold a certificate that is shown as Deleted")
	} else if err != nil {
		return nil, nil, err
	}
	for n, known := range i.Certificates {
		states = append(states, inventory.StateOf(known.IssuedCertificate, holders[n], now))
	}
	return states, notes, nil
}

func (i *Inventory) readCertificates(ctx context.Context) (map[client.ObjectKey]*cmapi.Certificate, error) {
	found := map[client.ObjectKey]*cmapi.Certificate{}
	return found, kube.EachPage(ctx, i.cluster, func(page *cmapi.CertificateList) {
		for _, certificate := range page.Items {
			found[client.ObjectKeyFromObject(&certificate)] = &cmapi.Certificate{
				ObjectMeta: metav1.ObjectMeta{UID: certificate.UID}, Spec: cmapi.CertificateSpec{SecretName: certificate.Spec.SecretName}, Status: certificate.Status,
			}
		}
	}, client.InNamespace(i.namespace))
}

// readSecrets fills in the holders whose indexes are listed for each Secret.
func (i *Inventory) readSecrets(ctx context.Context, wanted map[client.ObjectKey][]int, holders []inventory.Holder) (forbidden error) {
	look := func(secret *corev1.Secret) {
		for _, n := range wanted[client.ObjectKeyFromObject(secret)] {
			holders[n].Secret = inventory.SecretStateOf(i.Certificates[n].IssuedCertificate, secret)
		}
	}
	if len(wanted) > mostSecretsByName {
		return kube.EachPage(ctx, i.cluster, func(page *corev1.SecretList) {
			for n := range page.Items {
				look(&page.Items[n])
			}
		}, client.InNamespace(i.namespace), client.MatchingLabels{cmapi.PartOfCertManagerControllerLabelKey: "true"})
	}
	for key, indexes := range wanted {
		secret := &corev1.Secret{}
		switch err := i.cluster.Client.Get(ctx, key, secret); {
		case err == nil:
			look(secret)
		case apierrors.IsNotFound(err):
			for _, n := range indexes {
				holders[n].Secret = inventory.SecretMissing
			}
		case apierrors.IsForbidden(err):
			forbidden = err
		default:
			return err
		}
	}
	return forbidden
}
