package testca

import (
	"slices"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// inform serves a genm. It knows caCerts only.
func (x *Exchange) inform() {
	response := &pkicmp.General{Kind: pkicmp.TypeGenP}
	for _, item := range x.Request.Body.(*pkicmp.General).Items {
		if !item.Type.Equal(pkicmp.CACertsInfo().Type) {
			continue
		}
		var certificates [][]byte
		if !x.Behavior.NoCACerts {
			certificates = rawOf(x.ca.Intermediates())
			slices.Reverse(certificates)
		}
		response.Items = append(response.Items, pkicmp.CACertsInfo(certificates[:min(len(certificates), pkicmp.MaxCertificates)]...))
	}
	x.Reply(response)
}
