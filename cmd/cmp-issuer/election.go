package main

import (
	"cmp"
	"errors"
	"os"

	"k8s.io/apimachinery/pkg/util/uuid"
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
	// Under its pod's name, a restarted container leads again without waiting for its own Lease to run out.
	holder := resourcelock.ResourceLockConfig{Identity: cmp.Or(os.Getenv("POD_NAME"), string(uuid.NewUUID()))}
	// The client's timeout is half of the last argument.
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, o.Namespace, o.LeaderElectionID, holder, config, 2*lease.CallTimeout)
	if err != nil {
		return err
	}
	o.lock = lease.Guard(lock)
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionResourceLockInterface = true, o.LeaderElectionID, o.lock
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = new(lease.ElectorDuration), new(lease.RenewDeadline), new(lease.RetryPeriod)
	options.LeaderElectionReleaseOnCancel = true
	return nil
}

// leading reports whether this replica may act.
func (o *commonOptions) leading() bool { return o.lock == nil || o.lock.Held() }
