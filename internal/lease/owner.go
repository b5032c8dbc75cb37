package lease

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

// OwnedByPod makes a Lease belong to its holder's pod, so that nobody waits for a pod that is gone.
// An uninstall needs this: it takes away the leader's rights before the leader can release the Lease.
type OwnedByPod struct {
	Client typed.LeasesGetter
	Name   string
	// UID is empty outside a pod, and the Lease then has no owner.
	UID types.UID
}

// Leases implements typed.LeasesGetter.
func (o OwnedByPod) Leases(namespace string) typed.LeaseInterface {
	return ownedLeases{LeaseInterface: o.Client.Leases(namespace), pod: o}
}

type ownedLeases struct {
	typed.LeaseInterface
	pod OwnedByPod
}

func (l ownedLeases) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return l.LeaseInterface.Create(ctx, l.withOwner(lease), options)
}

func (l ownedLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	return l.LeaseInterface.Update(ctx, l.withOwner(lease), options)
}

// withOwner gives a released Lease none, or its deletion would race the successor.
func (l ownedLeases) withOwner(lease *coordinationv1.Lease) *coordinationv1.Lease {
	lease = lease.DeepCopy()
	lease.OwnerReferences = nil
	if l.pod.UID != "" && ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
		lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: l.pod.Name, UID: l.pod.UID}}
	}
	return lease
}
