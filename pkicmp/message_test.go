package pkicmp

import (
	"bytes"
	"crypto"
	"crypto/x509/pkix"
	"encoding/hex"
	"math/big"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// generator makes messages in which each optional field is present half of the time.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 0))} }

func (g generator) coin() bool { return g.IntN(2) == 0 }

func maybe[T any](g generator, generate func() T) (value T) {
	if g.coin() {
		value = generate()
	}
	return value
}

func some[T any](g generator, generate func() T) []T {
	items := make([]T, g.IntN(3))
	for i := range items {
		items[i] = generate()
	}
	return items
}

func (g generator) bytes() []byte {
	content := make([]byte, 1+g.IntN(300)) // Lengths of one, two and three octets.
	for i := range content {
		content[i] = byte(g.Uint32())
	}
	return content
}

func (g generator) text() string {
	alphabet := []rune("abC 09,+=;\"\\<>#/:xUW\t\n\x00éü東😀")
	text := make([]rune, 1+g.IntN(12))
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(text)
}

func (g generator) name() Name {
	rdns := make([][]byte, 1+g.IntN(4))
	for i := range rdns {
		kind := attributeTypes[g.IntN(len(attributeTypes))]
		rdns[i] = wrap(asn1.SET, encodeAttribute(kind.oid, wrap(asn1.UTF8String, []byte(g.text()))))
	}
	return nameOf(rdns)
}

func (g generator) sequence() []byte { return wrap(asn1.SEQUENCE, wrap(asn1.OCTET_STRING, g.bytes())) }
func (g generator) id() int64        { return g.Int64N(1<<g.IntN(40)+1) - 1 }
func (g generator) serial() *big.Int { return new(big.Int).SetBytes(g.bytes()) }
func (g generator) oid() oid         { return oid{1, 3, g.IntN(1 << 28)} }
func (g generator) info() Info       { return Info{Type: g.oid(), Value: maybe(g, g.sequence)} }

// time falls on both sides of 2050.
func (g generator) time() time.Time { return time.Unix(g.Int64N(5e9), 0) }

func (g generator) status() StatusInfo {
	return StatusInfo{Status: Status(g.IntN(7)), Text: some(g, g.text), FailInfo: FailInfo(g.IntN(1 << g.IntN(len(failNames)+1)))}
}

func (g generator) request() CertRequest {
	return CertRequest{
		ID: g.id(), RAVerified: g.coin(),
		OldCert: maybe(g, func() *CertID { return &CertID{Issuer: g.name(), Serial: g.serial()} }),
		Template: Template{
			Serial: maybe(g, g.serial), Issuer: maybe(g, g.name), Subject: maybe(g, g.name),
			NotBefore: maybe(g, g.time), NotAfter: maybe(g, g.time), PublicKey: maybe(g, g.sequence),
			Extensions: some(g, func() pkix.Extension { return pkix.Extension{Id: g.oid(), Critical: g.coin(), Value: g.bytes()} }),
		},
	}
}

func (g generator) body(kind BodyType) Body {
	switch kind {
	case TypeIR, TypeCR, TypeKUR:
		return &CertRequests{Kind: kind, Requests: some(g, g.request)}
	case TypeP10CR:
		return &PKCS10{DER: g.sequence()}
	case TypeIP, TypeCP, TypeKUP:
		return &CertResponses{Kind: kind, CAPubs: some(g, g.sequence), Responses: some(g, func() CertResponse {
			return CertResponse{ID: g.id(), StatusInfo: g.status(), Certificate: maybe(g, g.sequence)}
		})}
	case TypeCertConf:
		return &CertConfirm{Statuses: some(g, func() CertStatus {
			return CertStatus{Hash: g.bytes(), ID: g.id(), HashAlg: maybe(g, g.sequence), StatusInfo: maybe(g, func() *StatusInfo { return new(g.status()) })}
		})}
	case TypePKIConf:
		return &Confirmed{}
	case TypePollReq:
		return &PollRequest{IDs: some(g, g.id)}
	case TypePollRep:
		return &PollResponse{Waits: some(g, func() PollWait { return PollWait{ID: g.id(), CheckAfter: g.id(), Reason: some(g, g.text)} })}
	case TypeRR:
		return &RevocationRequest{Revocations: some(g, func() Revocation {
			return Revocation{CertID: CertID{Issuer: g.name(), Serial: g.serial()}, Reason: g.IntN(11)}
		})}
	case TypeRP:
		return &RevocationResponse{Statuses: some(g, g.status)}
	case TypeGenM, TypeGenP:
		return &General{Kind: kind, Items: some(g, g.info)}
	case TypeError:
		return &ErrorReport{StatusInfo: g.status(), Code: maybe(g, g.serial), Details: some(g, g.text)}
	default:
		return &Opaque{Kind: kind, DER: g.sequence()}
	}
}

func (g generator) message(kind BodyType) *Message {
	return &Message{Body: g.body(kind), ExtraCerts: some(g, g.sequence), Header: Header{
		Version: 2 + g.IntN(2), Sender: g.name(), Recipient: g.name(), Time: maybe(g, g.time),
		SenderKID: maybe(g, g.bytes), RecipKID: maybe(g, g.bytes), TransactionID: maybe(g, g.bytes),
		SenderNonce: maybe(g, g.bytes), RecipNonce: maybe(g, g.bytes), FreeText: some(g, g.text), GeneralInfo: some(g, g.info),
	}}
}

func testMAC() *MAC {
	return &MAC{Suite: MACSuite{Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 100}, Reference: []byte("reference"), Secret: []byte("secret")}
}

func sealed(body Body) []byte {
	return must((&Message{Header: Header{Version: 2}, Body: body}).Seal(nil))
}

func TestMessagesRoundTrip(t *testing.T) {
	options := cmp.Options{
		cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(Message{}, CertRequest{}),
		cmp.Comparer(func(a, b *big.Int) bool { return a.String() == b.String() }),
	}
	for seed := range uint64(1000) {
		want := newGenerator(seed).message(BodyType(seed % uint64(len(bodyNames))))
		got, err := Parse(must(want.Seal(testMAC())))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if diff := cmp.Diff(want, got, options); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
		if err := got.VerifyMAC(testMAC().Secret); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		// A request is stored without its MAC, and must come out the same when it is sent again.
		stored := must(Parse(must(got.Reseal(nil))))
		if stored.ProtectionKind() != Unprotected || !bytes.Equal(must(stored.Reseal(testMAC())), want.Raw) {
			t.Fatalf("seed %d: resealing changed the message", seed)
		}
	}
}

func TestNoChangedBitGoesUnnoticed(t *testing.T) {
	original := newGenerator(1).message(TypeIP)
	original.ExtraCerts = nil
	der := must(original.Seal(testMAC()))
	for bit := range 8 * len(der) {
		changed := bytes.Clone(der)
		changed[bit/8] ^= 1 << (bit % 8)
		if m, err := Parse(changed); err == nil && m.VerifyMAC(testMAC().Secret) == nil {
			t.Fatalf("bit %d", bit)
		}
	}
	for length := range der {
		if _, err := Parse(der[:length]); err == nil {
			t.Fatalf("the first %d bytes parse", length)
		}
	}
	if _, err := Parse(append(der, 0)); err == nil {
		t.Error("a trailing byte is taken")
	}
}

func TestKnownEncodings(t *testing.T) {
	failing := func(failInfo FailInfo) []byte {
		return encode(StatusInfo{Status: Rejection, FailInfo: failInfo}.marshal)
	}
	year := func(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
	for want, got := range map[string][]byte{
		"3007020102" + "03020520":                               failing(BadRequest),
		"3008020102" + "0303060040":                             failing(BadPOP),
		"3011300b020102" + "a4023000" + "a4023000" + "b3020500": sealed(&Confirmed{}),
		"3004" + "81020080":                                     encode((&Template{Serial: big.NewInt(128)}).marshal),
		"3026a424a00f170d" + hex.EncodeToString([]byte("490101000000Z")) + "a111180f" + hex.EncodeToString([]byte("20500101000000Z")): encode(
			(&Template{NotBefore: year(2049), NotAfter: year(2050)}).marshal),
		"3009" + "30050201003000" + "8000": encode(CertRequest{RAVerified: true}.marshal),
	} {
		if hex.EncodeToString(got) != want {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestMessageTimeMayHaveFractions(t *testing.T) {
	null := wrap(tagged(4), nameOf(nil))
	header := wrap(asn1.SEQUENCE, bytes.Join([][]byte{{2, 1, 2}, null, null, wrap(tagged(0), wrap(asn1.GeneralizedTime, []byte("20260102030405.25Z")))}, nil))
	m, err := Parse(wrap(asn1.SEQUENCE, append(header, 0xb3, 2, 5, 0)))
	if err != nil || !m.Header.Time.Equal(time.Date(2026, 1, 2, 3, 4, 5, 25e7, time.UTC)) {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestSizeLimits(t *testing.T) {
	certificates := func(n int) [][]byte {
		list := make([][]byte, n)
		for i := range list {
			list[i] = wrap(asn1.SEQUENCE, nil)
		}
		return list
	}
	parse := func(der []byte) error {
		_, err := Parse(der)
		return err
	}
	for name, test := range map[string]struct {
		limit int
		try   func(n int) error
	}{
		"nesting": {MaxDepth, func(n int) error {
			der := wrap(asn1.NULL, nil)
			for range n - 3 { // The message, the body and the NULL are three levels.
				der = wrap(asn1.SEQUENCE, der)
			}
			return parse(sealed(&Opaque{Kind: 20, DER: der}))
		}},
		"extraCerts": {MaxCertificates, func(n int) error {
			return parse(must((&Message{Body: &Confirmed{}, ExtraCerts: certificates(n)}).Seal(nil)))
		}},
		"caPubs": {MaxCertificates, func(n int) error { return parse(sealed(&CertResponses{Kind: TypeIP, CAPubs: certificates(n)})) }},
		"caCerts": {MaxCertificates, func(n int) error {
			_, err := (&General{Items: []Info{CACertsInfo(certificates(n)...)}}).CACerts()
			return err
		}},
		"responses": {MaxListLength, func(n int) error {
			return parse(sealed(&CertResponses{Kind: TypeIP, Responses: make([]CertResponse, n)}))
		}},
		"texts": {MaxListLength, func(n int) error { return parse(sealed(&ErrorReport{Details: make([]string, n)})) }},
	} {
		if err := test.try(test.limit); err != nil {
			t.Errorf("%s at the limit: %v", name, err)
		}
		if err := test.try(test.limit + 1); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s over the limit: %v", name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for kind := range bodyNames {
		f.Add(must(newGenerator(uint64(kind)).message(BodyType(kind)).Seal(testMAC())))
	}
	if folder := os.Getenv("CMP_VECTORS"); folder != "" {
		for _, path := range vectorFiles(folder) {
			f.Add(must(os.ReadFile(path)))
		}
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		m, err := Parse(der)
		if err != nil {
			return
		}
		inspect(m)
		// Encoding may drop what is not kept, but what it yields must be read back unchanged.
		first, err := m.Seal(nil)
		if err != nil {
			return // Such as a time that its zone moves past the year 9999.
		}
		again, err := Parse(first)
		if err != nil {
			t.Fatalf("our own encoding %x: %v", first, err)
		}
		if second := must(again.Seal(nil)); !bytes.Equal(first, second) {
			t.Fatalf("%x became %x", first, second)
		}
	})
}

// inspect does all that a receiver does with a message before it can trust it. None of it may panic.
func inspect(m *Message) {
	_, _, _ = m.ProtectionKind(), m.Header.CertProfile(), m.Header.Sender.Quoted()
	_ = m.Header.Sender.Reversed().Matches(m.Header.Recipient)
	_, _ = parseSignatureScheme(m.Header.ProtectionAlg)
	if suite, err := m.MACSuite(); err == nil && suite.Iterations <= 100 && suite.KeyLength <= 100 {
		_ = m.VerifyMAC(nil)
	}
	switch body := m.Body.(type) {
	case *CertRequests:
		for _, request := range body.Requests {
			_ = request.VerifyProof()
			_, _ = AltNames(request.Template.Extensions)
		}
	case *CertResponses:
		for _, response := range body.Responses {
			_, _ = NewCertStatus(response.Certificate, response.ID), response.StatusInfo.String()
		}
	case *General:
		_, _ = body.CACerts()
	case *ErrorReport:
		_ = body.Summary().String()
	}
}
