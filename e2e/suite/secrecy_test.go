package suite

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// exposure collects what must stay secret, and everything that the controller wrote.
type exposure struct {
	mu      sync.Mutex
	secrets map[string][]byte
	written []byte
}

func (e *exposure) hide(what string, secret []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.secrets[fmt.Sprintf("%s (%d)", what, len(e.secrets))] = secret
}

func (e *exposure) hideKey(ns *harness.Namespace, identity *testca.Identity) {
	scalar, err := identity.Key.(*ecdsa.PrivateKey).Bytes()
	ns.Must(err)
	e.hide("a private key", scalar)
	e.hide("a private key's PEM", bytes.Split(identity.KeyPEM(), []byte("\n"))[2])
}

func (e *exposure) add(text []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.written = append(e.written, text...)
}

// record keeps every version of the objects in a list.
func (e *exposure) record(ns *harness.Namespace, list client.ObjectList) {
	watcher, err := cluster.Client.Watch(ns.T.Context(), list, client.InNamespace(ns.Name))
	ns.Must(err)
	go func() {
		for event := range watcher.ResultChan() { // It ends with the test's context.
			text, _ := json.Marshal(event.Object)
			e.add(text)
		}
	}()
}

// shows looks for a value as it is, in hexadecimal, and in base64 at each alignment.
func (e *exposure) shows(value []byte) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	forms := []string{string(value), hex.EncodeToString(value), strings.ToUpper(hex.EncodeToString(value))}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString(value[skip:][:(len(value)-skip)/3*3]))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(e.written, []byte(form)) })
}

func TestNoKeyAndNothingDerivedFromThePasswordIsWritten(t *testing.T) {
	protections := map[string]harness.SpecEdit{"PasswordBasedMac": harness.AsIs[v1alpha1.IssuerSpec], "PBMAC1": harness.PBMAC1, "signature": harness.Signature}
	harness.Each(t, &cluster, protections, func(t *testing.T, ns *harness.Namespace, protection harness.SpecEdit) {
		password := "secret-" + hex.EncodeToString(pkicmp.NewNonce())
		e := &exposure{secrets: map[string][]byte{}}
		for _, list := range []client.ObjectList{
			&v1alpha1.CMPTransactionList{}, &v1alpha1.CMPIssuerList{}, &cmapi.CertificateRequestList{}, &cmapi.CertificateList{}, &corev1.EventList{},
		} {
			e.record(ns, list)
		}

		// The request is turned away, delayed, and gets a response that has to be kept.
		ca := ns.CA(func(b *testca.Behavior) {
			b.Password, b.DelayEnrollment, b.P10CRCertReqID = password, 1, 0
			b.Before = testca.Times(1, func(x *testca.Exchange) {
				if x.Signer == nil {
					x.Fail(pkicmp.BadMessageCheck, "expected the password "+password)
				} else {
					x.Fail(pkicmp.SignerNotTrusted, "who are you?")
				}
			})
			b.After = func(x *testca.Exchange) {
				if x.Signer == nil {
					x.Raw, _ = x.Response.Seal(harness.MACWith(password))
					e.hide("the MAC of a "+x.Response.Body.Type().String(), x.Response.Protection)
					e.hide("the MAC of a "+x.Type().String(), x.Request.Protection)
				}
			}
		})
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca, protection, harness.KUR, func(spec *v1alpha1.IssuerSpec) { spec.Protocol.P10CRResponseCertReqID = new(int32(-1)) })
		issuer.SetAnnotations(map[string]string{v1alpha1.LogMessagesAnnotation: "true"})
		certificate := issuer.Create().WaitReady().Certificate("web")
		certificate.Request(1).WaitPhase(v1alpha1.PhaseUnverified)
		issuer.Edit(harness.Interoperable)
		e.hideKey(ns, &certificate.WaitRevision(1).Identity)
		certificate.Renew()
		last := certificate.WaitRevision(2)
		e.hideKey(ns, &last.Identity)
		e.hideKey(ns, ca.Client)
		digest := sha256.Sum256([]byte(password))
		e.hide("the password", []byte(password))
		e.hide("the reference", []byte(testca.Reference))
		e.hide("the password's digest", digest[:])

		// Public values from the first and the last writes show that the search finds what is there.
		ns.Await("the first request and the last certificate among what was written", func() bool {
			return e.shows(ca.Ledger.Messages()[0].Request.Header.SenderNonce) && e.shows(last.Certificate().Raw) && e.shows([]byte("Issued certificate"))
		})
		for _, path := range []string{cluster.Controller.LogPath(), cluster.Webhook.LogPath()} {
			log, err := os.ReadFile(path)
			ns.Must(err)
			e.add(log)
		}
		if !e.shows(ca.Ledger.Messages(pkicmp.TypeKUR)[0].Request.Protection) {
			t.Error("the log lacks the messages")
		}
		for what, secret := range e.secrets {
			if e.shows(secret) {
				t.Errorf("%s was written", what)
			}
		}
	})
}
