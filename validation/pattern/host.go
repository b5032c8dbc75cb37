package pattern

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/idna"
)

const (
	maxHostLength  = 253
	maxLabelLength = 63
)

var errManyParts = errors.New("has ** more than once: keep one, and use * or a further pattern for the rest")

// hostLabels splits a host name, in lower case. Any label may be a wildcard.
func hostLabels(text string) (parts, bool) {
	if len(text) > maxHostLength || !consistsOf(text, "-_.*") {
		return nil, false
	}
	labels := parts(strings.Split(strings.ToLower(text), "."))
	return labels, !slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || len(label) > maxLabelLength || strings.Contains(label, "*") && !isWildcard(label)
	})
}

// requestedHost keeps the * of a wildcard certificate as a label. Only a wildcard in a pattern
// covers that label, and so only a pattern that covers every host the certificate is valid for.
func requestedHost(text string) parts {
	labels, ok := hostLabels(strings.TrimSuffix(text, "."))
	if !ok || labels[0] == manyParts || slices.ContainsFunc(labels[1:], isWildcard) {
		return nil
	}
	return labels
}

func parseHostPattern(text string) (parts, error) {
	written := strings.Split(strings.TrimSuffix(text, "."), ".")
	for i, label := range written {
		// Certificates hold an internationalized label in its xn-- form.
		if ascii, err := idna.Lookup.ToASCII(label); err == nil {
			written[i] = ascii
		}
	}
	labels, ok := hostLabels(strings.Join(written, "."))
	switch {
	case !ok:
		return nil, errors.New("has no valid host name: write one like *.{namespace}.example.com, where * and ** stand for whole labels")
	case labels.repeatManyParts():
		return nil, errManyParts
	}
	return labels, nil
}

type dnsPattern parts

func parseDNSPattern(text string) (Pattern, error) {
	if requestedAddress(text).IsValid() {
		return nil, errors.New("is an IP address: list it in ipRanges")
	}
	labels, err := parseHostPattern(text)
	return dnsPattern(labels), err
}

func (p dnsPattern) Covers(name Name) bool { return parts(p).cover(name.host) }

// Host reads an entry of ipRanges or of dnsNames, whichever it is.
func Host(text string) (Pattern, error) {
	if network, err := parseIPRange(text); err == nil {
		return network, nil
	}
	return parseDNSPattern(text)
}

// Network reads a network, or a single address. An IPv4-mapped one becomes plain IPv4.
func Network(text string) (netip.Prefix, error) {
	if address := requestedAddress(text); address.IsValid() {
		return address.Prefix(address.BitLen())
	}
	network, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		return network, errors.New("is not a network: write one like 192.0.2.0/24 or 2001:db8::/32, or a single address")
	case network != network.Masked():
		return network, errors.New("has bits set beyond its prefix: write " + network.Masked().String() + ", or the address alone")
	case network.Addr().Is4In6():
		const mappedBits = 96
		return network.Addr().Unmap().Prefix(network.Bits() - mappedBits)
	}
	return network, nil
}

func requestedAddress(text string) netip.Addr {
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		return address.Unmap()
	}
	return netip.Addr{}
}

type ipRange netip.Prefix

func parseIPRange(text string) (Pattern, error) {
	network, err := Network(text)
	return ipRange(network), err
}

func (r ipRange) Covers(name Name) bool { return netip.Prefix(r).Contains(name.address) }
