package tenants

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/sandbox"
)

func byName(spec *v1alpha1.IssuerSpec) {
	spec.Endpoint.URL = strings.Replace(spec.Endpoint.URL, "127.0.0.1", "localhost", 1)
}

// The only address that these tests name is that of their own CA.
func TestTenantsIssuerCannotReachABlockedNetwork(t *testing.T) {
	restartController(t, sandbox.WithArgs("--blocked-networks=127.0.0.0/8,::1"))
	ns := cluster.Namespace(t)
	ca := ns.CA()
	// It comes first, so that there is an open connection to borrow.
	ns.ClusterIssuer(ca, byName).Request("administrators").WaitIssued()

	ns.NewIssuer(v1alpha1.IssuerKind, ca).Create().WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "", "blockedNetworks")
	ns.Issuer(ca, byName).Request("by-name").WaitPending("blockedNetworks")
	ca.WantMessages("p10cr certConf")
}

func TestTenantsIssuerReachesOnlyAllowedHosts(t *testing.T) {
	restartController(t, sandbox.WithArgs("--allowed-hosts=localhost"))
	ns := cluster.Namespace(t)
	ca := ns.CA()
	ns.Issuer(ca, byName).Request("allowed").WaitIssued()
	ns.NewIssuer(v1alpha1.IssuerKind, ca, byName, func(spec *v1alpha1.IssuerSpec) { spec.Endpoint.BackupURL = ca.Server.URL() }).
		Create().WaitCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "", "allowedHosts")
}
