package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

func checkoutPath(t *testing.T, path string) string {
	t.Helper()
	root, err := harness.CheckoutRoot()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(root, path)
}

func readCheckout(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(checkoutPath(t, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// follow runs a page's sh blocks in dir, as the operator who owns it.
func follow(t *testing.T, s *harness.Server, page, dir string) {
	t.Helper()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readCheckout(t, page), -1)
	if len(blocks) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	s.Run("chown", "-R", "deploy:", dir)
	for _, block := range blocks {
		if result := s.Exec(testhost.Command{Args: []string{"sudo", "-iu", "deploy", "bash", "-eo", "pipefail", "-s"}, Stdin: "cd " + dir + "\n" + block[1]}); result.Status != 0 {
			t.Fatalf("%s:\n%s\n%s", page, block[1], result)
		}
	}
}

// openShop starts a stack by hand, which both neighbours can reach.
func openShop(t *testing.T) (s *harness.Server, whoGetsIn func() []bool) {
	t.Helper()
	t.Parallel()
	s = harness.UpEmpty(t)
	s.WriteFile("/opt/shop/compose.yaml", `services: {web: {image: "busybox:local", init: true, command: httpd -f, ports: ["8080:80"]}}`, 0o644)
	s.Shell("cd /opt/shop; docker compose up --detach --wait")
	whoGetsIn = func() []bool {
		return []bool{answers(s.From(testhost.Proxy), "tcp", "100.64.0.10:8080"), answers(s.From(testhost.LAN), "tcp", "192.168.77.10:8080")}
	}
	requireSame(t, "the proxy and the LAN get in at first", []bool{true, true}, whoGetsIn())
	return s, whoGetsIn
}

func TestPagesThatProtectAStack(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/how-to/protect-a-stack.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			s, whoGetsIn := openShop(t)
			follow(t, s, page, "/opt/shop")
			requireSame(t, "the proxy and the LAN get in", []bool{true, false}, whoGetsIn())
		})
	}
}

func TestPageMoveFromUFWDocker(t *testing.T) {
	s, whoGetsIn := openShop(t)
	s.WriteFile("/etc/ufw/after.rules", s.ReadFile("/etc/ufw/after.rules")+`# BEGIN UFW AND DOCKER
*filter
:ufw-user-forward - [0:0]
:DOCKER-USER - [0:0]
-A DOCKER-USER -j ufw-user-forward
-A DOCKER-USER -d 172.16.0.0/12 -p tcp --syn -j DROP
COMMIT
# END UFW AND DOCKER
`, 0o640)
	s.Shell("ufw reload; ufw route allow proto tcp from 192.168.77.0/24 to 172.18.0.2 port 80")
	requireSame(t, "the proxy and the LAN get in before", []bool{false, true}, whoGetsIn())
	probe := s.Probe(s.From(testhost.Proxy), "100.64.0.10:8080", 200)
	follow(t, s, "docs/how-to/move-from-ufw-docker.md", "/opt/shop")
	requireSame(t, "what is left of ufw-docker", "", s.Shell("cat /etc/ufw/*.rules | grep -E 'DOCKER|172.18.0.2' || true"))
	s.Reboot()
	requireSame(t, "the proxy and the LAN get in after", []bool{false, true}, whoGetsIn())
	requireSame(t, "connections of the unlisted peer", 0, probe.Stop().Connected)
}

// switchyardsGate leaves a table, units and UFW rules of the names that Switchyard's scripts use.
const switchyardsGate = `
nft -f - <<RULES
table inet switchyard_web_gate {
	chain prerouting {
		type filter hook prerouting priority -101
		ip daddr 100.64.0.10 tcp dport 8081 iifname tailscale0 ip saddr 100.64.0.20 accept
		ip daddr 100.64.0.10 tcp dport 8081 drop
	}
}
RULES
ufw route allow in on tailscale0 out on switchyard0 proto tcp from 100.64.0.20 to 172.31.250.10 port 80 comment switchyard-web-gate
ufw allow in on switchyard0 proto tcp from 172.31.250.4 to 172.31.250.1 port 11435 comment switchyard-model-gate
cd /etc/systemd/system
oneshot='[Install]\nWantedBy=multi-user.target\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n'
printf "$oneshot" >switchyard-web-gate.service
printf "[Unit]\nRequires=docker.service switchyard-web-gate.service\n${oneshot}ExecStop=docker compose -p switchyard stop\n" >switchyard.service
mkdir docker.service.d
printf '[Unit]\nRequires=switchyard-web-gate.service\n' >docker.service.d/50-switchyard-web-gate.conf
systemctl --quiet enable --now switchyard.service switchyard-web-gate.service`

func TestPageMoveFromSwitchyard(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Compose("up", "--detach")
	s.WaitServing()
	requireSame(t, "the stranger gets in with no gate", true, harness.Visit(s.From(testhost.Stranger), harness.Web).Connected)
	s.Shell(switchyardsGate)
	probe := s.Probe(s.From(testhost.Stranger), harness.Web, 500)
	for _, part := range []string{"switchyard_web_gate", "switchyard-web-gate.service", "50-switchyard-web-gate.conf", "switchyard-model-gate", "switchyard.service"} {
		requireMention(t, []string{mustChange(t, s, "install-web-gate", "--dry-run").Stdout}, part)
	}
	mustRefuse(t, s, "switchyard-scripts", "install-systemd")

	follow(t, s, "docs/how-to/move-from-switchyard.md", harness.StackDir)
	requireGated(t, s, "after the move")
	requireSame(t, "our rules in ufw status", 2, strings.Count(s.Run("ufw", "status"), "# switchgate-switchyard"))
	s.Reboot()
	requireGated(t, s, "after a reboot")
	requireSame(t, "the stranger's connections", 0, probe.Stop().Connected)
}

// walkCheckout calls visit with every file of that extension.
func walkCheckout(t *testing.T, suffix string, visit func(path, text string)) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(checkoutPath(t, ".")), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			visit(path, readCheckout(t, path))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestDocsNameOnlyWhatExists(t *testing.T) {
	var tests strings.Builder
	walkCheckout(t, "_test.go", func(_, text string) { tests.WriteString(text) })
	named := 0
	walkCheckout(t, ".md", func(path, text string) {
		for _, test := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w+)").FindAllStringSubmatch(text, -1) {
			named++
			if !strings.Contains(tests.String(), "func "+test[1]+"(") {
				t.Errorf("%s names %s, which does not exist", path, test[1])
			}
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(checkoutPath(t, filepath.Join(filepath.Dir(path), link[1]))); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, link[1])
			}
		}
	})
	if named == 0 {
		t.Error("the docs name no test")
	}
}
