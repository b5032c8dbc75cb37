package pkicmp

import (
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// PollRequest is a pollReq. An ID is a certReqId, or -1 for a whole delayed message.
type PollRequest struct{ IDs []int64 }

// Type implements Body.
func (*PollRequest) Type() BodyType { return TypePollReq }

func (p *PollRequest) marshal(b *cryptobyte.Builder) {
	addList(b, p.IDs, func(id int64, b *cryptobyte.Builder) {
		b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) { b.AddASN1Int64(id) })
	})
}

func parsePollID(input *cryptobyte.String) (id int64, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Integer(&id) {
		return 0, malformed("certReqId")
	}
	return id, nil
}

// PollResponse is a pollRep.
type PollResponse struct{ Waits []PollWait }

// PollWait says when to ask again about one request.
type PollWait struct {
	ID int64
	// CheckAfter is in seconds, and has no upper limit.
	CheckAfter int64
	Reason     []string
}

// Type implements Body.
func (*PollResponse) Type() BodyType { return TypePollRep }

func (p *PollResponse) marshal(b *cryptobyte.Builder) {
	addList(b, p.Waits, func(wait PollWait, b *cryptobyte.Builder) {
		b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
			b.AddASN1Int64(wait.ID)
			b.AddASN1Int64(wait.CheckAfter)
			addFreeText(b, wait.Reason)
		})
	})
}

func parsePollWait(input *cryptobyte.String) (wait PollWait, err error) {
	var s cryptobyte.String
	if !input.ReadASN1(&s, asn1.SEQUENCE) || !s.ReadASN1Integer(&wait.ID) || !s.ReadASN1Integer(&wait.CheckAfter) {
		return wait, malformed("certReqId or checkAfter")
	}
	wait.Reason, err = readFreeText(&s, "reason")
	return wait, err
}
