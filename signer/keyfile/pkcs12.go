package keyfile

import (
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	encasn1 "encoding/asn1"
	"errors"
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

const (
	// maxPKCS12Size is ample for a key and its chain.
	maxPKCS12Size = 256 << 10

	exportAdvice = "export it again with openssl pkcs12 -export"
)

var (
	oidData           = encasn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidEncryptedData  = encasn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 6}
	oidKeyBag         = encasn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 1}
	oidShroudedKeyBag = encasn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 2}

	// ErrPKCS12 is a PKCS #12 file where certificates or a key were expected.
	ErrPKCS12 = errors.New("it is a PKCS #12 file; name it in pkcs12Key if it is the issuer's signing credential, or convert it with: " +
		"openssl pkcs12 -in file.p12 -nokeys -out tls.crt && " +
		"openssl pkcs12 -in file.p12 -nocerts -nodes -out tls.key (add -legacy for a file from an old system)")

	errPKCS12Damaged = errors.New("its PKCS #12 structure is damaged or cut short; copy it again, as a binary file")
	errPKCS12Layout  = errors.New("it must hold one private key, outside the one encrypted part that holds certificates; " + exportAdvice)
)

// PKCS12 reads a private key and its certificates, in the file's order. A nil password means that none
// was given, which opens a file whose password is empty.
func PKCS12(data, password []byte) (crypto.Signer, []*x509.Certificate, error) {
	key, certificates, err := openPKCS12(data, password)
	if password == nil && errors.Is(err, ErrPassword) {
		err = errNoPassword
	}
	return key, certificates, err
}

func openPKCS12(data, password []byte) (crypto.Signer, []*x509.Certificate, error) {
	if len(data) > maxPKCS12Size {
		return nil, nil, fmt.Errorf("it is over %d KiB, too large for a key and its chain", maxPKCS12Size>>10)
	}
	if len(password) > maxSecretSize {
		return nil, nil, errIterations
	}
	if formatOf(data) != pkcs12Format {
		if isBase64(data) {
			return nil, nil, errors.New("it is base64, not a binary PKCS #12 file; decode it once")
		}
		return nil, nil, errors.New("it is not a PKCS #12 file; for PEM or DER use certificateKey and privateKeyKey in place of pkcs12Key")
	}
	file := pfx{password: password}
	if err := file.read(data); err != nil {
		return nil, nil, err
	}
	der := file.key
	if file.shrouded {
		var err error
		if der, err = decryptPKCS8(file.key, password); err != nil {
			return nil, nil, err
		}
	}
	key, err := parseKey(der)
	if err != nil {
		return nil, nil, err
	}
	repacked, err := file.repack(key)
	if err != nil {
		return nil, nil, err
	}
	_, first, rest, err := pkcs12.DecodeChain(repacked, string(password))
	if errors.Is(err, pkcs12.ErrDecryption) {
		return nil, nil, ErrPassword
	}
	if err != nil {
		return nil, nil, fmt.Errorf("its certificates cannot be read (%s); %s", pkicmp.Plain(err.Error(), 200), exportAdvice)
	}
	return key, append([]*x509.Certificate{first}, rest...), nil
}

// pfx is a PKCS #12 file (RFC 7292 section 4), taken apart as far as that needs no work. The library
// that opens it reads no BER, which EJBCA writes, and pays whatever the file asks.
type pfx struct {
	password []byte

	key      []byte
	shrouded bool
	// otherBags are the SafeBags in the clear, and encrypted is the ContentInfo with the rest.
	otherBags, encrypted []byte
}

func (f *pfx) read(data []byte) error {
	var outer, content cryptobyte.String
	der, ok := toDER(data)
	if !ok || !der.ReadASN1(&outer, asn1.SEQUENCE) || !outer.SkipASN1(asn1.INTEGER) {
		return errPKCS12Damaged
	}
	if _, ok = readTyped(&outer, &content); !ok {
		return errPKCS12Damaged
	}
	safes, ok := sequenceInOctets(content)
	for ok && !safes.Empty() {
		var id encasn1.ObjectIdentifier
		if id, ok = readTyped(&safes, &content); !ok {
			break
		}
		read := f.readBags
		if id.Equal(oidEncryptedData) {
			read = f.readEncrypted
		}
		if err := read(content); err != nil {
			return err
		}
	}
	if !ok {
		return errPKCS12Damaged
	}
	if f.key == nil {
		return errPKCS12Layout
	}
	return nil
}

func (f *pfx) readBags(content cryptobyte.String) error {
	bags, ok := sequenceInOctets(content)
	if !ok {
		return errPKCS12Damaged
	}
	for !bags.Empty() {
		var value cryptobyte.String
		switch id, ok := readTyped(&bags, &value); {
		case !ok:
			return errPKCS12Damaged
		case !id.Equal(oidKeyBag) && !id.Equal(oidShroudedKeyBag):
			f.otherBags = append(f.otherBags, typed(id, value)...)
		case f.key != nil:
			return errPKCS12Layout
		default:
			f.key, f.shrouded = value, id.Equal(oidShroudedKeyBag)
		}
	}
	return nil
}

// readEncrypted reads an EncryptedData (RFC 5652 section 8), and checks what opening it will cost.
func (f *pfx) readEncrypted(content cryptobyte.String) error {
	if f.encrypted != nil {
		return errPKCS12Layout
	}
	var data, info, algorithmDER, encrypted cryptobyte.String
	var tag asn1.Tag
	if !content.ReadASN1(&data, asn1.SEQUENCE) || !data.SkipASN1(asn1.INTEGER) || !data.ReadASN1(&info, asn1.SEQUENCE) ||
		!info.SkipASN1(asn1.OBJECT_IDENTIFIER) || !info.ReadASN1Element(&algorithmDER, asn1.SEQUENCE) || !info.ReadAnyASN1(&encrypted, &tag) {
		return errPKCS12Damaged
	}
	if tag == tag0 { // BER has it in pieces.
		var ok bool
		if _, encrypted, ok = readBER(new(cryptobyte.String(element(chunkedOctetsTag, encrypted))), maxBERDepth); !ok {
			return errPKCS12Damaged
		}
	}
	var algorithm pkix.AlgorithmIdentifier
	if _, err := encasn1.Unmarshal(algorithmDER, &algorithm); err != nil {
		return errPKCS12Damaged
	}
	if _, err := parseScheme(algorithm, f.password); err != nil {
		return err
	}
	f.encrypted = typed(oidEncryptedData, element(asn1.SEQUENCE, element(asn1.INTEGER, []byte{0}),
		element(asn1.SEQUENCE, oidElement(oidData), algorithmDER, element(asn1.Tag(0).ContextSpecific(), encrypted))))
	return nil
}

// repack writes the file as DER for the library. The key, already checked, comes first and in the
// clear, so the library refuses any other that the encrypted part may hide before it works on it.
// The file's own MAC does not fit the new bytes. Nothing is lost with it: whoever can change the file
// can change the password beside it. The library insists on one, so it gets the cheapest that FIPS 140 allows.
func (f *pfx) repack(key crypto.Signer) ([]byte, error) {
	suite, salt := pkicmp.MACSuite{PBMAC1: true, Derivation: crypto.SHA256, HMAC: crypto.SHA256, Iterations: 1}, make([]byte, pkicmp.MinFIPSSaltLength)
	algorithm, algorithmErr := suite.Identifier(salt)
	plainKey, keyErr := x509.MarshalPKCS8PrivateKey(key)
	bags := element(asn1.SEQUENCE, typed(oidKeyBag, plainKey), f.otherBags)
	safes := element(asn1.SEQUENCE, typed(oidData, element(asn1.OCTET_STRING, bags)), f.encrypted)

	mac, err := (&pkicmp.MAC{Secret: f.password}).Protect(algorithm, safes)
	digestInfo := element(asn1.SEQUENCE, algorithm, element(asn1.OCTET_STRING, mac))
	return element(asn1.SEQUENCE, element(asn1.INTEGER, []byte{3}), typed(oidData, element(asn1.OCTET_STRING, safes)),
		element(asn1.SEQUENCE, digestInfo, element(asn1.OCTET_STRING))), errors.Join(algorithmErr, keyErr, err)
}

// readTyped reads a ContentInfo or a SafeBag: a type, and a value of that type.
func readTyped(s, value *cryptobyte.String) (id encasn1.ObjectIdentifier, ok bool) {
	var pair cryptobyte.String
	ok = s.ReadASN1(&pair, asn1.SEQUENCE) && pair.ReadASN1ObjectIdentifier(&id) && pair.ReadASN1(value, tag0)
	return id, ok
}

func typed(id encasn1.ObjectIdentifier, value []byte) []byte {
	return element(asn1.SEQUENCE, oidElement(id), element(tag0, value))
}

func oidElement(id encasn1.ObjectIdentifier) []byte {
	var b cryptobyte.Builder
	b.AddASN1ObjectIdentifier(id)
	return b.BytesOrPanic()
}

// sequenceInOctets returns the members of the BER SEQUENCE that an OCTET STRING holds.
func sequenceInOctets(s cryptobyte.String) (members cryptobyte.String, ok bool) {
	var ber cryptobyte.String
	if !s.ReadASN1(&ber, asn1.OCTET_STRING) {
		return nil, false
	}
	tag, members, ok := readBER(&ber, maxBERDepth)
	return members, ok && tag == asn1.SEQUENCE
}
