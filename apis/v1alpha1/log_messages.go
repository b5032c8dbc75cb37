package v1alpha1

import (
	"slices"
	"strings"
)

// LogMessagesAnnotation on an issuer has the controller log that issuer's CMP messages.
const LogMessagesAnnotation = "cmp-issuer.io/log-messages"

// LogsMessages reports whether an issuer has that annotation, with any value that does not say no.
func LogsMessages(issuer Issuer) bool {
	value, present := issuer.GetAnnotations()[LogMessagesAnnotation]
	return present && !slices.ContainsFunc([]string{"false", "no", "off", "0"}, func(no string) bool { return strings.EqualFold(value, no) })
}
