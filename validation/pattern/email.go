package pattern

import (
	"errors"
	"slices"
	"strings"
)

// email is a requested address or a pattern. The mailbox keeps its case, as RFC 5280 compares it.
type email struct {
	mailbox string
	domain  parts
}

// isMailbox leaves out quoting, and the % and ! by which mail is routed to another domain.
func isMailbox(text string) bool { return text != "" && consistsOf(text, "-._+'") }

func requestedEmail(text string) *email {
	mailbox, host, _ := strings.Cut(text, "@")
	domain, ok := hostLabels(host)
	if !ok || !isMailbox(mailbox) || slices.ContainsFunc(domain, isWildcard) {
		return nil
	}
	return &email{mailbox, domain}
}

func parseEmailPattern(text string) (Pattern, error) {
	mailbox, host, found := strings.Cut(text, "@")
	if !found || mailbox != onePart && !isMailbox(mailbox) {
		return nil, errors.New("is not an address pattern: write one like *@example.com or {namespace}@example.com")
	}
	domain, err := parseHostPattern(host)
	return &email{mailbox, domain}, err
}

func (e *email) Covers(name Name) bool {
	return name.email != nil && coversPart(e.mailbox, name.email.mailbox) && e.domain.cover(name.email.domain)
}
