package signer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// errSuperseded means that the stored transaction is not the one in hand: another process has been at work.
var errSuperseded = errors.New("the transaction was changed by another process")

// WriteBackoff rides out an API server's hiccup without leaving the transaction, also during a drain.
var WriteBackoff = wait.Backoff{Steps: 6, Duration: 20 * time.Millisecond, Factor: 2.5, Jitter: 0.2}

// Transient reports whether an API error may pass by itself.
func Transient(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= 500 || apierrors.IsTooManyRequests(err)
}

func (r *run) transactionKey() client.ObjectKey {
	key := client.ObjectKey{Namespace: r.request.meta().Namespace, Name: string(r.request.meta().UID)}
	if key.Namespace == "" {
		key.Namespace = r.Namespace
	}
	return key
}

func (r *run) newTransaction(operation v1alpha1.Operation) *v1alpha1.CMPTransaction {
	key, owner, issuer := r.transactionKey(), r.request.owner(), r.request.Issuer
	transaction := &v1alpha1.CMPTransaction{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec: v1alpha1.TransactionSpec{
			RequestRef: v1alpha1.ObjectRef{Kind: owner.Kind, Name: owner.Name, UID: owner.UID},
			IssuerRef:  v1alpha1.ObjectRef{Kind: issuer.IssuerKind(), Name: issuer.GetName(), UID: issuer.GetUID()},
			Operation:  operation,
		},
	}
	if r.keys != nil {
		transaction.Spec.ConfigurationDigest = r.keys.digest
	}
	return transaction
}

// load takes up the stored transaction, if there is one.
func (r *run) load(ctx context.Context) (found bool, err error) {
	stored := &v1alpha1.CMPTransaction{}
	if err := r.Live.Get(ctx, r.transactionKey(), stored); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	r.adopt(stored)
	return true, nil
}

func (r *run) adopt(stored *v1alpha1.CMPTransaction) {
	r.transaction, r.saved, r.unsent, r.keys = stored, stored.Status.DeepCopy(), false, nil
}

// unsaved compares exactly, which is quick: saved is a copy, not a round trip through the API server.
func (s *session) unsaved() bool {
	return s.transaction != nil && (s.saved == nil || !reflect.DeepEqual(s.saved, &s.transaction.Status))
}

// save writes the transaction if it has changed. The Create is the lock, and each Update compares and swaps.
func (r *run) save(ctx context.Context) error {
	if !r.unsaved() {
		return nil
	}
	// Written from a copy, which the server's answer overwrites. One empty entry clears the
	// managed fields, which have no use on an object with one writer.
	var written *v1alpha1.CMPTransaction
	err := retry.OnError(WriteBackoff, Transient, func() error {
		written = r.transaction.DeepCopy()
		if r.saved == nil {
			return r.Writer.Create(ctx, written)
		}
		written.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		return r.Writer.Update(ctx, written)
	})
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		err = r.reconcileWrite(ctx, written)
	}
	switch {
	case err == nil:
		r.transaction.ObjectMeta, r.saved = written.ObjectMeta, r.transaction.Status.DeepCopy()
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		return blocked(ReasonTransactionDenied, "the API server refuses to store the CMPTransaction, so nothing more is sent: %s", pkicmp.Plain(err.Error(), 500))
	case apierrors.IsNotFound(err) && r.saved != nil:
		r.transaction.ResourceVersion, r.transaction.UID, r.saved = "", "", nil
		return fmt.Errorf("the transaction was deleted, and will be stored again if its request remains: %w", err)
	}
	return err
}

// reconcileWrite sorts out a write that met another version: our own, whose answer was lost; a mere
// change of metadata; or another process's progress, which wins.
func (r *run) reconcileWrite(ctx context.Context, stored *v1alpha1.CMPTransaction) error {
	*stored = v1alpha1.CMPTransaction{}
	if err := r.Live.Get(ctx, r.transactionKey(), stored); err != nil {
		return err
	}
	switch {
	case equality.Semantic.DeepEqual(stored.Status, r.transaction.Status):
		return nil
	case r.saved != nil && equality.Semantic.DeepEqual(&stored.Status, r.saved):
		stored.Spec, stored.Status = r.transaction.Spec, *r.transaction.Status.DeepCopy()
		return r.Writer.Update(ctx, stored)
	}
	r.adopt(stored)
	return errSuperseded
}
