package signer

import (
	"container/list"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/lifetime"
)

// probeTimeout keeps a probe from holding one of the issuer's slots for long.
const probeTimeout = 10 * time.Second

// issuerState is what an issuer's requests share.
type issuerState struct {
	key   client.ObjectKey
	slots slots
	// changed announces a new observation.
	changed func()

	mu         sync.Mutex
	generation int64
	spec       *v1alpha1.IssuerSpec
	specErr    error
	authority  *Authority
	// health is the reason of the last fault in the credentials, or "".
	health      Reason
	observation Observation
	contactedAt time.Time
}

// Observation is what this process has seen of an issuer's CA.
type Observation struct {
	// Contacted is true once the endpoint has been tried with the current spec.
	Contacted bool
	// Unreachable says why the last try failed, or is empty.
	Unreachable string
	// IssuingCA signed the latest certificate.
	IssuingCA *x509.Certificate
	// Capped explains the first certificate that IssuingCA had to cut short, or is empty.
	Capped string
}

func (s *Signer) stateOf(issuer v1alpha1.Issuer) *issuerState {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.issuers[issuer.GetUID()]
	if state == nil {
		key := client.ObjectKeyFromObject(issuer)
		state = &issuerState{key: key, slots: slots{places: map[types.UID]*list.Element{}}, changed: func() { s.OnObservation(key) }}
		s.issuers[issuer.GetUID()] = state
	}
	return state
}

// ForgetIssuer drops what is remembered of a deleted issuer.
func (s *Signer) ForgetIssuer(issuer v1alpha1.Issuer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.issuers, issuer.GetUID())
	s.metrics.forget(client.ObjectKeyFromObject(issuer))
}

// Authority is LoadAuthority with shared reads, and parses nothing again while nothing has changed.
func (s *Signer) Authority(ctx context.Context, issuer v1alpha1.Issuer) (*Authority, error) {
	state := s.stateOf(issuer)
	spec, err := state.specOf(issuer)
	if err != nil {
		return nil, err
	}
	credentials, err := readCredentials(spec, func(name string) (*corev1.Secret, error) {
		return s.secrets.get(ctx, client.ObjectKey{Namespace: v1alpha1.SecretNamespace(issuer, s.Namespace), Name: name})
	})
	if err != nil && ReasonOf(err) == "" {
		return nil, err
	}
	forbidden := ReasonOf(err) == ReasonSecretForbidden || err == nil && ReasonOf(credentials.protectionErr) == ReasonSecretForbidden
	if forbidden && s.now().Sub(issuer.GetCreationTimestamp().Time).Abs() < bindingDelay {
		return nil, &Problem{Reason: ReasonSecretForbidden, Quiet: true, until: s.now().Add(refusalReuse)}
	}

	state.mu.Lock()
	defer state.mu.Unlock()
	authority := state.authority
	if err == nil {
		version := fmt.Sprintf("%s@%d%s", issuer.GetUID(), issuer.GetGeneration(), credentials.version())
		if authority == nil || authority.version != version {
			if authority, err = credentials.authority(spec); err == nil {
				authority.version, state.authority, state.contactedAt = version, authority, time.Time{}
			}
		}
	}
	fault := err
	if err == nil {
		_, fault = authority.Protector(s.now())
	}
	if health := ReasonOf(fault); health != state.health {
		state.health = health
		state.changed()
	}
	return authority, err
}

func (i *issuerState) specOf(issuer v1alpha1.Issuer) (*v1alpha1.IssuerSpec, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.generation != issuer.GetGeneration() || i.spec == nil && i.specErr == nil {
		i.generation, i.observation.Contacted = issuer.GetGeneration(), false
		if i.spec, i.specErr = effectiveSpec(issuer); i.specErr == nil {
			i.slots.setLimit(int(*i.spec.Endpoint.MaxConcurrentRequests))
		}
	}
	return i.spec, i.specErr
}

// Observe returns what has been seen of an issuer's CA. If the endpoint has not been tried within
// maxAge, it is probed in the background, without CMP.
func (s *Signer) Observe(ctx context.Context, issuer v1alpha1.Issuer, authority *Authority, maxAge time.Duration) Observation {
	state := s.stateOf(issuer)
	state.mu.Lock()
	defer state.mu.Unlock()
	if authority != nil && s.now().Sub(state.contactedAt) >= maxAge && state.slots.take("", nil) {
		state.contactedAt = s.now()
		go func() {
			defer state.slots.wakeNext()
			defer state.slots.release()
			url, prober := authority.Spec.Endpoint.URL, *authority.Client
			prober.Timeout = min(prober.Timeout, probeTimeout)
			status, err := prober.Probe(ctx, url)
			if err == nil && gatewayFailure(status) {
				err = fmt.Errorf("%s answered HTTP %d %s", pkicmp.DisplayURL(url), status.Code, http.StatusText(status.Code))
			}
			state.sawContact(authority, err, s.now())
		}()
	}
	return state.observation
}

func gatewayFailure(status pkicmp.HTTPStatus) bool {
	return status.Code >= http.StatusBadGateway && status.Code <= http.StatusGatewayTimeout
}

// sawContact records a try of the endpoint. Any HTTP answer but a gateway's failure shows it reachable.
func (i *issuerState) sawContact(authority *Authority, err error, now time.Time) {
	var unreachable string
	if failure, ok := errors.AsType[*pkicmp.ExchangeError](err); err != nil && (!ok || failure.HTTP.Code == 0 || gatewayFailure(failure.HTTP)) {
		unreachable = err.Error()
	}
	i.observe(func(o *Observation) {
		if authority == i.authority {
			i.contactedAt, o.Contacted, o.Unreachable = now, true, unreachable
		}
	})
}

func (i *issuerState) sawIssued(chain []*x509.Certificate, explanation lifetime.Explanation) {
	if len(chain) < 2 {
		return
	}
	i.observe(func(o *Observation) {
		if !chain[1].Equal(o.IssuingCA) {
			o.IssuingCA, o.Capped = chain[1], ""
		}
		if o.Capped == "" && (explanation.Cause == lifetime.CappedByCA || explanation.Cause == lifetime.OutlivesCA) {
			o.Capped = fmt.Sprintf("CA %s expires at %s and now cuts certificates short; have it renewed",
				subjectOf(explanation.CA), lifetime.Timestamp(explanation.CA.NotAfter))
		}
	})
}

func (i *issuerState) observe(update func(*Observation)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	before := i.observation
	if update(&i.observation); i.observation != before {
		i.changed()
	}
}
