package preflight_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/compile"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

func (s *stack) policy() policy.Policy {
	s.t.Helper()
	deployment, findings := s.load()
	if findings.Blocks() {
		s.t.Fatalf("%+v", findings)
	}
	return deployment.Policy
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func tcp(service string, address netip.Addr, first, last, target uint16) policy.Binding {
	return policy.Binding{Service: service, Address: address, Protocol: policy.TCP, Host: policy.PortRange{First: first, Last: last}, Target: target}
}

func TestSwitchyardKeysCompile(t *testing.T) {
	wantEqual(t, policy.Policy{
		Stack: "yard",
		Networks: []policy.Network{
			{
				Name: "default", Bridge: "yard0", Subnet: prefix("10.77.0.0/24"), Gateway: addr("10.77.0.1"), Pool: prefix("10.77.0.128/25"),
				Members: []policy.Member{{Service: "api", Address: addr("10.77.0.4")}, {Service: "web", Address: addr("10.77.0.10")}},
			},
			{Name: "verification", Internal: true},
		},
		Ports: []policy.Port{
			{Binding: tcp("postgres", addr("127.0.0.1"), 5432, 5432, 5432)},
			{Binding: tcp("web", addr("100.64.0.10"), 8081, 8081, 80), DenyHost: true, Allow: []policy.Source{{Prefix: prefix("100.64.0.20/32"), Interface: "tailscale0"}}},
		},
		HostPorts: []policy.HostPort{{Service: "api", Network: "default", Protocol: policy.TCP, Ports: policy.Single(11435)}},
	}, lay(t, "switchyard").policy())
}

func TestExtensionAddsToSwitchyardKeys(t *testing.T) {
	web := lay(t, "switchyard", allow("{port: 8081, from: 192.168.1.5}")).policy().Ports[1]
	wantEqual(t, []policy.Source{{Prefix: prefix("100.64.0.20/32"), Interface: "tailscale0"}, {Prefix: prefix("192.168.1.5/32")}}, web.Allow)
}

func TestExtensionCompiles(t *testing.T) {
	got := lay(t, "plain", file("compose.yaml", `
services:
  web:
    image: web:1
    ports: ["8000-8003:9000-9003", "8004:80"]
    networks: [default, back]
    x-switchgate:
      host-ports: [5433, 5432, 53/udp]
      allow:
        - {port: 8000, from: "fd7a:115c:a1e0::20, 100.0.0.0/8"}
        - {port: 8001, from: [100.0.0.0/8, "fd7a:115c:a1e0::20"]}
        - {port: 8002-8004, from: any, interface: eth0}
networks: {back: {internal: true}, unused: {}}`)).policy()
	peers := []policy.Source{{Prefix: prefix("100.0.0.0/8")}, {Prefix: prefix("fd7a:115c:a1e0::20/128"), Interface: "tailscale0"}}
	anyone := []policy.Source{{Prefix: prefix("0.0.0.0/0"), Interface: "eth0"}, {Prefix: prefix("::/0"), Interface: "eth0"}}
	wantEqual(t, policy.Policy{
		Stack:    "stack",
		Networks: []policy.Network{{Name: "back", Internal: true}, {Name: "default", Members: []policy.Member{{Service: "web"}}}},
		Ports: []policy.Port{
			{Binding: tcp("web", netip.Addr{}, 8000, 8001, 9000), Allow: peers},
			{Binding: tcp("web", netip.Addr{}, 8002, 8003, 9002), Allow: anyone},
			{Binding: tcp("web", netip.Addr{}, 8004, 8004, 80), Allow: anyone},
		},
		HostPorts: []policy.HostPort{
			{Service: "web", Network: "default", Protocol: policy.TCP, Ports: policy.PortRange{First: 5432, Last: 5433}},
			{Service: "web", Network: "default", Protocol: policy.UDP, Ports: policy.Single(53)},
		},
	}, got)
}

func TestRolesCompile(t *testing.T) {
	deployment, _ := lay(t, "agents").load()
	proxy := []policy.Member{{Service: "proxy"}}
	wantEqual(t, policy.Policy{
		Stack:    "lab",
		Networks: []policy.Network{{Name: "agents", Internal: true, Contained: true, Members: proxy}, {Name: "egress", Members: proxy}},
		Proxies:  []policy.Proxy{{Service: "proxy", Resolvers: []netip.Addr{addr("192.168.1.1")}}},
	}, deployment.Policy)
	wantEqual(t, []string{".example.org", "example.com"}, deployment.Model.Extensions["proxy"].Egress)
}

func TestOverlappingRangesAreExact(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), lay(t, "plain")
	for range 50 {
		const first, count = 65520, 16 // up to the last port there is
		want := map[uint16][]string{}
		entries := []string{fmt.Sprintf("{port: %d-%d, from: 10.0.0.9}", first, first+count-1)}
		for range random.IntN(6) {
			low := first + random.IntN(count)
			high, source := low+random.IntN(first+count-low), fmt.Sprintf("10.0.0.%d", 1+random.IntN(3))
			entries = append(entries, fmt.Sprintf("{port: %d-%d, from: %s}", low, high, source))
			for port := low; port <= high; port++ {
				want[uint16(port)] = append(want[uint16(port)], source)
			}
		}
		service("web", "ports: !override ['65520-65535:1-16'], x-switchgate: !override {allow: ["+strings.Join(entries, ", ")+"]}")(s)
		ports, next := s.policy().Ports[1:], first
		for i, port := range ports {
			if int(port.Host.First) != next || int(port.Target) != next-first+1 || i > 0 && slices.Equal(ports[i-1].Allow, port.Allow) {
				t.Fatalf("%v: runs are not consecutive and maximal: %+v", entries, ports)
			}
			var got []string
			for _, source := range port.Allow {
				got = append(got, source.Prefix.Addr().String())
			}
			for ; next <= int(port.Host.Last); next++ {
				wantEqual(t, append(slices.Compact(slices.Sorted(slices.Values(want[uint16(next)]))), "10.0.0.9"), got)
			}
		}
		wantEqual(t, first+count, next)
	}
}

func TestPublishedListsEachPortOfTheActiveProfiles(t *testing.T) {
	deployment, _ := lay(t, "plain", env("COMPOSE_PROFILES=on, other"), overlay(`
services:
  shown: {image: a:1, profiles: ["on"], ports: ["53-54:53-54/udp"]}
  hidden: {image: a:1, profiles: ["off"], ports: ["1:1"]}`)).load()
	wantEqual(t, []compile.Published{
		{Service: "db", Address: addr("127.0.0.1"), Port: 5432, Protocol: policy.TCP},
		{Service: "shown", Address: addr("0.0.0.0"), Port: 53, Protocol: policy.UDP},
		{Service: "shown", Address: addr("0.0.0.0"), Port: 54, Protocol: policy.UDP},
		{Service: "web", Address: addr("192.168.1.10"), Port: 8080, Protocol: policy.TCP},
	}, deployment.Published)
}

func TestProcessEnvironmentChangesNothing(t *testing.T) {
	s := lay(t, "switchyard")
	want := s.policy()
	for _, key := range []string{"SWITCHYARD_WEB_BIND_HOST", "WEB_PORT", "API_PORT", "COMPOSE_FILE", "COMPOSE_PROJECT_NAME", "COMPOSE_PROFILES", "HOME"} {
		t.Setenv(key, "0.0.0.0")
	}
	wantEqual(t, want, s.policy())
	wantEqual(t, []string{}, describe(s.findings()))
	wantEqual(t, "0.0.0.0", os.Getenv("WEB_PORT"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	eachLine := func(format string) func(string) string {
		return func(text string) (saved string) {
			for line := range strings.Lines(text) {
				key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
				saved += fmt.Sprintf(format, key, value)
			}
			return saved
		}
	}
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	s := lay(t, "switchyard")
	want, clean := s.policy(), s.read(".env")
	file("compose.yaml", windows(s.read("compose.yaml")))(s)
	for _, save := range []func(string) string{
		windows, strings.TrimSpace, eachLine("export %s=%s\n"), eachLine("%s=\"%s\" # note\r\n"),
		eachLine("%s='%s'\n\n# note\n"), eachLine("  %s = %s \t\n"), eachLine("%s: %s\n"),
	} {
		file(".env", save(clean))(s)
		wantEqual(t, want, s.policy())
		wantEqual(t, []string{}, describe(s.findings()))
	}
}

func TestOneRunShowsEveryProblemWithItsLine(t *testing.T) {
	s := lay(t, "plain", appendEnv("bad line\nADMIN_PASSWORD=admin\n"), shell("chmod 644 .env"), overlay(`x-risky: &risky
  privileged: true
services:
  web:
    <<: *risky
    prots: []
    ports:
      - 127.0.0.1:81:81
      - 82:82
    volumes:
      - ./www:/www
      - /run:/r
    x-switchgate:
      allow:
        - {port: 8080, from: [10.0.0.1]}
        - port: 8080
          from:
            - 10.0.0.2
            - nonsense
`))
	wantEqual(t, []string{
		"env-file-mode .env:0", "env-syntax .env:4", "compose-model switchgate.yaml:6", "port-undecided switchgate.yaml:9", "x-switchgate switchgate.yaml:19",
		"secret-weak .env:5", "privileged switchgate.yaml:2", "docker-socket switchgate.yaml:12",
	}, describe(s.findings()))
}

func TestKeysAreCheckedEvenIfComposeCannotLoad(t *testing.T) {
	s := lay(t, "switchyard", env("WEB_PORT=http", "POSTGRES_PASSWORD=changeme"))
	wantEqual(t, []string{"gate-key .env:33", "compose-model compose.yaml:15", "secret-placeholder .env:34"}, describe(s.findings()))
}
