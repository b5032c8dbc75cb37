package pkicmp

import (
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// tagged is the constructed context tag [n].
func tagged(n uint8) asn1.Tag { return asn1.Tag(n).ContextSpecific().Constructed() }

// primitive is the primitive context tag [n].
func primitive(n uint8) asn1.Tag { return asn1.Tag(n).ContextSpecific() }

func malformed(field string) error { return fmt.Errorf("malformed %s", field) }

// withinDepth reports whether the values in s nest no more than depth levels.
// What is not DER is left for the grammar to report.
func withinDepth(s cryptobyte.String, depth int) bool {
	var content cryptobyte.String
	var tag asn1.Tag
	for s.ReadAnyASN1(&content, &tag) {
		if depth == 0 || tag == tag.Constructed() && !withinDepth(content, depth-1) {
			return false
		}
	}
	return true
}

// readOptional calls read on the content of the next value if it has the tag, and requires that read uses it up.
func readOptional(s *cryptobyte.String, tag asn1.Tag, read func(*cryptobyte.String) bool) bool {
	var content cryptobyte.String
	var present bool
	return s.ReadOptionalASN1(&content, &present, tag) && (!present || read(&content) && content.Empty())
}

// readElement reads a whole value, tag and length included.
func readElement(s *cryptobyte.String, out *[]byte, tag asn1.Tag) bool {
	return s.ReadASN1Element((*cryptobyte.String)(out), tag)
}

func readAnyElement(s *cryptobyte.String, out *[]byte) bool {
	return s.ReadAnyASN1Element((*cryptobyte.String)(out), new(asn1.Tag))
}

// readList reads a SEQUENCE OF at most limit items.
func readList[T any](s *cryptobyte.String, field string, limit int, read func(*cryptobyte.String) (T, error)) ([]T, error) {
	var list cryptobyte.String
	if !s.ReadASN1(&list, asn1.SEQUENCE) {
		return nil, malformed(field)
	}
	return readItems(list, field, limit, read)
}

func readItems[T any](list cryptobyte.String, field string, limit int, read func(*cryptobyte.String) (T, error)) ([]T, error) {
	var items []T
	for !list.Empty() {
		if len(items) == limit {
			return nil, fmt.Errorf("%s has more than %d entries, which is the limit", field, limit)
		}
		item, err := read(&list)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		items = append(items, item)
	}
	return items, nil
}

// readTaggedList reads an optional SEQUENCE OF under an explicit tag.
func readTaggedList[T any](s *cryptobyte.String, tag asn1.Tag, field string, limit int, read func(*cryptobyte.String) (T, error)) ([]T, error) {
	if !s.PeekASN1Tag(tag) {
		return nil, nil
	}
	var content cryptobyte.String
	if !s.ReadASN1(&content, tag) {
		return nil, malformed(field)
	}
	return readList(&content, field, limit, read)
}

func readSequence(s *cryptobyte.String) ([]byte, error) {
	var element []byte
	if !readElement(s, &element, asn1.SEQUENCE) {
		return nil, malformed("entry")
	}
	return element, nil
}

func readUTF8(s *cryptobyte.String) (string, error) {
	var text []byte
	if !s.ReadASN1Bytes(&text, asn1.UTF8String) {
		return "", malformed("text")
	}
	return string(text), nil
}

// readFreeText reads a PKIFreeText if one is next.
func readFreeText(s *cryptobyte.String, field string) ([]string, error) {
	if !s.PeekASN1Tag(asn1.SEQUENCE) {
		return nil, nil
	}
	return readList(s, field, MaxListLength, readUTF8)
}

func addList[T any](b *cryptobyte.Builder, items []T, add func(T, *cryptobyte.Builder)) {
	b.AddASN1(asn1.SEQUENCE, func(b *cryptobyte.Builder) {
		for _, item := range items {
			add(item, b)
		}
	})
}

// addTaggedList adds a SEQUENCE OF under an explicit tag, unless it is empty.
func addTaggedList[T any](b *cryptobyte.Builder, tag asn1.Tag, items []T, add func(T, *cryptobyte.Builder)) {
	if len(items) > 0 {
		b.AddASN1(tag, func(b *cryptobyte.Builder) { addList(b, items, add) })
	}
}

func addRaw(der []byte, b *cryptobyte.Builder) { b.AddBytes(der) }

func addUTF8(text string, b *cryptobyte.Builder) { addContent(b, asn1.UTF8String, []byte(text)) }

func addFreeText(b *cryptobyte.Builder, lines []string) {
	if len(lines) > 0 {
		addList(b, lines, addUTF8)
	}
}

func addContent(b *cryptobyte.Builder, tag asn1.Tag, content []byte) {
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes(content) })
}

// addOptional adds content under the tag, unless it is empty.
func addOptional(b *cryptobyte.Builder, tag asn1.Tag, content []byte) {
	if len(content) > 0 {
		addContent(b, tag, content)
	}
}

// addRetagged adds a value with its tag replaced, as CRMF's IMPLICIT tagging requires.
func addRetagged(b *cryptobyte.Builder, tag asn1.Tag, element []byte) {
	if len(element) > 0 {
		b.AddUint8(uint8(tag))
		b.AddBytes(element[1:])
	}
}

// encode is for values that cannot fail to encode.
func encode(add func(*cryptobyte.Builder)) []byte {
	var b cryptobyte.Builder
	add(&b)
	return b.BytesOrPanic()
}

func wrap(tag asn1.Tag, content []byte) []byte {
	return encode(func(b *cryptobyte.Builder) { addContent(b, tag, content) })
}
