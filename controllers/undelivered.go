package controllers

import (
	"encoding/pem"

	"k8s.io/apimachinery/pkg/types"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/signer/inventory"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

// A record is marked undelivered only on the word of its request's last state: the one that we wrote
// or read back, or the one in the watch's event of its deletion.

// settleClosed is for a request that has its final status. delivered is the PEM there, and failure why we gave it none.
func (c *cluster) settleClosed(request types.UID, delivered []byte, failure *problem.Problem) {
	switch leaf, _ := pem.Decode(delivered); {
	case len(c.inventory.OfRequest(request)) == 0:
	case leaf != nil:
		name := inventory.Name(pkicmp.SerialOf(leaf.Bytes), inventory.Fingerprint(leaf.Bytes))
		c.inventory.Settle(request, name, v1alpha1.UndeliveredAbandoned, "the request got another certificate")
	case len(delivered) > 0:
	case failure != nil:
		c.inventory.Settle(request, "", v1alpha1.UndeliveredRefused, failure.Error())
	default:
		c.inventory.Settle(request, "", v1alpha1.UndeliveredAbandoned, "someone else closed the request")
	}
}

// settleAbandoned is for a request that was still open when it was deleted.
func (c *cluster) settleAbandoned(request types.UID) {
	c.inventory.Settle(request, "", v1alpha1.UndeliveredAbandoned, "the request was deleted before it got the certificate")
}
