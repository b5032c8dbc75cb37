package v1alpha1

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
)

// Issuers decode whatever the API server has stored. A list is decoded as a whole, so one tenant's
// issuer that did not decode would hide every other from the controller, the webhook and the plugin.

// MistypedField is a field whose value its Go type cannot hold, such as "timeout: 30".
type MistypedField struct {
	// Path is the field's path below spec.
	Path string
	// Wanted says what to write there.
	Wanted string
}

// listIndex is an index as the decoder writes it.
var listIndex = regexp.MustCompile(`\.(\d+)\b`)

// UnmarshalJSON decodes all that it can, and notes the first field that it cannot in Mistyped.
func (s *IssuerSpec) UnmarshalJSON(data []byte) error {
	type plain IssuerSpec
	s.Mistyped = nil
	err := json.Unmarshal(data, (*plain)(s))
	mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	s.Mistyped = &MistypedField{Path: listIndex.ReplaceAllString(mistyped.Field, "[$1]"), Wanted: describeType(mistyped.Type)}
	return nil
}

func describeType(wanted reflect.Type) string {
	switch kind := wanted.Kind(); {
	case wanted == reflect.TypeFor[Duration]():
		return "a number with its unit, like 30s, 5m or 24h"
	case kind == reflect.String:
		return "text, in quotation marks"
	case kind == reflect.Bool:
		return "true or false, without quotation marks"
	case kind == reflect.Slice:
		return "a list, like [a, b]"
	case kind == reflect.Struct, kind == reflect.Map:
		return "a block of fields, which kubectl explain lists"
	default:
		return "a whole number within this field's range, without quotation marks"
	}
}

// UnmarshalJSON reads a status that does not decode as empty, and the controller then writes it anew.
func (s *IssuerStatus) UnmarshalJSON(data []byte) error {
	type plain IssuerStatus
	if json.Unmarshal(data, (*plain)(s)) != nil {
		*s = IssuerStatus{}
	}
	return nil
}
