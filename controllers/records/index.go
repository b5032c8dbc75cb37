// Package records keeps the IssuedCertificates. The [Index] holds a few words about each, since an
// informer's objects would take several times the memory. The [Keeper] writes them.
//
// The Index may lag. It says which records are worth reading, and nothing is revoked on its word.
package records

import (
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// Key names a record.
type Key = types.NamespacedName

// KeyOf names a record.
func KeyOf(record *v1alpha1.IssuedCertificate) Key {
	return Key{Namespace: record.Namespace, Name: record.Name}
}

// Scope is what many records share.
type Scope struct {
	// Home is the namespace where they live, and Tenant the one that they were requested in.
	Home, Tenant string
	Issuer       types.NamespacedName
}

// Entry is the little that is kept of a record. It never changes.
type Entry struct {
	name  string
	scope unique.Handle[Scope]
	// Certificate is the name of its Certificate, or empty.
	Certificate                     string
	serial, request, certificateUID digest
	notBefore, notAfter, recordedAt int64
	resourceVersion                 uint64
	Revision                        int32
	// listing is the one that was under way, or last done, when the entry was made.
	listing uint16

	Undelivered, Unverified, Shared, Unused, Revoked bool
}

// digest stands for a text that is only ever compared. Its seed is secret, so nobody can aim at a collision.
type digest uint64

var seed = maphash.MakeSeed()

func digestOf[T comparable](value T) digest { return digest(maphash.Comparable(seed, value)) }

func entryOf(record *v1alpha1.IssuedCertificate) *Entry {
	spec, status := &record.Spec, &record.Status
	e := &Entry{
		name: record.Name, scope: unique.Make(Scope{Home: record.Namespace, Tenant: spec.Namespace, Issuer: record.Issuer()}),
		serial: digestOf(spec.SerialNumber), request: digestOf(spec.RequestRef.UID),
		notBefore: spec.NotBefore.Unix(), notAfter: spec.NotAfter.Unix(), recordedAt: spec.RecordedAt.Unix(),
		Undelivered: status.Undelivered != nil, Shared: status.Shared, Unused: status.UnusedSince != nil, Revoked: status.Revoked != nil,
	}
	e.Unverified = e.Undelivered && status.Undelivered.Reason == v1alpha1.UndeliveredUnverified
	e.resourceVersion, _ = strconv.ParseUint(record.ResourceVersion, 10, 64) // It is zero for a record that is yet to be written.
	if ref := spec.Certificate; ref != nil {
		e.Certificate, e.certificateUID, e.Revision = ref.Name, digestOf(ref.UID), ref.Revision
	}
	return e
}

// Key names the record.
func (e *Entry) Key() Key { return Key{Namespace: e.Scope().Home, Name: e.name} }

// Scope says whose the record is.
func (e *Entry) Scope() Scope { return e.scope.Value() }

// NotBefore is the start of the certificate's validity.
func (e *Entry) NotBefore() time.Time { return time.Unix(e.notBefore, 0) }

// NotAfter is the end of the certificate's validity.
func (e *Entry) NotAfter() time.Time { return time.Unix(e.notAfter, 0) }

// RecordedAt is when the record was made.
func (e *Entry) RecordedAt() time.Time { return time.Unix(e.recordedAt, 0) }

// IsOf reports whether the Certificate with this UID asked for it.
func (e *Entry) IsOf(certificate types.UID) bool { return e.certificateUID == digestOf(certificate) }

func (e *Entry) holder() digest {
	return digestOf(types.NamespacedName{Namespace: e.Scope().Tenant, Name: e.Certificate})
}

// Index finds records by what they say. Its zero value is empty.
type Index struct {
	mu                                 sync.RWMutex
	byKey                              map[digest]*Entry
	bySerial, byRequest, byCertificate groups
	byTenant                           map[string]map[*Entry]struct{}
	listing                            uint16
}

type groups map[digest][]*Entry

func (g groups) remove(key digest, e *Entry) {
	if g[key] = slices.DeleteFunc(g[key], func(other *Entry) bool { return other == e }); len(g[key]) == 0 {
		delete(g, key)
	}
}

// Observe takes a record from a list or a watch.
func (x *Index) Observe(record *v1alpha1.IssuedCertificate) *Entry { return x.put(record, true) }

// Note takes a record that the caller has just read or written, unless the watch has brought a later version.
func (x *Index) Note(record *v1alpha1.IssuedCertificate) *Entry { return x.put(record, false) }

func (x *Index) put(record *v1alpha1.IssuedCertificate, inOrder bool) *Entry {
	e, key := entryOf(record), digestOf(KeyOf(record))
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byKey == nil {
		x.byKey, x.bySerial, x.byRequest, x.byCertificate, x.byTenant = map[digest]*Entry{}, groups{}, groups{}, groups{}, map[string]map[*Entry]struct{}{}
	}
	if known := x.byKey[key]; known != nil && !inOrder && known.resourceVersion > e.resourceVersion {
		return known
	}
	if x.remove(key); record.DeletionTimestamp != nil {
		return e // A tenant's finalizer keeps it in the API server, but not here.
	}
	e.listing, x.byKey[key] = x.listing, e
	x.bySerial[e.serial] = append(x.bySerial[e.serial], e)
	x.byRequest[e.request] = append(x.byRequest[e.request], e)
	if e.Certificate != "" {
		x.byCertificate[e.holder()] = append(x.byCertificate[e.holder()], e)
	}
	tenant := e.Scope().Tenant
	if x.byTenant[tenant] == nil {
		x.byTenant[tenant] = map[*Entry]struct{}{}
	}
	x.byTenant[tenant][e] = struct{}{}
	return e
}

// Remove forgets a record.
func (x *Index) Remove(key Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(digestOf(key))
}

func (x *Index) remove(key digest) {
	e := x.byKey[key]
	if e == nil {
		return
	}
	delete(x.byKey, key)
	x.bySerial.remove(e.serial, e)
	x.byRequest.remove(e.request, e)
	x.byCertificate.remove(e.holder(), e)
	tenant := e.Scope().Tenant
	if delete(x.byTenant[tenant], e); len(x.byTenant[tenant]) == 0 {
		delete(x.byTenant, tenant)
	}
}

// beginListing returns a function that, once the listing is complete, forgets the stored records that it lacked.
func (x *Index) beginListing() (complete func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.listing++
	return func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		for key, e := range x.byKey {
			if e.listing != x.listing && e.resourceVersion != 0 {
				x.remove(key)
			}
		}
	}
}

// Get returns nil for a record that is not known.
func (x *Index) Get(key Key) *Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byKey[digestOf(key)]
}

func (x *Index) group(of *groups, key digest) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Clone((*of)[key])
}

// WithSerial takes a serial number as a record holds it.
func (x *Index) WithSerial(serial string) []*Entry { return x.group(&x.bySerial, digestOf(serial)) }

// OfRequest returns the records of a request's certificates.
func (x *Index) OfRequest(uid types.UID) []*Entry { return x.group(&x.byRequest, digestOf(uid)) }

// OfCertificate returns the records of every Certificate that has had this name.
func (x *Index) OfCertificate(certificate types.NamespacedName) []*Entry {
	return x.group(&x.byCertificate, digestOf(certificate))
}

// OfTenant returns the records of a namespace's requests.
func (x *Index) OfTenant(namespace string) []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	entries := make([]*Entry, 0, len(x.byTenant[namespace]))
	for e := range x.byTenant[namespace] {
		entries = append(entries, e)
	}
	return entries
}

func (x *Index) count(tenant string) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.byTenant[tenant])
}

// All returns every record.
func (x *Index) All() []*Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	entries := make([]*Entry, 0, len(x.byKey))
	for _, e := range x.byKey {
		entries = append(entries, e)
	}
	return entries
}
