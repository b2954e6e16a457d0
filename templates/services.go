package templates

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
)

// Where a container finds its rendered configuration, and where it may write.
const (
	ConfigMount  = "/run/switchgate"
	ScratchMount = "/run/switchgate-scratch"
	// ProbeSocket leads past a front's source check to its token check.
	ProbeSocket = ScratchMount + "/probe.sock"
)

// ProxyPort is where Squid listens.
const ProxyPort = 3128

// MaxTokenBytes keeps the token's pattern within the 4 KiB that nginx allows a parameter.
const MaxTokenBytes = 1000

// spoofable are the headers, besides Remote-User, that applications take for an identity.
var spoofable = []string{
	"Remote-Email", "Remote-Groups", "Remote-Name", "X-Remote-User", "X-User", "X-Email", "X-WebAuth-User",
	"X-Forwarded-User", "X-Forwarded-Email", "X-Forwarded-Groups", "X-Forwarded-Preferred-Username",
	"X-Auth-Request-User", "X-Auth-Request-Email", "X-Auth-Request-Groups", "X-Auth-Request-Preferred-Username",
	"X-Authentik-Username", "X-Authentik-Email", "X-Authentik-Groups", "Cf-Access-Authenticated-User-Email",
	"Tailscale-User-Login", "Tailscale-User-Name", "Tailscale-User-Profile-Pic",
}

// Front is the nginx that checks the peer, the hop token and the identity before an application.
type Front struct {
	Ports         []uint16 `json:"ports"`
	Upstream      string   `json:"upstream"`
	Token         string   `json:"token"`
	MaxBodyBytes  int64    `json:"max_body_bytes"`
	RatePerSecond int      `json:"rate_per_second"`
}

// Render returns nginx.conf for these peers.
func (f Front) Render(peers []netip.Prefix) ([]byte, error) {
	if f.Token == "" || len(f.Token) > MaxTokenBytes {
		return nil, errors.New("the hop token is empty, or longer than nginx can compare") // an empty one would match a missing header
	}
	// `any` alone does not ask for IPv6, as nginx would not start on a kernel without it.
	ipv6 := slices.ContainsFunc(peers, func(peer netip.Prefix) bool { return peer.Addr().Is6() && peer.Bits() > 0 })
	return render("nginx.conf", struct {
		Front
		Peers                []netip.Prefix
		IPv6                 bool
		Burst                int
		Spoofable            []string
		Scratch, ProbeSocket string
	}{f, peers, ipv6, 5 * f.RatePerSecond, spoofable, ScratchMount, ProbeSocket})
}

// EgressProxy is the Squid that is agents' only way out.
type EgressProxy struct {
	Clients []netip.Prefix `json:"clients"`
	Domains []string       `json:"domains"` // a leading dot takes in subdomains
}

// Render returns squid.conf.
func (p EgressProxy) Render() ([]byte, error) {
	p.Domains = withoutCovered(p.Domains)
	return render("squid.conf", struct {
		EgressProxy
		Port    int
		Private []netip.Prefix
	}{p, ProxyPort, policy.NotTheInternet()})
}

// withoutCovered drops the names that a wider one includes, which some versions of Squid refuse to start with.
func withoutCovered(domains []string) []string {
	domains = slices.Compact(slices.Sorted(slices.Values(domains)))
	return slices.DeleteFunc(slices.Clone(domains), func(domain string) bool {
		for name := strings.TrimPrefix(domain, "."); name != ""; _, name, _ = strings.Cut(name, ".") {
			if _, listed := slices.BinarySearch(domains, "."+name); listed && "."+name != domain {
				return true
			}
		}
		return false
	})
}
