package compose

import (
	"cmp"
	"net/netip"
	"strings"

	"switchgate/internal/gate/policy"
)

const allowExample = "allow: [{port: 8080, from: [100.64.0.20]}]"

var allowKeys = []string{"port", "from", "interface"}

func parseAllows(s setting) []Allow {
	var allows []Allow
	for i, item := range s.list(allowExample) {
		get, _ := item.mapping(allowExample, allowKeys...)
		if _, isMapping := item.value.(map[string]any); !isMapping && item.isSet() {
			continue
		}
		device := get("interface").text()
		if get("interface").isSet() && !IsInterfaceName(device) {
			get("interface").refuse("must be "+InterfaceNameForm, "Use a name that `ip link` shows, or remove the key.")
			device = ""
		}
		sources, closed := parseFrom(get("from"), device)
		if ports, ok := parsePorts(get("port")); ok {
			allows = append(allows, Allow{Ports: ports, Sources: sources, Closed: closed, Index: i})
		}
	}
	return allows
}

func parsePorts(s setting) (Ports, bool) {
	numbers, protocol, hasProtocol := strings.Cut(strings.ToLower(s.text()), "/")
	ports := Ports{Protocol: policy.Protocol(protocol)}
	if !hasProtocol {
		ports.Protocol = policy.TCP
	}
	var ok bool
	ports.Range, ok = ParsePortRange(numbers)
	if !ok || ports.Protocol != policy.TCP && ports.Protocol != policy.UDP {
		s.refuse("must be a port or range from 1 to 65535, with /tcp or /udp if needed", "Write it as 8080, 8443/udp or 52000-52100/udp.")
		return Ports{}, false
	}
	return ports, true
}

// parseFrom takes `none`, or sources in a list or in one comma-separated string, as a variable would hold them.
func parseFrom(from setting, device string) (sources []policy.Source, closed bool) {
	const fix = "List addresses or CIDRs, or write `any` or `none`."
	items := []setting{from}
	if _, isList := from.value.([]any); isList {
		items = from.list(allowExample)
	}
	if len(items) == 0 {
		from.refuse("is empty", fix)
	} else if len(items) == 1 && items[0].text() == "none" {
		return nil, true
	}
	for _, item := range items {
		for text := range strings.SplitSeq(item.text(), ",") {
			prefixes, problem := ParseSource(strings.TrimSpace(text))
			if problem != "" {
				item.refuse(problem, fix)
				break
			}
			for _, prefix := range prefixes {
				sources = append(sources, policy.Source{Prefix: prefix, Interface: cmp.Or(device, defaultInterface(prefix))})
			}
		}
	}
	return sources, false
}

// ParseSource parses an address, a CIDR or `any`. The problem, if any, ends a sentence about the text.
func ParseSource(text string) (prefixes []netip.Prefix, problem string) {
	prefix, err := netip.ParsePrefix(text)
	address, addressErr := netip.ParseAddr(text)
	if addressErr == nil {
		prefix, err = netip.PrefixFrom(address, address.BitLen()), nil
	}
	switch {
	case text == "any":
		return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}, ""
	case text == "":
		return nil, "is missing or has an empty entry"
	case text == "none":
		return nil, "has `none` beside other sources"
	case strings.Contains(text, "%"):
		return nil, "has an address with a zone, which belongs in `interface`"
	case err != nil:
		return nil, "has an entry that is not an IP address or CIDR"
	case prefix.Addr().Is4In6():
		return nil, "has an IPv4-mapped address, which no packet carries; write the IPv4 address"
	case prefix != prefix.Masked():
		return nil, "has a CIDR with host bits set: it could mean the one address or all of " + prefix.Masked().String()
	case address.IsUnspecified():
		return nil, "has the unspecified address, which matches no peer"
	}
	return []netip.Prefix{prefix}, ""
}

func defaultInterface(source netip.Prefix) string {
	for _, tailnet := range []netip.Prefix{policy.Tailnet4, policy.Tailnet6} {
		if tailnet.Contains(source.Addr()) && source.Bits() >= tailnet.Bits() {
			return policy.TailnetInterface
		}
	}
	return ""
}

// InterfaceNameForm describes what IsInterfaceName accepts.
const InterfaceNameForm = "1 to 15 letters, digits or _.- and start with a letter or digit"

// IsInterfaceName reports whether name is a link's name that is safe in any rule.
func IsInterfaceName(name string) bool { return len(name) <= 15 && IsPlainName(name) }

// IsPlainName reports whether name is letters, digits and _.- and starts with a letter or digit.
func IsPlainName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"_.-") == ""
}
