package keyfile

import (
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// maxBERDepth is several times the nesting of a certificate in a bundle.
const maxBERDepth = 32

var (
	tag0             = asn1.Tag(0).ContextSpecific().Constructed()
	chunkedOctetsTag = asn1.OCTET_STRING.Constructed()
)

// toDER rewrites the first value of BER data so that cryptobyte can read it: with definite lengths,
// and each OCTET STRING in one piece. Java's and Windows' tools write BER. DER stays as it is.
func toDER(ber cryptobyte.String) (cryptobyte.String, bool) {
	tag, content, ok := readBER(&ber, maxBERDepth)
	return element(tag, content), ok
}

// readBER returns the tag and the rewritten content of the next value.
func readBER(s *cryptobyte.String, depth int) (tag asn1.Tag, content []byte, ok bool) {
	var first uint8
	if depth == 0 || !s.ReadUint8((*uint8)(&tag)) || tag&0x1f == 0x1f || !s.ReadUint8(&first) {
		return 0, nil, false
	}
	constructed, indefinite := tag == tag.Constructed(), first == 0x80
	children := s
	if !indefinite {
		if content, ok = readDefinite(s, first); !ok || !constructed {
			return tag, content, ok
		}
		children, content = new(cryptobyte.String(content)), nil
	}
	for indefinite || !children.Empty() {
		childTag, child, ok := readBER(children, depth-1)
		if !ok || !constructed {
			return 0, nil, false
		}
		if indefinite && childTag == 0 { // The end of the contents.
			break
		}
		if tag != chunkedOctetsTag {
			child = element(childTag, child)
		}
		content = append(content, child...)
	}
	if tag == chunkedOctetsTag {
		tag = asn1.OCTET_STRING
	}
	return tag, content, true
}

// readDefinite reads the rest of a length that starts with first, and so many bytes.
func readDefinite(s *cryptobyte.String, first uint8) (content []byte, ok bool) {
	length := int(first)
	if first > 0x80 {
		var digits []byte
		if first > 0x84 || !s.ReadBytes(&digits, int(first&0x7f)) {
			return nil, false
		}
		length = 0
		for _, digit := range digits {
			length = length<<8 | int(digit)
		}
	}
	ok = s.ReadBytes(&content, length)
	return content, ok
}

// element is the DER of one value.
func element(tag asn1.Tag, contents ...[]byte) []byte {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) {
		for _, content := range contents {
			b.AddBytes(content)
		}
	})
	return b.BytesOrPanic()
}
