package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/gate/smoke"
	"switchgate/internal/testhost"
	"switchgate/templates"
)

func runSmoke(s *harness.Server) (report smoke.Report, outcome harness.Outcome) {
	outcome = s.Decode(s.Exec(s.Command("smoke")), &report)
	return report, outcome
}

// requireChecks wants, for each claim, a check that mentions it and has that result and method.
func requireChecks(t *testing.T, report smoke.Report, result smoke.Result, method smoke.Method, claims ...string) {
	t.Helper()
	for _, claim := range claims {
		if !slices.ContainsFunc(report.Checks, func(c smoke.Check) bool {
			return c.Result == result && c.Method == method && strings.Contains(c.Claim, claim)
		}) {
			t.Errorf("no check of %q is %s by %s:\n%s", claim, result, method, strings.ReplaceAll(fmt.Sprint(report.Checks), "} {", "\n"))
		}
	}
}

// servePublicSite stands in for the reverse proxy at https://example.com, on the LAN neighbour.
func servePublicSite(t *testing.T, s *harness.Server) (asksForLogin *atomic.Bool) {
	asksForLogin = new(atomic.Bool)
	asksForLogin.Store(true)
	listener, err := s.From(testhost.LAN).Listen("192.168.77.66:443")
	if err != nil {
		t.Fatal(err)
	}
	site := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asksForLogin.Load() {
			http.Redirect(w, r, "https://auth.example.com/?rd=example.com", http.StatusFound)
		}
	})}}
	site.StartTLS()
	t.Cleanup(site.Close)
	s.WriteFile("/etc/ssl/certs/site.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})), 0o644)
	s.Shell(`echo 192.168.77.66 switchyard.example.com >>/etc/hosts`)
	s.SetEnv("SWITCHYARD_PUBLIC_URL", "https://switchyard.example.com")
	return asksForLogin
}

func TestSmokeFailsForEachBrokenLayer(t *testing.T) {
	server := layOutFront(t)
	asksForLogin := servePublicSite(t, server.Server)
	server.install()
	requireSound := func() {
		t.Helper()
		links := server.Run("ip", "-brief", "link")
		report, outcome := runSmoke(server.Server)
		if !outcome.OK {
			t.Fatal(outcome.Result)
		}
		requireChecks(t, report, smoke.Pass, smoke.Packets, "dropped at web:8081", "dropped at api:18080", "dropped at host:11435", "dropped at the address of other",
			"api reaches the host", "not admitted", "a missing hop token", "a wrong hop token", "no identity", "redirects a visitor")
		requireChecks(t, report, smoke.Pass, smoke.ReadBack, "exactly the listed sources", "UFW is active", "survives a flush", "belongs to web")
		requireChecks(t, report, smoke.Unproven, smoke.None, "the tailnet's ACL", "the admitted peers reach")
		requireSame(t, "the host's links", links, server.Run("ip", "-brief", "link"))
	}
	requireSound()

	t.Run("Docker 28 drops some probes first", func(t *testing.T) {
		s := server.in(t)
		s.Shell(`iptables -t raw -A PREROUTING -d 172.31.250.10 ! -i switchyard0 -j DROP &&
			iptables -t raw -A PREROUTING -d 127.0.0.1 ! -i lo -p tcp --dport 18080 -j DROP`)
		defer s.Run("iptables", "-t", "raw", "-F", "PREROUTING")
		report, outcome := runSmoke(s.Server)
		requireSame(t, "success", true, outcome.OK)
		requireChecks(t, report, smoke.Unproven, smoke.None, "dropped at api:18080", "dropped at the address of web")
		requireChecks(t, report, smoke.Pass, smoke.Packets, "dropped at web:8081", "dropped at the subnet of switchyard0")
	})

	shell := func(script string) func(frontedServer) {
		return func(s frontedServer) { s.Shell(script, templates.GateUnit, gateTable) }
	}
	startGuard := shell(`systemctl start "$1"`)
	for _, test := range []struct {
		name              string
		breakIt, mendIt   func(frontedServer)
		packets, readBack []string
	}{
		{
			"no nft gate", shell(dropHeldTable + ` && nft delete table $2`), startGuard,
			[]string{"dropped at web:8081", "dropped at host:11435", "dropped at the address of web", "dropped at the subnet"}, []string{"exactly the listed sources", "survives a flush"},
		},
		{
			"one more source", shell(`systemctl stop "$1" && ` + admitStranger), startGuard,
			nil, []string{"exactly the listed sources"},
		},
		{
			"UFW's jump behind an accept", shell(`systemctl stop "$1" && iptables -I switchgate -j ACCEPT`), startGuard,
			nil, []string{"UFW is active"},
		},
		{
			"a wider UFW rule", shell(`ufw route allow proto tcp to any port 80`), shell(`ufw route delete allow proto tcp to any port 80`),
			nil, []string{"no other UFW rule"},
		},
		{
			"no UFW rule for the host port", shell(`systemctl stop "$1" && iptables -F ufw-user-input`), shell(`switchgate repair`),
			[]string{"api reaches the host"}, []string{"UFW's rules"},
		},
		{
			"UFW allows by default", shell(`iptables -P INPUT ACCEPT`), shell(`iptables -P INPUT DROP`),
			nil, []string{"by default"},
		},
		{
			"no model server and no login", func(s frontedServer) { asksForLogin.Store(false); s.Run("systemctl", "stop", "model") },
			func(s frontedServer) { asksForLogin.Store(true); s.Run("systemctl", "start", "model") },
			[]string{"api reaches the host", "redirects a visitor"}, nil,
		},
		{
			"nginx checks nothing", func(s frontedServer) {
				sound := s.ReadFile(frontConfig)
				s.editFront(sound[strings.Index(sound, "if ($stranger)"):strings.Index(sound, "location /")], "")
				s.Eventually("nginx has reloaded", func() bool { status, _ := s.ask(testhost.Proxy, http.Header{}, nil); return status == http.StatusOK })
			}, shell(`switchgate repair`),
			[]string{"not admitted", "a missing hop token", "a wrong hop token", "no identity"}, nil,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := server.in(t)
			test.breakIt(s)
			defer test.mendIt(s)
			report, outcome := runSmoke(s.Server)
			requireSame(t, "the exit status", 1, outcome.Status)
			requireChecks(t, report, smoke.Fail, smoke.Packets, test.packets...)
			requireChecks(t, report, smoke.Fail, smoke.ReadBack, test.readBack...)
		})
	}
	requireSound()

	server.Shell(`ufw disable && docker stop "$1" && busybox httpd -h /opt/model -p "$2" </dev/null &>/dev/null`, frontContainer, harness.Web)
	report, _ := runSmoke(server.Server)
	requireChecks(t, report, smoke.Fail, smoke.ReadBack, "UFW is active", "belongs to web")
}
