package main

import (
	"cmp"
	"errors"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/cmp-issuer/cmp-issuer/internal/lease"
)

// elect has the manager run its controllers only while it holds the Lease.
func (o *commonOptions) elect(config *rest.Config, options *ctrl.Options) error {
	if o.LeaderElectionID == "" {
		return errors.New("--leader-elect needs the Lease's name in --leader-election-id")
	}
	config = rest.CopyConfig(config)
	config.Timeout = lease.CallTimeout
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	pod := lease.OwnedByPod{Client: leases, Name: os.Getenv("POD_NAME"), UID: types.UID(os.Getenv("POD_UID"))}
	o.lock = lease.Guard(&resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.LeaderElectionID}, Client: pod,
		// Under its pod's name, a restarted container leads again without waiting for its own Lease to run out.
		LockConfig: resourcelock.ResourceLockConfig{Identity: cmp.Or(pod.Name, string(uuid.NewUUID()))},
	})
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionResourceLockInterface = true, o.LeaderElectionID, o.lock
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = new(lease.ElectorDuration), new(lease.RenewDeadline), new(lease.RetryPeriod)
	options.LeaderElectionReleaseOnCancel = true
	return nil
}

// leading reports whether this replica may act.
func (o *commonOptions) leading() bool { return o.lock == nil || o.lock.Held() }
