package enterprise

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/e2e/harness"
	"github.com/cmp-issuer/cmp-issuer/e2e/testca"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// ending is what the README of the hierarchies gives as a folder's right result.
type ending struct {
	// reason is that of the request's Ready condition, and texts are in its message.
	reason string
	texts  []string
	// An issued tls.crt has so many certificates, and verifies against each of these anchors alone.
	length int
	roots  []int
	// issuerSays is in the issuer's Ready condition.
	issuerSays string
}

const issued, pending, failed = cmapi.CertificateRequestReasonIssued, cmapi.CertificateRequestReasonPending, cmapi.CertificateRequestReasonFailed

var endings = map[string]ending{
	"chain-as-trust":     {reason: issued, length: 2, roots: []int{1}},
	"pkcs7":              {reason: issued, length: 2, roots: []int{0}},
	"bundle-negative":    {reason: issued, length: 2, roots: []int{1}, issuerSays: "Unrelated Old Root"},
	"nc-dirname":         {reason: issued, length: 2, roots: []int{0}},
	"cross-both":         {reason: issued, length: 3, roots: []int{0, 1}},
	"nc-dirname-outside": {reason: failed, texts: []string{`permitted directoryName "O=Example"`, "revoke"}},
	"eku-server":         {reason: failed, texts: []string{"Field Issuing", "revoke"}},
	"issuing-underscore": {reason: failed, texts: []string{"Field_Issuing", "PrintableString"}},
	"issuing-negative":   {reason: pending, texts: []string{"Field Issuing", "negative serial"}},
	"issuing-brainpool":  {reason: pending, texts: []string{"Field Issuing", "elliptic curve"}},
	"pss-key":            {reason: pending, texts: []string{"Field Root", "RSASSA-PSS"}},
	"string-type":        {reason: pending, texts: []string{"Field Issuing", "string type"}},
}

func TestEveryHierarchyEndsAsItsREADMESays(t *testing.T) {
	root := os.Getenv("CMP_HIERARCHIES")
	if root == "" && os.Getenv("CI") == "" {
		t.Skip("CMP_HIERARCHIES is not set")
	}
	found, _ := filepath.Glob(filepath.Join(root, "*", "offered.pem"))
	if len(found) != len(endings) {
		t.Fatalf("found %d hierarchies in %q, and know the endings of %d", len(found), root, len(endings))
	}
	folders := map[string]string{}
	for _, file := range found {
		folders[filepath.Base(filepath.Dir(file))] = filepath.Dir(file)
	}
	harness.Each(t, &cluster, folders, func(t *testing.T, ns *harness.Namespace, folder string) {
		want, h := endings[filepath.Base(folder)], loadHierarchy(ns, folder)
		ca := ns.CA(h.serve)
		issuer := ns.NewIssuer(v1alpha1.IssuerKind, ca)
		issuer.Trust.Data["ca.crt"] = h.trustFile
		request := issuer.Create().Request("web", func(r *harness.Request) {
			r.Spec.Usages = []cmapi.KeyUsage{cmapi.UsageDigitalSignature, cmapi.UsageClientAuth}
			template := &x509.CertificateRequest{DNSNames: []string{"web.example.com"}}
			template.Subject.Organization, template.Subject.CommonName = []string{"Example"}, "web.example.com"
			r.Spec.Request = ns.CSR(h.leafKey, template)
		})
		wantWithout(t, request.Wait(want.reason, want.texts...), "missing")
		if want.reason != issued {
			if len(request.Status.Certificate) > 0 {
				t.Error("a certificate was delivered")
			}
			return
		}
		issuer.WaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, "", want.issuerSays)
		identity := request.WaitIssued()
		if len(identity.Chain) != want.length || identity.Root.Subject.CommonName != "Field Root" || identity.Root.CheckSignatureFrom(identity.Root) != nil {
			t.Errorf("tls.crt has %d certificates, and ca.crt is %s", len(identity.Chain), identity.Root.Subject)
		}
		for _, i := range want.roots {
			files{"tls.crt": request.Status.Certificate, "root.crt": pemOf(h.anchors[i])}.
				openssl(ns, "verify -purpose sslclient -trusted root.crt -untrusted tls.crt tls.crt")
		}
	})
}

// hierarchy is a folder's certificates. The folders have no private keys, and a request needs one, so
// each P-256 key is replaced and what it signed is signed again. Every other byte stays.
type hierarchy struct {
	offered, anchors [][]byte
	trustFile        []byte
	leafKey          *ecdsa.PrivateKey
}

type signedCertificate struct {
	TBS, Algorithm asn1.RawValue
	Signature      asn1.BitString
}

// keyChange is a P-256 key, as the point that certificates hold, and its replacement.
type keyChange struct {
	point []byte
	to    *ecdsa.PrivateKey
}

func loadHierarchy(ns *harness.Namespace, folder string) *hierarchy {
	ns.T.Helper()
	read := func(pattern string) (ders [][]byte, name string) {
		names, _ := filepath.Glob(filepath.Join(folder, pattern))
		data, err := os.ReadFile(names[0])
		ns.Must(err)
		ders, err = keyfile.RawCertificates(data)
		ns.Must(err)
		return ders, names[0]
	}
	offered, _ := read("offered.pem")
	anchors, trustName := read("trust.*")

	// The end of the OID of P-256, and the start of the BIT STRING after it.
	const beforePoint, pointSize = "\x3d\x03\x01\x07\x03\x42\x00", 65
	var changes []keyChange
	for _, der := range slices.Concat(offered, anchors) {
		_, rest, found := bytes.Cut(der, []byte(beforePoint))
		if found && !slices.ContainsFunc(changes, func(c keyChange) bool { return bytes.HasPrefix(rest, c.point) }) {
			changes = append(changes, keyChange{rest[:pointSize], testca.ECDSA.Generate().(*ecdsa.PrivateKey)})
		}
	}
	h := &hierarchy{offered: rekey(ns, offered, changes), anchors: rekey(ns, anchors, changes), leafKey: changes[0].to}
	h.trustFile = pemOf(h.anchors...)
	if filepath.Ext(trustName) == ".p7b" {
		h.trustFile = files{"trust.pem": h.trustFile}.openssl(ns, "crl2pkcs7 -nocrl -certfile trust.pem -outform DER")
	}
	return h
}

func rekey(ns *harness.Namespace, ders [][]byte, changes []keyChange) (rekeyed [][]byte) {
	ns.T.Helper()
	for _, der := range ders {
		var c signedCertificate
		_, err := asn1.Unmarshal(der, &c)
		ns.Must(err)
		formerDigest := sha256.Sum256(c.TBS.FullBytes)
		var signer *ecdsa.PrivateKey
		for _, change := range changes {
			former, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), change.point)
			ns.Must(err)
			if ecdsa.VerifyASN1(former, formerDigest[:], c.Signature.Bytes) {
				signer = change.to
			}
			point, err := change.to.PublicKey.Bytes()
			ns.Must(err)
			c.TBS.FullBytes = bytes.ReplaceAll(c.TBS.FullBytes, change.point, point)
		}
		// Any other signer has a key that Go cannot verify with.
		if signer != nil {
			digest := sha256.Sum256(c.TBS.FullBytes)
			signature, err := ecdsa.SignASN1(rand.Reader, signer, digest[:])
			ns.Must(err)
			c.Signature = asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
		}
		der, err = asn1.Marshal(c)
		ns.Must(err)
		rekeyed = append(rekeyed, der)
	}
	return rekeyed
}

// serve has the test CA send the hierarchy's certificate and chain in place of its own.
func (h *hierarchy) serve(b *testca.Behavior) {
	b.AlwaysConfirms, b.NoCACerts = true, true
	b.After = testca.OnEnrollment(func(x *testca.Exchange) {
		x.CertResponse().Certificate, x.Response.ExtraCerts = h.offered[0], h.offered[1:]
	})
}

func pemOf(ders ...[]byte) (text []byte) {
	for _, der := range ders {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}
