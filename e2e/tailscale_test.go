package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
	"switchgate/internal/testhost/isolate"
	"switchgate/templates"
)

const (
	tailscaleDir = "/opt/tailscale"
	// tailscaleUp names only the test's own control server.
	tailscaleUp    = tailscaleDir + "/tailscale --socket=/run/tailscale-$1.sock up --login-server=http://127.0.0.1:9911 --accept-dns=false --hostname=$1"
	tailscaledUnit = `[Service]
Type=notify
Environment=TS_DEBUG_FIREWALL_MODE=%s
ExecStart=` + tailscaleDir + `/tailscaled --no-logs-no-support --socket=/run/tailscale-server.sock --statedir=/var/lib/tailscale
`
)

// buildTailscale returns a directory with the programs that tools/tailscale pins. Only the first build takes minutes.
func buildTailscale(t *testing.T) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(cache, "switchgate", "tailscale")
	build := exec.Command("go", "build", "-C", "../tools/tailscale", "-buildvcs=false", "-o", dir+"/", "tool")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build Tailscale: %v\n%s", err, output)
	}
	return dir
}

// tailnetPeer is a real node with its network stack in user space, which the test drives through its HTTP proxy.
type tailnetPeer struct {
	address string
	client  *http.Client
}

func joinTailnet(s *harness.Server, node string) (address string) {
	s.Eventually(node+"'s tailscaled listens", func() bool { return s.Exists("/run/tailscale-" + node + ".sock") })
	return s.Shell(tailscaleUp+" && "+tailscaleDir+"/tailscale --socket=/run/tailscale-$1.sock ip -4", node)
}

func startTailnetPeer(s *harness.Server, name, proxy string) tailnetPeer {
	s.Start(testhost.Command{Args: []string{
		tailscaleDir + "/tailscaled", "--no-logs-no-support", "--tun=userspace-networking", "--state=mem:",
		"--socket=/run/tailscale-" + name + ".sock", "--outbound-http-proxy-listen=" + proxy,
	}})
	server := s.From(testhost.Server)
	return tailnetPeer{joinTailnet(s, name), &http.Client{Timeout: time.Second, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: proxy}), DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return server.Dial("tcp", proxy, time.Second) },
	}}}
}

// seenAs returns the address that the server behind address saw, or nothing.
func (p tailnetPeer) seenAs(address string) string {
	response, err := p.client.Get("http://" + address + "/cgi-bin/peer")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode == http.StatusOK {
		return strings.TrimSpace(string(body))
	}
	return ""
}

func TestRealTailscale(t *testing.T) {
	t.Parallel()
	isolate.RequireRoot(t)
	binaries := buildTailscale(t)
	for _, mode := range []string{"iptables", "nftables"} {
		t.Run(mode, func(t *testing.T) { testRealTailscale(t, binaries, mode) })
	}
}

func testRealTailscale(t *testing.T, binaries, firewallMode string) {
	t.Parallel()
	s := harness.Up(t)
	s.CopyIn(binaries, tailscaleDir)
	s.Run("ip", "link", "delete", "tailscale0")
	s.Start(testhost.Command{Args: []string{tailscaleDir + "/testcontrol"}})
	s.Eventually("the control server listens", func() bool { return handshakes(s, testhost.Server, "127.0.0.1:9911") })
	s.WriteFile("/etc/systemd/system/tailscaled.service", fmt.Sprintf(tailscaledUnit, firewallMode), 0o644)
	s.Run("systemctl", "start", "tailscaled")
	self := joinTailnet(s, "server")
	proxy, stranger := startTailnetPeer(s, "proxy", "127.0.0.1:3001"), startTailnetPeer(s, "stranger", "127.0.0.1:3002")
	web, hostService := self+":8081", self+":11435"
	s.SetEnv("SWITCHYARD_WEB_BIND_HOST", self)
	s.SetPeer(proxy.address)

	s.Compose("up", "--detach")
	restartTailscaled := func() { s.Run("systemctl", "restart", "tailscaled") }
	restartTailscaled()
	s.Eventually("without the gate the stranger gets in, and is seen as the gateway", func() bool { return stranger.seenAs(web) == "172.31.250.1" })
	installBoth(t, s)

	require := func(when string) {
		t.Helper()
		s.WaitServing()
		var seen string
		s.Eventually("the proxy is served "+when, func() bool { seen = proxy.seenAs(web); return seen != "" })
		requireSame(t, "the proxy's address "+when, proxy.address, seen)
		// This also shows that the stranger's tunnel works, so that what follows is a drop.
		s.Eventually("other tailnet traffic is left alone "+when, func() bool { return stranger.seenAs(hostService) == stranger.address })
		if stranger.seenAs(web) != "" {
			t.Fatalf("the stranger is served %s", when)
		}
	}
	for _, event := range []struct {
		name   string
		happen func()
	}{
		{"with tailscaled started last", restartTailscaled},
		{"with Docker started last", func() { restartDocker(s) }},
		{"after tailscale down and up", func() {
			s.Shell(tailscaleDir+"/tailscale --socket=/run/tailscale-$1.sock down && "+tailscaleUp, "server")
		}},
		{"with stateful filtering", func() {
			s.Run(tailscaleDir+"/tailscale", "--socket=/run/tailscale-server.sock", "set", "--stateful-filtering")
		}},
	} {
		event.happen()
		require(event.name)
		awaitJumpFirst(s)
	}

	// With no guard, Tailscale's chain stays first, and the nft table alone keeps the peer's address.
	s.Run("systemctl", "stop", templates.GateUnit)
	restartTailscaled()
	s.Eventually("Tailscale's chain is first", func() bool { return s.Run("iptables", "-S", "FORWARD", "1") == "-A FORWARD -j ts-forward" })
	require("with tailscaled restarted and no guard")
	s.Run("systemctl", "start", templates.GateUnit)
	awaitJumpFirst(s)
	s.MustSwitchgate("status")
}
