package pattern

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

const maxURILength = 2048

var (
	// hierarchicalURI is a scheme, a host, a port and a path.
	hierarchicalURI = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*://)([^/:]+)(:[0-9]{1,5})?(/.*)?$`)
	urn             = regexp.MustCompile(`^((?i:urn):)(.+)$`)

	errURI = errors.New("is not a URI pattern: write one like spiffe://example.com/ns/{namespace}/** or urn:example:*, " +
		"with no user, query, fragment, %-escape or .. in it")
)

// uri is a requested URI or a pattern. A URN has no host, and colons separate its segments.
type uri struct {
	scheme, port   string
	host, segments parts
}

// splitURI leaves the host to its caller. Servers and libraries disagree about user information,
// escapes and dot segments, so it takes none of them.
func splitURI(text string) (u uri, host string, ok bool) {
	if len(text) > maxURILength {
		return u, "", false
	}
	if match := hierarchicalURI.FindStringSubmatch(text); match != nil {
		u, host = uri{scheme: match[1], port: match[3], segments: strings.Split(match[4], "/")[1:]}, match[2]
	} else if match := urn.FindStringSubmatch(text); match != nil {
		u = uri{scheme: match[1], segments: strings.Split(match[2], ":")}
	} else {
		return u, "", false
	}
	u.scheme = strings.ToLower(u.scheme)
	for i, segment := range u.segments {
		dots := segment == "." || segment == ".."
		if dots || segment == "" && i < len(u.segments)-1 || !consistsOf(segment, "-._~:@+=") && !isWildcard(segment) {
			return u, "", false
		}
	}
	return u, host, true
}

func requestedURI(text string) *uri {
	u, host, ok := splitURI(text)
	if ok && host != "" {
		u.host, ok = hostLabels(host)
	}
	if !ok || slices.ContainsFunc(slices.Concat(u.host, u.segments), isWildcard) {
		return nil
	}
	return &u
}

func parseURIPattern(text string) (_ Pattern, err error) {
	u, host, ok := splitURI(text)
	switch {
	case !ok:
		err = errURI
	case u.segments.repeatManyParts():
		err = errManyParts
	case host != "":
		u.host, err = parseHostPattern(host)
	}
	return &u, err
}

func (u *uri) Covers(name Name) bool {
	other := name.uri
	return other != nil && u.scheme == other.scheme && u.port == other.port && u.host.cover(other.host) && u.segments.cover(other.segments)
}
