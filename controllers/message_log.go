package controllers

import (
	"context"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/internal/fair"
	"github.com/cmp-issuer/cmp-issuer/signer/issuers"
	"github.com/cmp-issuer/cmp-issuer/signer/trace"
)

// messageLog bounds the lines about CMP messages, in bytes, so that they push no other line out of a node's log files.
// Any tenant can annotate a CMPIssuer, so those lines have a small allowance of their own.
type messageLog struct{ forTenants, forAdministrators logAllowance }

type logAllowance struct {
	// namespaces are those of the requests.
	namespaces fair.Rates[string]
	total      fair.Rates[struct{}]
}

func newMessageLog() *messageLog {
	const kib, mib = 1 << 10, 1 << 20
	return &messageLog{
		forTenants: logAllowance{
			namespaces: fair.Rates[string]{Burst: 512 * kib, PerSecond: 1 * kib}, total: fair.Rates[struct{}]{Burst: 2 * mib, PerSecond: 4 * kib},
		},
		forAdministrators: logAllowance{
			namespaces: fair.Rates[string]{Burst: 2 * mib, PerSecond: 16 * kib}, total: fair.Rates[struct{}]{Burst: 8 * mib, PerSecond: 64 * kib},
		},
	}
}

// watch has a turn's messages logged, at debug level or if the issuer asks for that.
func (m *messageLog) watch(ctx context.Context, logger logr.Logger, issuer v1alpha1.Issuer, request client.ObjectKey) context.Context {
	allowance := &m.forAdministrators
	switch debug := logger.V(1); {
	case debug.Enabled():
		logger = debug
	case !v1alpha1.LogsMessages(issuer) || !logger.Enabled():
		return ctx
	case issuer.GetNamespace() != "":
		allowance = &m.forTenants
	}
	return trace.With(ctx, trace.Log{
		Logger: logger.WithValues("namespace", request.Namespace, "name", request.Name, "issuer", issuers.Label(client.ObjectKeyFromObject(issuer))),
		Admit: func(size int) (int, bool) {
			return allowance.namespaces.Take(request.Namespace, size, func() bool {
				_, ok := allowance.total.Take(struct{}{}, size, nil)
				return ok
			})
		},
	})
}
