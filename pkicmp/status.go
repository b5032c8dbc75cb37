package pkicmp

import (
	encasn1 "encoding/asn1"
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// Status is a PKIStatus.
type Status int

// The statuses that RFC 9483 uses.
const (
	Accepted Status = iota
	GrantedWithMods
	Rejection
	Waiting
)

var statusNames = [...]string{
	"accepted", "grantedWithMods", "rejection", "waiting", "revocationWarning", "revocationNotification", "keyUpdateWarning",
}

func (s Status) String() string {
	if s >= 0 && int(s) < len(statusNames) {
		return statusNames[s]
	}
	return fmt.Sprintf("status %d", int(s))
}

// FailInfo is a set of PKIFailureInfo bits.
type FailInfo uint32

// The failure bits of RFC 9810 appendix F.
const (
	BadAlg FailInfo = 1 << iota
	BadMessageCheck
	BadRequest
	BadTime
	BadCertID
	BadDataFormat
	WrongAuthority
	IncorrectData
	MissingTimeStamp
	BadPOP
	CertRevoked
	CertConfirmed
	WrongIntegrity
	BadRecipientNonce
	TimeNotAvailable
	UnacceptedPolicy
	UnacceptedExtension
	AddInfoNotAvailable
	BadSenderNonce
	BadCertTemplate
	SignerNotTrusted
	TransactionIDInUse
	UnsupportedVersion
	NotAuthorized
	SystemUnavail
	SystemFailure
	DuplicateCertReq
)

var failNames = [...]string{
	"badAlg", "badMessageCheck", "badRequest", "badTime", "badCertId", "badDataFormat", "wrongAuthority", "incorrectData",
	"missingTimeStamp", "badPOP", "certRevoked", "certConfirmed", "wrongIntegrity", "badRecipientNonce", "timeNotAvailable",
	"unacceptedPolicy", "unacceptedExtension", "addInfoNotAvailable", "badSenderNonce", "badCertTemplate", "signerNotTrusted",
	"transactionIdInUse", "unsupportedVersion", "notAuthorized", "systemUnavail", "systemFailure", "duplicateCertReq",
}

// Any reports whether f has one of the bits in set.
func (f FailInfo) Any(set FailInfo) bool { return f&set != 0 }

func (f FailInfo) String() string {
	var names []string
	for bit, name := range failNames {
		if f.Any(1 << bit) {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

// StatusInfo is a PKIStatusInfo.
type StatusInfo struct {
	Status   Status
	Text     []string
	FailInfo FailInfo
}

// String gives status, failInfo and the peer's words, bounded and quoted.
func (i StatusInfo) String() string {
	out := "status " + i.Status.String()
	if names := i.FailInfo.String(); names != "" {
		out += ", failInfo " + names
	}
	if len(i.Text) > 0 {
		out += ": " + Quote(strings.Join(i.Text, "; "))
	}
	return out
}

func (i StatusInfo) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1Int64(int64(i.Status))
		addFreeText(b, i.Text)
		if i.FailInfo == 0 {
			return
		}
		// Bit 0 is the top bit of the first octet, and DER drops trailing zero bits.
		length := bits.Len32(uint32(i.FailInfo))
		content := make([]byte, 1+(length+7)/8)
		content[0] = byte(-length & 7)
		for bit := range length {
			if i.FailInfo.Any(1 << bit) {
				content[1+bit/8] |= 0x80 >> (bit % 8)
			}
		}
		addContent(b, asn1.BIT_STRING, content)
	})
}

func parseStatusInfo(input *cryptobyte.String) (info StatusInfo, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Integer((*int)(&info.Status)) {
		return info, malformed("status")
	}
	if info.Text, err = readFreeText(&s, "statusString"); err != nil {
		return info, err
	}
	var failures encasn1.BitString
	if !s.Empty() && !s.ReadASN1BitString(&failures) || !s.Empty() {
		return info, malformed("failInfo")
	}
	for bit := range failNames {
		if failures.At(bit) == 1 {
			info.FailInfo |= 1 << bit
		}
	}
	return info, nil
}

// ErrorReport is an error message. With status Waiting it announces a delayed response.
type ErrorReport struct {
	StatusInfo StatusInfo
	Code       *big.Int
	Details    []string
}

// Type implements Body.
func (*ErrorReport) Type() BodyType { return TypeError }

// Summary is the status with the details added to its text.
func (e *ErrorReport) Summary() StatusInfo {
	summary := e.StatusInfo
	summary.Text = slices.Concat(summary.Text, e.Details)
	return summary
}

func (e *ErrorReport) marshal(b *cryptobyte.Builder) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		e.StatusInfo.marshal(b)
		if e.Code != nil {
			b.AddASN1BigInt(e.Code)
		}
		addFreeText(b, e.Details)
	})
}

func parseErrorReport(input *cryptobyte.String) (Body, error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) {
		return nil, malformed("ErrorMsgContent")
	}
	report := &ErrorReport{}
	var err error
	if report.StatusInfo, err = parseStatusInfo(&s); err != nil {
		return nil, err
	}
	if s.PeekASN1Tag(asn1.INTEGER) {
		if report.Code = new(big.Int); !s.ReadASN1Integer(report.Code) {
			return nil, malformed("errorCode")
		}
	}
	report.Details, err = readFreeText(&s, "errorDetails")
	return report, err
}
