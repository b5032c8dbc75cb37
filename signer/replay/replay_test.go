// Package replay takes exchanges captured at real servers through the real verification, judgement and state
// machine, each as of its own time. CMP_CAPTURES names their folder.
package replay

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer"
	"github.com/cmp-issuer/cmp-issuer/signer/ca"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/policy"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
	"github.com/cmp-issuer/cmp-issuer/signer/transaction"
)

func captures(t *testing.T) string {
	folder := os.Getenv("CMP_CAPTURES")
	if folder == "" && os.Getenv("CI") != "true" {
		t.Skip("CMP_CAPTURES is not set")
	}
	return folder
}

func TestCapturesEndAsTheyShould(t *testing.T) {
	folder := captures(t)
	rows := strings.Split(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(folder, "cases.tsv"))))), "\n")[1:]
	if len(rows) != len(cases) {
		t.Errorf("cases.tsv has %d cases, and this test %d", len(rows), len(cases))
	}
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		name := columns[0] + "/" + columns[1]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, want := newReplay(t, filepath.Join(folder, name), cases[name]).run(), cases[name].endings
			if !slices.EqualFunc(got, want, func(got string, want ending) bool { return want.matches(got) }) {
				t.Errorf("cases.tsv says: %s\ngot:\n  %s\nwant %q", columns[3], strings.Join(got, "\n  "), want)
			}
		})
	}
}

// The mock CA rejected keyEncipherment for an ECDSA key.
func TestKeyEnciphermentIsNoLongerAskedForAnECDSAKey(t *testing.T) {
	captured := readCase(filepath.Join(captures(t), "siemens-mock-ca", "key-encipherment"))[0][0].request
	o := newOrder(captured, nil, nil)
	o.csr.PublicKeyAlgorithm, o.request.Usages.Key = x509.ECDSA, x509.KeyUsageDigitalSignature|x509.KeyUsageKeyEncipherment
	if sent := keyUsageIn(o.csr.Extensions); sent != o.request.Usages.Key {
		t.Fatalf("the capture asks for %b", sent)
	}
	if got := keyUsageIn(must(policy.Template(&o.request, o.csr, nil)).Extensions); got != x509.KeyUsageDigitalSignature {
		t.Errorf("the template asks for %b", got)
	}
}

// replay is one case: one issuer, and its transactions in order.
type replay struct {
	capturedCase
	t            *testing.T
	serverDir    string
	transactions [][]exchange
	client       *ca.Client
	rules        policy.Rules
	// issued are the certificates that the server has sent so far.
	issued []*x509.Certificate
}

func newReplay(t *testing.T, dir string, c capturedCase) *replay {
	r := &replay{capturedCase: c, t: t, serverDir: filepath.Dir(dir), transactions: readCase(dir)}
	config := ca.Config{
		URL: "http://ca.invalid/cmp", HTTP: pkicmp.Client{Timeout: time.Minute, MaxResponseSize: 1 << 20},
		Recipient: r.transactions[0][0].request.Header.Recipient, Trust: r.trust(),
	}
	if c.strict {
		config.Validation = ca.Validation{RFC9483: true, P10CRCertReqID: new(int32(-1)), MACResponses: true, NoKUPCAPubs: true}
	}
	r.client, r.rules.ReservedAs = ca.New(config), func(pkicmp.Name) string { return "" }
	if c.acceptsModifications {
		r.rules.GrantedModifications = v1alpha1.ModificationsAccept
	}
	return r
}

// trust has the server's roots alone, so the rest of each chain must come from its responses.
func (r *replay) trust() (store trust.Store) {
	var anchors []byte
	for _, path := range must(filepath.Glob(filepath.Join(r.serverDir, "certs", "*.pem"))) {
		file := must(os.ReadFile(path))
		if filepath.Base(path) == "gateway-server-cert.pem" && !r.gatewayIsAnchor {
			store.Listed = must(trust.ParseBundle(file))
			continue
		}
		for _, certificate := range must(trust.ParseBundle(file)).Certificates {
			if bytes.Equal(certificate.RawSubject, certificate.RawIssuer) {
				anchors = append(anchors, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
			}
		}
	}
	store.Anchors = must(trust.ParseBundle(anchors))
	return store
}

func (r *replay) run() (endings []string) {
	for _, exchanges := range r.transactions {
		job, seen := r.newJob(exchanges), &witness{}
		machine := &signer.Machine{Witness: seen}
		ending := r.finish(machine, job)
		if strings.HasPrefix(ending, "Pending "+string(problem.UnverifiedResponse)) && r.strict {
			r.client.Validation = ca.Validation{}
			endings, ending = append(endings, ending), r.finish(machine, job)
		}
		endings = append(endings, ending)

		if server := job.server; server.next < len(exchanges) && server.unrecorded == nil {
			r.t.Errorf("%s after %d of %d captured messages", ending, server.next, len(exchanges))
		}
		if strings.HasPrefix(ending, "Failed") && len(seen.undelivered) != len(seen.received) {
			r.t.Errorf("saw %v, but reported only %v as undelivered", seen.received, seen.undelivered)
		}
		r.issued = append(r.issued, certificatesIn(exchanges)...)
	}
	return endings
}

func (r *replay) newJob(exchanges []exchange) *job {
	first := exchanges[0].request
	var protector pkicmp.Protector = signerOf(first)
	if first.ProtectionKind() == pkicmp.MACProtected {
		protector = macOf(first, r.serverDir)
	}
	j := &job{order: newOrder(first, protector, &r.rules)}
	j.server = &server{t: r.t, now: first.Header.Time, exchanges: exchanges, losesFirst: r.losesFirstResponse}
	if genps := must(filepath.Glob(filepath.Join(r.serverDir, "*", "*b-genp.der"))); len(genps) > 0 {
		j.server.caCerts = must(os.ReadFile(genps[0]))
	}
	j.Conversation = &ca.Conversation{
		Client: r.client, Order: j.order, Facts: j.order.facts(r.issued), Meter: ca.Unmetered{},
		Now: func() time.Time { return j.server.now }, Cookies: &pkicmp.Cookies{},
	}
	if r.client.HTTP.Transport = j.server; !j.Facts.OwnKey {
		r.client.Credentials = protector
	}
	return j
}

// finish takes turns for as long as the protocol sets a time for the next, and says how that ended.
func (r *replay) finish(machine *signer.Machine, job *job) string {
	for range 100 {
		result := must(machine.Turn(r.t.Context(), job, openGate{}))
		if sent := job.server.unrecorded; sent != nil {
			if confirmation, ok := sent.Body.(*pkicmp.CertConfirm); ok && rejects(confirmation) {
				return "goes on with a rejecting certConf"
			}
			return "goes on with a " + sent.Body.Type().String()
		}
		switch action := result.Action.(type) {
		case transaction.Deliver:
			return delivered(action, job)
		case transaction.Fail:
			return fmt.Sprintf("Failed %v (%d sent)", action.Problem, job.server.sends)
		case transaction.Wait:
			if action.Problem.Until.IsZero() {
				return "Pending " + action.Problem.Error()
			}
			job.server.now = action.Problem.Until
		}
	}
	return "never ends"
}

func delivered(delivery transaction.Deliver, job *job) string {
	switch {
	case delivery.AlreadyRevoked:
		return "already revoked"
	case job.order.captured.Body.Type() == pkicmp.TypeRR:
		return "revoked"
	case delivery.Unconfirmed != "":
		return "unconfirmed: " + delivery.Unconfirmed
	}
	if sent := certificatesIn(job.server.exchanges); !job.Chain.Path[0].Equal(sent[len(sent)-1]) {
		return "another certificate than the last"
	}
	return "delivered"
}

func keyUsageIn(extensions []pkix.Extension) (usage x509.KeyUsage) {
	for _, extension := range extensions {
		if extension.Id.Equal(pki.OIDExtensionKeyUsage) {
			usage = must(pki.UnmarshalKeyUsage(extension.Value))
		}
	}
	return usage
}
