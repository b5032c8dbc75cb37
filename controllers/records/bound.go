package records

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// rescanAfter is how long a full namespace is taken to have no expired record.
const rescanAfter = 5 * time.Second

// account is a namespace's standing. The Keeper's mutex guards it.
type account struct {
	// reserved holds the requests that may yet bring a record.
	reserved map[types.UID]bool
	// denial is set while the API server refuses a record of the namespace.
	denial *problem.Problem
	// expired holds the next records to give way, oldest first.
	expired   []*Entry
	scannedAt time.Time
}

func (k *Keeper) accountOf(tenant string) *account {
	if k.accounts[tenant] == nil {
		k.accounts[tenant] = &account{reserved: map[types.UID]bool{}}
	}
	return k.accounts[tenant]
}

func (k *Keeper) dropIfIdle(tenant string) {
	if a := k.accounts[tenant]; len(a.reserved) == 0 && a.denial == nil && k.count(tenant) < k.limit {
		delete(k.accounts, tenant)
	}
}

func (k *Keeper) setDenial(tenant string, denial *problem.Problem) {
	k.accountOf(tenant).denial = denial
	k.dropIfIdle(tenant)
}

// Reserve makes room for a request's record before the request is sent, or returns the Problem that it has to wait for.
func (k *Keeper) Reserve(ctx context.Context, tenant string, request types.UID) error {
	oldest, err := k.reserve(tenant, request)
	if oldest != nil {
		if err = k.Delete(ctx, oldest.Key()); err != nil {
			k.Release(tenant, request)
		}
	}
	return err
}

// reserve returns the expired record that has to give way, if one has to.
func (k *Keeper) reserve(tenant string, request types.UID) (oldest *Entry, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	a := k.accountOf(tenant)
	if a.denial != nil {
		return nil, a.denial
	}
	if !a.reserved[request] && k.count(tenant)+len(a.reserved) >= k.limit {
		if oldest = k.takeExpired(tenant, a); oldest == nil {
			return nil, problem.Pending(problem.InventoryFull, problem.InCluster, "this namespace has reached its limit of %d unexpired certificates "+
				"in the inventory, so the request waits until one expires. Look for what requests so many, or raise the chart value inventory.maxRecordsPerNamespace", k.limit)
		}
	}
	a.reserved[request] = true
	return oldest, nil
}

func (k *Keeper) takeExpired(tenant string, a *account) *Entry {
	if now := k.now(); len(a.expired) == 0 && now.Sub(a.scannedAt) >= rescanAfter {
		a.scannedAt = now
		a.expired = slices.DeleteFunc(k.OfTenant(tenant), func(e *Entry) bool { return !now.After(e.NotAfter()) })
		slices.SortFunc(a.expired, func(a, b *Entry) int { return cmp.Compare(a.notAfter, b.notAfter) })
	}
	for len(a.expired) > 0 {
		oldest := a.expired[0]
		if a.expired = a.expired[1:]; k.Get(oldest.Key()) != nil {
			return oldest
		}
	}
	return nil
}

// Release gives up the room that a request has reserved, if it has.
func (k *Keeper) Release(tenant string, request types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if a := k.accounts[tenant]; a != nil {
		delete(a.reserved, request)
		k.dropIfIdle(tenant)
	}
}
