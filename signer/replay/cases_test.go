package replay

import (
	"slices"
	"strings"
)

// capturedCase is a row of cases.tsv: what its issuer had that the requests do not show, and how each transaction ends.
type capturedCase struct {
	strict, acceptsModifications, gatewayIsAnchor, losesFirstResponse bool

	endings []ending
}

// ending is how a transaction's end begins, and then texts that it has. One after a "!" it must not have.
type ending []string

func (e ending) matches(got string) bool {
	return strings.HasPrefix(got, e[0]) && !slices.ContainsFunc(e[1:], func(text string) bool {
		text, unwanted := strings.CutPrefix(text, "!")
		return strings.Contains(got, text) == unwanted
	})
}

func ends(endings ...ending) capturedCase { return capturedCase{endings: endings} }

func pending(texts ...string) ending { return append(ending{"Pending"}, texts...) }

func failed(texts ...string) ending { return append(ending{"Failed"}, texts...) }

const (
	password    = "check the reference and the password"
	notPassword = "!" + password
	suite       = "the suite sent"
)

var (
	issued         = ending{"delivered"}
	revoked        = ending{"revoked"}
	alreadyRevoked = ending{"already revoked"}
	// refused is an rr that the server turns away.
	refused = pending("the CA responded")
	// accepted is a certificate that we confirm, where the release that made the capture stopped.
	accepted = ending{"goes on with a certConf"}
)

var cases = map[string]capturedCase{
	"ejbca-7.11.0/ra-mode": ends(issued, issued, issued, refused, revoked),
	"ejbca-7.11.0/client-mode": ends(issued, issued, issued,
		refused, failed("OutcomeUnknown", "500", "(4 sent)"), revoked, refused),
	"ejbca-7.11.0/client-mode-ir": ends(issued, issued, issued),
	// TestKURWaitsOutTheSecondOfTheLastCertificate shows that such a KUR is no longer sent.
	"ejbca-7.11.0/kur-same-second":     ends(issued, failed("its validity is that of the certificate that it replaces"), revoked, refused),
	"ejbca-7.11.0/cr":                  ends(issued, issued, issued),
	"ejbca-7.11.0/mac-responses":       ends(issued, issued, revoked),
	"ejbca-7.11.0/ra-verified":         ends(issued),
	"ejbca-7.11.0/pbmac1":              ends(issued),
	"ejbca-7.11.0/signature":           ends(issued, issued, refused, revoked),
	"ejbca-7.11.0/implicit":            ends(issued, issued),
	"ejbca-7.11.0/ed25519":             ends(issued, issued),
	"ejbca-7.11.0/pss-ca":              ends(issued),
	"ejbca-7.11.0/odd-subject":         ends(issued, issued, issued),
	"ejbca-7.11.0/already-revoked":     ends(issued, issued, revoked, alreadyRevoked),
	"ejbca-7.11.0/kur-at-ra-alias":     ends(issued, pending("protocol.renewal", "endpoint.renewalUrl")),
	"ejbca-7.11.0/password-spent":      ends(issued, pending("renewal: KUR", notPassword)),
	"ejbca-7.11.0/wrong-password":      ends(pending(password)),
	"ejbca-7.11.0/no-end-entity":       ends(failed("RejectedByCA", "Wrong username or password")),
	"ejbca-7.11.0/no-common-name":      ends(pending("commonName", notPassword)),
	"ejbca-7.11.0/too-many-iterations": ends(pending("iterationCount", notPassword)),
	"ejbca-7.11.0/unknown-alias":       ends(pending("404", "path")),
	"ejbca-7.11.0/sans-not-registered": ends(failed("CertificateRefused", "revoke it at the CA")),
	// The captured pkiconf is unprotected because that certConf did not go to the cp's sender, as ours does.
	"ejbca-7.11.0/wrong-recipient":            ends(ending{"unconfirmed", "it is not protected"}),
	"ejbca-7.11.0/pkiconf-under-other-secret": ends(ending{"unconfirmed", "MAC does not match"}),
	"ejbca-7.11.0/strict-profile":             {strict: true, endings: []ending{pending("kept", "certReqId is 0"), accepted}},
	"ejbca-7.11.0/lost-response-ra":           {losesFirstResponse: true, endings: []ending{issued}},
	"ejbca-7.11.0/lost-response-client":       {losesFirstResponse: true, endings: []ending{failed("OutcomeUnknown", "in transaction ", "(2 sent)")}},

	"xipki-6.7.0/p10cr":                    ends(issued, issued, issued, refused, revoked, alreadyRevoked),
	"xipki-6.7.0/ir":                       ends(issued),
	"xipki-6.7.0/cr":                       ends(issued),
	"xipki-6.7.0/implicit":                 ends(issued),
	"xipki-6.7.0/signature":                {gatewayIsAnchor: true, endings: []ending{issued, issued, refused, revoked, alreadyRevoked}},
	"xipki-6.7.0/gateway-as-listed-signer": ends(accepted),
	"xipki-6.7.0/kur":                      ends(issued, pending("protocol.renewal")),
	"xipki-6.7.0/wrong-recipient":          ends(pending("protocol.recipient", notPassword)),
	"xipki-6.7.0/no-profile":               ends(failed("protocol.certProfile")),
	"xipki-6.7.0/wrong-password":           ends(pending(password)),
	"xipki-6.7.0/pbmac1":                   ends(pending(suite, "PBMAC1")),
	"xipki-6.7.0/ra-verified":              ends(pending("protocol.proofOfPossession")),

	"siemens-ra/p10cr":              ends(issued, issued, revoked, alreadyRevoked),
	"siemens-ra/ir":                 ends(issued, issued, issued, revoked),
	"siemens-ra/pbmac1":             ends(issued, issued, issued, revoked),
	"siemens-ra/strict-profile":     {strict: true, endings: []ending{issued, pending("kept", "caPubs"), accepted}},
	"siemens-ra/wrong-password":     ends(pending(password)),
	"siemens-ra/polling":            ends(issued, issued, ending{"goes on with a pollReq"}, ending{"goes on with a pollReq"}),
	"siemens-ra/polling-implicit":   ends(issued),
	"siemens-ra/polling-by-openssl": ends(issued, issued, revoked),

	"trustpoint-0.6.0/p10cr":       ends(failed("OutcomeUnknown", "protocol.initialEnrollment", "(4 sent)")),
	"trustpoint-0.6.0/hmac-sha256": ends(pending(password, suite)),
	"trustpoint-0.6.0/hmac-sha1":   {acceptsModifications: true, endings: []ending{issued, revoked}},
	"trustpoint-0.6.0/signature":   {acceptsModifications: true, endings: []ending{issued, revoked, refused, alreadyRevoked}},

	"cryptlib-3.4.9.2/sha256": ends(pending(suite)),
	"cryptlib-3.4.9.2/sha1":   ends(issued, refused, ending{"goes on with a rr"}),

	"siemens-mock-ca/key-encipherment": ends(failed("RejectedByCA")),
	"siemens-mock-ca/kur-wants-root":   ends(issued, pending("the CA responded")),
	"siemens-mock-ca/pbmac1":           {acceptsModifications: true, endings: []ending{issued}},
}
