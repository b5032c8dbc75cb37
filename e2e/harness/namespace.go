package harness

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace is one test's own part of the cluster.
type Namespace struct {
	Name    string
	T       testing.TB
	Cluster *Cluster

	cas     []*CA
	issuers []*Issuer

	mu           sync.Mutex
	certificates []*Certificate
	requests     map[types.UID]cmapi.CertificateRequest
	onRequest    func(*cmapi.CertificateRequest)
}

// Namespace creates a namespace named after the test. When the test ends, each delivered certificate
// is verified, and its Certificates, requests and issuers are deleted, so that they cost later tests nothing.
func (c *Cluster) Namespace(t testing.TB) *Namespace {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	ns := &Namespace{Name: fmt.Sprintf("t-%.30s-%s", name, rand.String(5)), T: t, Cluster: c, requests: map[types.UID]cmapi.CertificateRequest{}}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}
	ns.Create(namespace)
	ns.recordRequests(namespace.ResourceVersion)
	t.Cleanup(ns.cleanUp)
	return ns
}

func (ns *Namespace) cleanUp() {
	ctx, admin := context.WithoutCancel(ns.T.Context()), ns.Cluster.Client
	if err := ns.verifyDeliveries(ctx); err != nil {
		ns.T.Error(err)
	}
	if ns.T.Failed() {
		ns.T.Log(ns.describe(ctx))
	}
	for _, kind := range []client.Object{&cmapi.Certificate{}, &cmapi.CertificateRequest{}} {
		if err := admin.DeleteAllOf(ctx, kind, client.InNamespace(ns.Name)); err != nil {
			ns.T.Error(err)
		}
	}
	for _, issuer := range ns.issuers {
		if err := admin.Delete(ctx, issuer.Issuer); client.IgnoreNotFound(err) != nil {
			ns.T.Error(err)
		}
	}
	for _, ca := range ns.cas {
		ca.Server.Close()
	}
}

// Meta names an object in this namespace.
func (ns *Namespace) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns.Name, Name: name}
}

// Must fails the test on an error.
func (ns *Namespace) Must(err error) {
	ns.T.Helper()
	if err != nil {
		ns.T.Fatal(err)
	}
}

// Create creates an object, wherever its metadata puts it.
func (ns *Namespace) Create(object client.Object) {
	ns.T.Helper()
	ns.Must(ns.Cluster.Client.Create(ns.T.Context(), object))
}

// Delete deletes an object.
func (ns *Namespace) Delete(object client.Object) {
	ns.T.Helper()
	ns.Must(ns.Cluster.Client.Delete(ns.T.Context(), object))
}

// Get reads an object again, in place.
func (ns *Namespace) Get(object client.Object) {
	ns.T.Helper()
	ns.Must(ns.TryGet(object))
}

// TryGet is Get for an object that may be absent, which is then left as it was.
func (ns *Namespace) TryGet(object client.Object) error {
	// Decoding into the old value would keep the fields that have since been removed.
	fresh := reflect.New(reflect.TypeOf(object).Elem())
	err := ns.Cluster.Client.Get(ns.T.Context(), client.ObjectKeyFromObject(object), fresh.Interface().(client.Object))
	if err == nil {
		reflect.ValueOf(object).Elem().Set(fresh.Elem())
	}
	return err
}

// Update reads the object, lets edit change it and writes it, again if another writer came first.
func (ns *Namespace) Update(object client.Object, edit func()) {
	ns.T.Helper()
	ns.write(object, edit, func() error { return ns.Cluster.Client.Update(ns.T.Context(), object) })
}

// UpdateStatus is Update for the status.
func (ns *Namespace) UpdateStatus(object client.Object, edit func()) {
	ns.T.Helper()
	ns.write(object, edit, func() error { return ns.Cluster.Client.Status().Update(ns.T.Context(), object) })
}

func (ns *Namespace) write(object client.Object, edit func(), save func() error) {
	ns.T.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	ns.Must(retry.RetryOnConflict(backoff, func() error {
		ns.Get(object)
		edit()
		return save()
	}))
}

// Secret reads a Secret in this namespace.
func (ns *Namespace) Secret(name string) *corev1.Secret {
	ns.T.Helper()
	secret := &corev1.Secret{ObjectMeta: ns.Meta(name)}
	ns.Get(secret)
	return secret
}

// SetKey changes one value in a Secret.
func (ns *Namespace) SetKey(secret *corev1.Secret, key string, value []byte) {
	ns.T.Helper()
	ns.Update(secret, func() { secret.Data[key] = value })
}

// Transactions lists the namespace's CMPTransactions.
func (ns *Namespace) Transactions() []v1alpha1.CMPTransaction {
	ns.T.Helper()
	var list v1alpha1.CMPTransactionList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list, client.InNamespace(ns.Name)))
	return list.Items
}

// Events lists the Events about an object.
func (ns *Namespace) Events(object metav1.Object) []corev1.Event {
	ns.T.Helper()
	var list corev1.EventList
	ns.Must(ns.Cluster.Client.List(ns.T.Context(), &list,
		client.InNamespace(object.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(object.GetUID())}))
	return list.Items
}
