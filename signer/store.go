package signer

import (
	"context"
	"errors"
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
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

var (
	errSuperseded = errors.New("the transaction was changed by another process")
	errVanished   = errors.New("the transaction was deleted")
)

// Store holds one request's CMPTransaction. Its errors are the API server's. The Create is the lock,
// and each Update compares and swaps.
type Store interface {
	Get(ctx context.Context) (*v1alpha1.CMPTransaction, error)
	// Write creates a record that has no resourceVersion, and otherwise updates it. It sets the new metadata.
	// uncertain is true if an attempt failed in a way that may have been applied.
	Write(ctx context.Context, record *v1alpha1.CMPTransaction) (uncertain bool, err error)
}

// WriteBackoff rides out an API server's hiccup without leaving the turn, also during a drain.
var WriteBackoff = wait.Backoff{Steps: 6, Duration: 20 * time.Millisecond, Factor: 2.5, Jitter: 0.2}

// Transient reports whether an API error may pass by itself.
func Transient(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= 500 || apierrors.IsTooManyRequests(err)
}

// apiStore is the Store in the cluster.
type apiStore struct {
	reader client.Reader
	writer client.Writer
	key    client.ObjectKey
}

func (s *apiStore) Get(ctx context.Context) (*v1alpha1.CMPTransaction, error) {
	record := &v1alpha1.CMPTransaction{}
	return record, s.reader.Get(ctx, s.key, record)
}

func (s *apiStore) Write(ctx context.Context, record *v1alpha1.CMPTransaction) (uncertain bool, err error) {
	err = retry.OnError(WriteBackoff, Transient, func() (err error) {
		written := record.DeepCopy() // The server's response overwrites it.
		if written.ResourceVersion == "" {
			err = s.writer.Create(ctx, written)
		} else {
			// One empty entry clears the managed fields, which have no use on an object with one writer.
			written.ManagedFields = []metav1.ManagedFieldsEntry{{}}
			err = s.writer.Update(ctx, written)
		}
		if err == nil {
			record.ObjectMeta = written.ObjectMeta
		}
		uncertain = uncertain || err != nil && Transient(err)
		return err
	})
	return uncertain, err
}

// load takes up the stored transaction, if there is one.
func (m *Machine) load(ctx context.Context) error {
	record, err := m.Store.Get(ctx)
	switch {
	case err == nil:
		m.adopt(record)
	case !apierrors.IsNotFound(err):
		return err
	case m.stored:
		return m.vanishedProblem()
	}
	m.MayBeStored = false
	return nil
}

func (m *Machine) adopt(record *v1alpha1.CMPTransaction) {
	state := stateOf(record)
	if m.held.Serial != state.Certificate.Serial {
		m.Abandon("another controller has taken the request further")
	}
	if state.Certificate.Exists() {
		m.held = Sighting{Serial: state.Certificate.Serial, TransactionID: state.ID}
	}
	m.record, m.state, m.saved = record, state, new(statusOf(&state))
	m.stored, m.unsent, m.uncertain, m.operation, m.id = true, false, false, record.Spec.Operation, state.ID
}

func (m *Machine) vanishedProblem() *problem.Problem {
	return problem.Failed(problem.OutcomeUnknown, "outcome unknown: the request's CMPTransaction was deleted. "+
		"The CA may have issued a certificate in transaction %x: look for it there, and revoke it if so", m.id)
}

// unsaved compares exactly, which is quick: saved is a copy, not a round trip through the API server.
func (m *Machine) unsaved() bool {
	if m.saved == nil {
		return m.state.MayBeServed() // A request that fails before it is sent gets no transaction.
	}
	return !reflect.DeepEqual(*m.saved, statusOf(&m.state))
}

// save writes the transaction if it has changed.
func (m *Machine) save(ctx context.Context) error {
	if m.Store == nil || m.record == nil || m.vanished || !m.unsaved() {
		return nil
	}
	m.record.Status = statusOf(&m.state)
	err := m.write(ctx)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		err = m.resolveConflict(ctx)
	}
	switch {
	case err == nil:
		m.saved, m.stored, m.uncertain = new(m.record.Status), true, false
	case apierrors.IsNotFound(err) && m.saved != nil:
		m.vanished = true
		return errVanished
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		if m.saved == nil {
			// Admission comes before storage, so the refusal does not show that there is none.
			m.state, m.MayBeStored = transaction.State{}, true
		}
		return problem.Pending(problem.TransactionDenied, problem.InCluster,
			"the API server refuses to store the CMPTransaction, so nothing more is sent: %s", pkicmp.Plain(err.Error(), 500))
	}
	return err
}

func (m *Machine) write(ctx context.Context) error {
	uncertain, err := m.Store.Write(ctx, m.record)
	m.uncertain = m.uncertain || uncertain
	return err
}

// resolveConflict sorts out a write that met another version: our own, whose response was lost; a mere
// change of metadata; or another process's progress, which wins.
func (m *Machine) resolveConflict(ctx context.Context) error {
	stored, err := m.Store.Get(ctx)
	if err != nil {
		return err
	}
	status := statusOf(new(stateOf(stored)))
	switch {
	case m.uncertain && equality.Semantic.DeepEqual(status, m.record.Status):
		m.record.ObjectMeta = stored.ObjectMeta
		return nil
	case m.saved != nil && equality.Semantic.DeepEqual(status, *m.saved):
		m.record.ObjectMeta = stored.ObjectMeta
		return m.write(ctx)
	}
	m.adopt(stored)
	return errSuperseded
}
