package signer

import (
	"bytes"
	"slices"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// compose encodes the request for storage: without its MAC, which would allow guessing the secret offline.
func (r *run) compose(status *v1alpha1.TransactionStatus, protector pkicmp.Protector) ([]byte, error) {
	message := pkicmp.Message{Header: r.authority.header(transactionID(status), status.SenderNonce, r.now())}
	if status.ImplicitConfirm {
		message.Header.GeneralInfo = append(message.Header.GeneralInfo, pkicmp.ImplicitConfirmInfo())
	}
	if profile := r.authority.Spec.Protocol.CertProfile; profile != "" {
		message.Header.GeneralInfo = append(message.Header.GeneralInfo, pkicmp.CertProfileInfo(profile))
	}
	var err error
	if message.Body, err = r.requestBody(); err != nil {
		return nil, unsealable(err)
	}
	if _, isMAC := protector.(*pkicmp.MAC); isMAC {
		err, protector = protector.Identify(&message), nil
	}
	if err == nil {
		_, err = message.Seal(protector)
	}
	if err != nil {
		return nil, unsealable(err)
	}
	return message.Raw, nil
}

func requestType(operation v1alpha1.Operation) pkicmp.BodyType {
	switch operation {
	case v1alpha1.OperationIR:
		return pkicmp.TypeIR
	case v1alpha1.OperationCR:
		return pkicmp.TypeCR
	case v1alpha1.OperationKUR:
		return pkicmp.TypeKUR
	default:
		return pkicmp.TypeP10CR
	}
}

// requestBody carries the CSR's name, key and extensions over byte for byte.
func (r *run) requestBody() (pkicmp.Body, error) {
	kind := requestType(r.transaction.Spec.Operation)
	if kind == pkicmp.TypeP10CR {
		return &pkicmp.PKCS10{DER: r.csr.Raw}, nil
	}
	request := pkicmp.CertRequest{
		Template:   pkicmp.Template{Subject: r.csr.RawSubject, PublicKey: r.csr.RawSubjectPublicKeyInfo, Extensions: r.csr.Extensions},
		RAVerified: r.keys == nil,
	}
	sendValidity := r.authority.Spec.Protocol.RequestedValidity == v1alpha1.ValidityDuration || r.request.SigningRequest != nil
	if duration := r.request.duration(); sendValidity && duration > 0 {
		request.Template.NotBefore = r.now()
		request.Template.NotAfter = request.Template.NotBefore.Add(duration)
	}
	if kind == pkicmp.TypeKUR {
		current := r.keys.current.Chain[0]
		request.OldCert = &pkicmp.CertID{Issuer: current.RawIssuer, Serial: current.SerialNumber}
		// The same subject, as the CA spelled it: some compare bytes.
		request.Template.Subject = current.RawSubject
		// And the same SANs, if the CA has copied the common name into them.
		if certified, _ := identityOf(current); !slices.Equal(certified.altNames, r.csr.altNames) {
			if i := slices.IndexFunc(current.Extensions, pkicmp.IsAltNames); i >= 0 {
				request.Template.Extensions = append(slices.DeleteFunc(slices.Clone(r.csr.Extensions), pkicmp.IsAltNames), current.Extensions[i])
			}
		}
	}
	if r.keys != nil {
		if err := request.Prove(r.keys.staged, r.authority.Digest()); err != nil {
			return nil, err
		}
	}
	return &pkicmp.CertRequests{Kind: kind, Requests: []pkicmp.CertRequest{request}}, nil
}

// sealStored returns the stored request as it goes on the wire, unless the credentials are no longer those that it names.
func sealStored(stored []byte, protector pkicmp.Protector) (der []byte, fits bool) {
	message, err := pkicmp.Parse(stored)
	if err != nil {
		return nil, false
	}
	if signer, ok := protector.(*pkicmp.Signer); ok {
		return stored, len(message.ExtraCerts) > 0 && bytes.Equal(message.ExtraCerts[0], signer.Chain[0].Raw)
	}
	mac := protector.(*pkicmp.MAC)
	suite, err := message.MACSuite()
	if suite.KeyLength = 0; err != nil || suite != mac.Suite || !bytes.Equal(message.Header.SenderKID, mac.Reference) {
		return nil, false
	}
	der, err = message.Reseal(mac)
	return der, err == nil
}
