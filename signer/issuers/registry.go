package issuers

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/internal/fair"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

const (
	// RecheckInterval is how often an issuer's Secrets are read again while a request waits on it, since they cannot be watched.
	RecheckInterval = 5 * time.Second
	// reuse is how long they are reused. It is shorter, so that each recheck reads anew.
	reuse = 4 * time.Second
	// refusalReuse is short because a Secret or its binding often comes just after the issuer.
	refusalReuse = 200 * time.Millisecond
	// bindingDelay is how long a new issuer may wait for its RoleBinding before that is worth reporting.
	bindingDelay = 3 * time.Second
	// readsAtOnce bounds the issuers of one namespace whose Secrets are in memory.
	readsAtOnce = 4
)

// Options are a Registry's surroundings.
type Options struct {
	// Reader reads from the API server, never from a cache.
	Reader client.Reader
	Now    func() time.Time
	// Namespace is the release's, where cluster issuers' Secrets live.
	Namespace string
	// KubeletServingIssuer and KubeletClientIssuer name the CMPClusterIssuers of the kubelet signers, or are empty.
	KubeletServingIssuer, KubeletClientIssuer string
	// Reach limits where CMPIssuers connect.
	Reach Reach
	// Transport, if set, stands in for the network.
	Transport http.RoundTripper
	// Leading, if set, is asked before each HTTP request. While it is false, none is sent.
	Leading func() bool

	// OnVersion, if set, is called with each new version of an issuer, in order.
	OnVersion func(issuer client.ObjectKey, version Version)
	// OnReachability, if set, is called when a client's Reachability has changed.
	OnReachability func(issuer client.ObjectKey)
}

// Version changes with an issuer's spec and with the data of its Secrets. It is never zero.
type Version uint64

// Registry shares each issuer among its requests.
type Registry struct {
	Options
	shared         shared
	reads, parsing *fair.Semaphores
	largeKeys      largeKeys
	lastVersion    atomic.Uint64

	mu      sync.Mutex
	entries map[client.ObjectKey]*entry
}

type entry struct {
	// lock is held across the reads, so that concurrent requests share them.
	lock chan struct{}

	uid        types.UID
	generation int64
	spec       *v1alpha1.IssuerSpec
	specErr    error

	content digest
	version Version
	expires time.Time
	lease   *lease
	issuer  *Issuer
	err     error
}

// NewRegistry returns an empty Registry.
func NewRegistry(options Options) *Registry {
	if options.OnVersion == nil {
		options.OnVersion = func(client.ObjectKey, Version) {}
	}
	if options.OnReachability == nil {
		options.OnReachability = func(client.ObjectKey) {}
	}
	return &Registry{
		Options: options, entries: map[client.ObjectKey]*entry{},
		shared: shared{entries: map[digest]*sharedEntry{}, used: map[string]int{}},
		reads:  fair.NewSemaphores(readsAtOnce), parsing: fair.NewSemaphores(1), largeKeys: make(largeKeys, 1),
	}
}

// Get returns an issuer as its Secrets were a few seconds ago at most. What its owner can fix is a Problem, which has a version too.
func (r *Registry) Get(ctx context.Context, object v1alpha1.Issuer) (*Issuer, Version, error) {
	key := client.ObjectKeyFromObject(object)
	r.mu.Lock()
	e := r.entries[key]
	if e == nil {
		e = &entry{lock: make(chan struct{}, 1), lease: &lease{shared: &r.shared}}
		r.entries[key] = e
	}
	r.mu.Unlock()

	e.lock <- struct{}{}
	defer func() { <-e.lock }()
	// A turn that began before an edit brings the former generation.
	if e.version == 0 || e.uid != object.GetUID() || e.generation < object.GetGeneration() {
		e.uid, e.generation, e.content, e.expires = object.GetUID(), object.GetGeneration(), digest{}, time.Time{}
		e.spec, e.specErr = r.effectiveSpec(object)
	}
	if !r.Now().Before(e.expires) {
		if err := r.refresh(ctx, e, object); err != nil {
			return nil, 0, err
		}
	}
	if problem.ReasonOf(e.trouble()) == problem.SecretForbidden && r.Now().Sub(object.GetCreationTimestamp().Time).Abs() < bindingDelay {
		return nil, e.version, &problem.Problem{Reason: problem.SecretForbidden, Quiet: true, Until: r.Now().Add(refusalReuse)}
	}
	return e.issuer, e.version, e.err
}

func (e *entry) trouble() error {
	if e.issuer != nil {
		return e.issuer.credentialsErr
	}
	return e.err
}

// refresh reads the Secrets, and parses them only if their data has changed. Its error is the API server's.
func (r *Registry) refresh(ctx context.Context, e *entry, object v1alpha1.Issuer) error {
	release, err := r.reads.Acquire(ctx, object.GetNamespace(), 1)
	if err != nil {
		return err
	}
	defer release()
	var in *inputs
	if err = e.specErr; err == nil {
		in, err = readInputs(ctx, r.Reader, v1alpha1.SecretNamespace(object, r.Namespace), e.spec)
	}
	var content digest
	switch {
	case err == nil:
		content = in.digest()
	case problem.In(err) != nil:
		content = digestOf([]byte(err.Error()))
	default:
		return err
	}
	if content != e.content || e.lease.refused {
		if err := r.replace(ctx, e, object, in, err); err != nil {
			return err
		}
		if content != e.content || !e.lease.refused {
			e.content, e.version = content, Version(r.lastVersion.Add(1))
			r.OnVersion(client.ObjectKeyFromObject(object), e.version)
		}
	}
	e.expires = r.Now().Add(reuse)
	if reason := problem.ReasonOf(e.trouble()); reason == problem.SecretNotFound || reason == problem.ConfigMapNotFound || reason == problem.SecretForbidden {
		e.expires = r.Now().Add(refusalReuse)
	}
	return nil
}

// replace builds the entry's issuer anew, unless there was a Problem with reading its inputs.
func (r *Registry) replace(ctx context.Context, e *entry, object v1alpha1.Issuer, in *inputs, readProblem error) error {
	// Opening a key can take half a second, so a namespace gets one core for it.
	release, err := r.parsing.Acquire(ctx, object.GetNamespace(), 1)
	if err != nil {
		return err
	}
	defer release()
	// Afterwards, so that what both versions use is not parsed again.
	defer e.lease.release()
	e.lease = &lease{shared: &r.shared, namespace: object.GetNamespace()}
	if e.issuer, e.err = nil, readProblem; readProblem == nil {
		e.issuer, e.err = r.build(object, e.spec, in, e.lease)
	}
	return nil
}

// Forget drops a deleted issuer.
func (r *Registry) Forget(key client.ObjectKey) {
	r.mu.Lock()
	e := r.entries[key]
	delete(r.entries, key)
	r.mu.Unlock()
	if e != nil {
		e.lock <- struct{}{}
		e.lease.release()
		<-e.lock
	}
}
