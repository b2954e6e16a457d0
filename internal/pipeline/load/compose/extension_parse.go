package compose

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
)

const (
	defaultMaxBody = 1 << 20
	maxMaxBody     = 1 << 40
	defaultRate    = 20
	maxRate        = 100_000
)

var (
	extensionKeys = []string{"allow", "host-ports", "accept", "role", "egress", "upstream", "max-body", "rate", "agent-binary"}
	roles         = []Role{RoleAgent, RoleEgressProxy, RoleFront}
)

func (l *loader) parseExtensions(m *Model) {
	m.Extensions = make(map[string]Extension, len(m.Project.Services))
	sources := 0
	for name, service := range m.Services() {
		root := setting{log: &l.Log, model: m, service: name}
		for key := range service.Extensions {
			if key != ExtensionKey && nearly(key, ExtensionKey) {
				root.at(key, nil).refuse("is ignored", "Did you mean `"+ExtensionKey+"`?")
			}
		}
		m.Extensions[name] = parseExtension(root.at(ExtensionKey, service.Extensions[ExtensionKey]))
		for _, allow := range m.Extensions[name].Allow {
			sources += len(allow.Sources)
			if sources > MaxSources {
				l.overLimit(m.Place(name, ExtensionKey, "allow"), "10,000 sources")
			}
		}
	}
	for _, root := range l.roots {
		if misplaced := root.field(ExtensionKey); misplaced.value != nil {
			l.Add(rule.Extension, misplaced.place(), ExtensionKey+" has no effect at the top level",
				"Move it under the service that it is about. Give a shared anchor another x- name.")
		}
	}
}

func parseExtension(s setting) Extension {
	get, _ := s.mapping("x-switchgate: {allow: [{port: 8080, from: any}]}", extensionKeys...)
	e := Extension{Role: Role(get("role").text()), Allow: parseAllows(get("allow")), Accept: parseWaivers(get("accept"))}
	if get("role").isSet() && !slices.Contains(roles, e.Role) {
		get("role").refuse("must be agent, egress-proxy or front", "Correct the role, or remove it.")
		e.Role = ""
	}
	for _, item := range get("host-ports").list("host-ports: [5432, 5353/udp]") {
		if ports, ok := parsePorts(item); ok {
			e.HostPorts = append(e.HostPorts, ports)
		}
	}
	if binary := get("agent-binary"); binary.isSet() {
		e.AgentBinary = binary.text() == "true"
		if !e.AgentBinary && binary.text() != "false" {
			binary.refuse("must be true or false", "Correct the value.")
		}
	}
	for _, only := range []struct {
		key  string
		role Role
	}{{"egress", RoleEgressProxy}, {"upstream", RoleFront}, {"max-body", RoleFront}, {"rate", RoleFront}} {
		if get(only.key).isSet() && e.Role != only.role {
			get(only.key).refuse("applies only with `role: "+string(only.role)+"`", "Move it to the service that has this role.")
		}
	}
	switch e.Role {
	case RoleEgressProxy:
		e.Egress = parseDomains(get("egress"))
	case RoleFront:
		e.Front = parseFront(get)
	case RoleAgent:
	}
	return e
}

func parseWaivers(s setting) map[string]string {
	const example = `accept: {docker-socket: "routes by container labels"}`
	get, names := s.mapping(example)
	waivers := map[string]string{}
	for _, name := range names {
		reason, _ := get(name).value.(string)
		if strings.TrimSpace(reason) == "" {
			get(name).refuse("needs a reason", "Say why, as in `"+example+"`.")
			continue
		}
		// The reason is shown, so its variables stay unexpanded.
		if written := get(name).written(); written != nil {
			waivers[name] = printable.Masked(strings.TrimSpace(written.raw))
		}
	}
	return waivers
}

func parseFront(get func(string) setting) Front {
	front := Front{MaxBodyBytes: defaultMaxBody, RatePerSecond: defaultRate}
	upstream := get("upstream")
	service, port, _ := net.SplitHostPort(upstream.text()) // both are empty if it is malformed
	if ports, ok := ParsePortRange(port); !ok || ports.First != ports.Last {
		upstream.refuse("must be SERVICE:PORT", "Name where the front sends requests, as in `upstream: api:8080`.")
	} else if !has(upstream.model.Project.Services, service) || service == upstream.service {
		upstream.refuse("must name another active service", "Correct the name, or turn on that service's profile.")
	} else {
		front.Upstream = service + ":" + ports.String()
	}
	if body := get("max-body"); body.isSet() {
		size, err := units.RAMInBytes(body.text())
		front.MaxBodyBytes = size
		if err != nil || size < 1 || size > maxMaxBody {
			body.refuse("must be a size from 1 byte to 1 TiB", "Write it as in `max-body: 16k` or `max-body: 10m`.")
		}
	}
	if rate := get("rate"); rate.isSet() {
		front.RatePerSecond, _ = strconv.Atoi(rate.text())
		if front.RatePerSecond < 1 || front.RatePerSecond > maxRate {
			rate.refuse("must be a number of requests a second, from 1 to 100000", "Write it as in `rate: 20`.")
		}
	}
	return front
}

// parseDomains leaves out each name that a wider entry covers, since Squid refuses such a list.
func parseDomains(s setting) []string {
	var domains []string
	listed := map[string]bool{}
	for _, item := range s.list("egress: [example.com, .example.org]") {
		if domain := strings.ToLower(item.text()); isDomain(strings.TrimPrefix(domain, ".")) {
			domains, listed[domain] = append(domains, domain), true
		} else {
			item.refuse("has an entry that is not a domain name",
				"Write example.com, or .example.com to take in subdomains: no IP address, scheme, port or *.")
		}
	}
	domains = slices.DeleteFunc(domains, func(domain string) bool {
		dotted := "." + strings.TrimPrefix(domain, ".")
		for i := range len(dotted) {
			if dotted[i] == '.' && dotted[i:] != domain && listed[dotted[i:]] {
				return true
			}
		}
		return false
	})
	slices.Sort(domains)
	return slices.Compact(domains)
}

func isDomain(name string) bool {
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' ||
			strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return false
		}
	}
	// Resolvers read 2130706433 and 0x7f.1 as addresses. No top-level domain starts with a digit.
	return len(name) <= 253 && labels[len(labels)-1][0] >= 'a'
}
