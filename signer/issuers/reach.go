package issuers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/net/idna"

	"github.com/cmp-issuer/cmp-issuer/pkicmp"
	"github.com/cmp-issuer/cmp-issuer/validation/pattern"
)

// ErrOutOfReach is wrapped by every refusal of a Reach. Nothing was sent.
var ErrOutOfReach = errors.New("a CMPIssuer may not connect to it")

// nat64 addresses end in the IPv4 address that a gateway connects to (RFC 6052).
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// ambiguousHost is localhost, a name that is not ASCII, or one that ends in a number, like the 127.1
// and 0x7f000001 that C libraries read as addresses.
var ambiguousHost = regexp.MustCompile(`(?i)(^|\.)(localhost|[0-9]+|0x[0-9a-f]*)\.?$|[^[:ascii:]]`)

// Reach limits where a CMPIssuer can make the controller connect. The zero value sets no limit.
type Reach struct {
	// BlockedNetworks are checked when dialing, so no DNS name leads into them.
	BlockedNetworks []netip.Prefix
	// AllowedHosts, unless empty, lists the only hosts that a URL may name: addresses, networks,
	// and patterns like those of policy.allow's dnsNames.
	AllowedHosts []string
}

// ParseReach reads the values of --blocked-networks and --allowed-hosts.
func ParseReach(blockedNetworks, allowedHosts []string) (Reach, error) {
	var reach Reach
	for _, text := range blockedNetworks {
		network, err := pattern.Network(strings.TrimSpace(text))
		if err != nil {
			return Reach{}, fmt.Errorf("the blocked network %q %w", text, err)
		}
		reach.BlockedNetworks = append(reach.BlockedNetworks, network)
	}
	for _, text := range allowedHosts {
		text = strings.TrimSpace(text)
		if _, err := pattern.Host(text); err != nil {
			return Reach{}, fmt.Errorf("the allowed host %q %w", text, err)
		}
		reach.AllowedHosts = append(reach.AllowedHosts, text)
	}
	return reach, nil
}

// CheckURL refuses a URL whose host is not allowed, or is a blocked address. It looks nothing up.
func (r Reach) CheckURL(endpoint string) error {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return fmt.Errorf("the endpoint is not a URL, so %w", ErrOutOfReach)
	}
	return r.checkHost(parsed.Hostname())
}

func (r Reach) checkHost(host string) error {
	name := pattern.AltName("DNS:" + host)
	if address, err := netip.ParseAddr(host); err == nil {
		if r.blocks(address) {
			return blockedError(pkicmp.Quote(host))
		}
		name = pattern.AltName("IP:" + host)
	}
	allows := func(text string) bool {
		allowed, err := pattern.Host(text)
		return err == nil && allowed.Covers(name)
	}
	if len(r.AllowedHosts) > 0 && !slices.ContainsFunc(r.AllowedHosts, allows) {
		return fmt.Errorf("host %s is not among the chart's namespacedIssuers.allowedHosts (%s), so %w; use one of those, or a CMPClusterIssuer",
			pkicmp.Quote(host), pkicmp.Plain(strings.Join(r.AllowedHosts, ", "), 300), ErrOutOfReach)
	}
	return nil
}

// Control is for a [net.Dialer]. It sees each address that a name resolves to.
func (r Reach) Control(_, address string, _ syscall.RawConn) error {
	if len(r.BlockedNetworks) == 0 {
		return nil
	}
	// The address is left out, so that the error reads the same each time and resolves no name for a tenant.
	if peer, err := netip.ParseAddrPort(address); err != nil || r.blocks(peer.Addr()) {
		return blockedError("the host's address")
	}
	return nil
}

func (r Reach) blocks(address netip.Addr) bool {
	address = address.WithZone("").Unmap()
	if nat64.Contains(address) && r.blocks(netip.AddrFrom4([4]byte(address.AsSlice()[12:]))) {
		return true
	}
	return slices.ContainsFunc(r.BlockedNetworks, func(network netip.Prefix) bool { return network.Contains(address) })
}

func blockedError(what string) error {
	return fmt.Errorf("%s is in the chart's namespacedIssuers.blockedNetworks, so %w; use another address, or a CMPClusterIssuer", what, ErrOutOfReach)
}

// Guard makes a new transport keep to the limits, by setting its DialContext and wrapping its Proxy.
// The proxy is the administrator's choice, so it may be in a blocked network, but only as a proxy.
func (r Reach) Guard(transport *http.Transport) {
	if len(r.BlockedNetworks) == 0 && len(r.AllowedHosts) == 0 {
		return
	}
	guard := newReachGuard(r, transport.Proxy)
	transport.Proxy, transport.DialContext = guard.proxy, guard.dial
}

type reachGuard struct {
	Reach
	proxyFor func(*http.Request) (*url.URL, error)
	lookUp   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// proxies has the host and port of each proxy, as the transport dials it.
	proxies []string
}

func newReachGuard(reach Reach, proxyFor func(*http.Request) (*url.URL, error)) *reachGuard {
	guard := &reachGuard{Reach: reach, proxyFor: proxyFor, lookUp: net.DefaultResolver.LookupNetIP}
	if proxyFor == nil {
		guard.proxyFor = http.ProxyURL(nil)
	}
	for _, scheme := range []string{"http", "https"} {
		// No NO_PROXY list exempts this reserved name, short of one that exempts all.
		if proxy, _ := guard.proxyFor(&http.Request{URL: &url.URL{Scheme: scheme, Host: "ca.invalid"}}); proxy != nil {
			guard.proxies = append(guard.proxies, dialAddress(proxy))
		}
	}
	return guard
}

func dialAddress(u *url.URL) string {
	defaultPorts := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}
	host := u.Hostname()
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii
	}
	return net.JoinHostPort(strings.ToLower(host), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

func (g *reachGuard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := pkicmp.NewDialer()
	if !slices.Contains(g.proxies, strings.ToLower(address)) {
		dialer.Control = g.Control
	}
	return dialer.DialContext(ctx, network, address)
}

// proxy runs before every request, also on a connection that is already open.
func (g *reachGuard) proxy(request *http.Request) (*url.URL, error) {
	host := request.URL.Hostname()
	if err := g.checkHost(host); err != nil {
		return nil, err
	}
	if slices.Contains(g.proxies, dialAddress(request.URL)) {
		return nil, fmt.Errorf("the endpoint is the controller's proxy, so %w; give the CA's own address", ErrOutOfReach)
	}
	proxy, err := g.proxyFor(request)
	if proxy == nil || err != nil {
		return nil, err
	}
	return proxy, g.checkProxied(request.Context(), host)
}

// checkProxied judges a host that the proxy will resolve for itself. A name that does not resolve
// here passes, as many clusters behind a proxy can resolve no outside name.
func (g *reachGuard) checkProxied(ctx context.Context, host string) error {
	if _, err := netip.ParseAddr(host); err == nil || len(g.BlockedNetworks) == 0 {
		return nil
	}
	if ambiguousHost.MatchString(host) {
		return fmt.Errorf("a proxy could take host %s for a blocked address, so %w; write a DNS name, or an address in its usual form",
			pkicmp.Quote(host), ErrOutOfReach)
	}
	addresses, _ := g.lookUp(ctx, "ip", host)
	if slices.ContainsFunc(addresses, g.blocks) {
		return blockedError("the host's address")
	}
	return nil
}
