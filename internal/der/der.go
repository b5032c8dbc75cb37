// Package der walks DER without its grammar, for what has to be shown or hidden whatever it is.
package der

import (
	encasn1 "encoding/asn1"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// Value is one DER value, with its tag and length. Every method also takes nil, which is a value that is absent.
type Value []byte

// Context is the constructed context tag [n].
func Context(n uint8) asn1.Tag { return asn1.Tag(n).ContextSpecific().Constructed() }

// New encodes a value.
func New(tag asn1.Tag, content ...Value) Value {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes(slices.Concat(content...)) })
	return b.BytesOrPanic() // Only a tag that Tag never returns fails.
}

// Split returns the values that follow one another in data, or false if it holds anything else.
func Split(data cryptobyte.String) (values []Value, ok bool) {
	for !data.Empty() {
		var value cryptobyte.String
		if !data.ReadAnyASN1Element(&value, new(asn1.Tag)) {
			return nil, false
		}
		values = append(values, Value(value))
	}
	return values, true
}

func (v Value) open() (tag asn1.Tag, content cryptobyte.String) {
	if s := cryptobyte.String(v); !s.ReadAnyASN1(&content, &tag) {
		return 0, nil
	}
	return tag, content
}

// Tag is zero if the value is absent.
func (v Value) Tag() asn1.Tag {
	tag, _ := v.open()
	return tag
}

// Content is the value without its tag and length.
func (v Value) Content() []byte {
	_, content := v.open()
	return content
}

// Members returns those of a constructed value, and otherwise nil.
func (v Value) Members() (members []Value) {
	if tag, content := v.open(); tag == tag.Constructed() {
		members, _ = Split(content)
	}
	return members
}

// At goes down by the index of a member at each level.
func (v Value) At(path ...int) Value {
	for _, index := range path {
		_, content := v.open()
		for range index + 1 {
			if !content.ReadAnyASN1Element((*cryptobyte.String)(&v), new(asn1.Tag)) {
				return nil
			}
		}
	}
	return v
}

// OID returns an OBJECT IDENTIFIER in dotted form, and "" for any other value.
func (v Value) OID() string {
	var id encasn1.ObjectIdentifier
	if s := cryptobyte.String(v); !s.ReadASN1ObjectIdentifier(&id) {
		return ""
	}
	return id.String()
}

// Map returns a constructed value with each member replaced. A member that becomes nil is left out.
func (v Value) Map(replace func(index int, member Value) Value) Value {
	members := v.Members()
	if len(members) == 0 {
		return v
	}
	for i, member := range members {
		members[i] = replace(i, member)
	}
	return New(v.Tag(), members...)
}
