package e2e

import (
	"slices"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/status"
	"switchgate/internal/testhost"
	"switchgate/templates"
	"switchgate/ufw"
)

func readStatus(s *harness.Server) (report status.Report, outcome harness.Outcome) {
	outcome = s.Decode(s.Exec(s.Command("status")), &report)
	return report, outcome
}

// requireLayers wants what status says checks the web port and the host port.
func requireLayers(t *testing.T, report status.Report, web, model string) {
	t.Helper()
	layers := map[string]string{}
	for _, port := range report.Stacks[0].Ports {
		layers[port.Name] = strings.Join(port.Layers, " ")
	}
	requireSame(t, "the layers of the web port and the host port", []string{web, model}, []string{layers["web:8081"], layers["host:11435"]})
}

// followFixes runs the command that each error names, as an operator would.
func followFixes(t *testing.T, s *harness.Server, outcome harness.Outcome) {
	t.Helper()
	var commands []string
	for _, f := range outcome.Findings {
		if command, ok := strings.CutPrefix(f.Fix, "Run: sudo "); ok && !slices.Contains(commands, command) {
			commands = append(commands, command)
			s.Shell(command)
		}
	}
	settleSystemd(s)
	awaitJumpFirst(s)
	if _, after := readStatus(s); !after.OK {
		t.Fatalf("after %q: %v", commands, after.Result)
	}
}

func TestStatusTellsWhatTheKernelDoes(t *testing.T) {
	server := deployed(t)
	server.WaitServing()

	t.Run("a sound host", func(t *testing.T) {
		s := server.With(t)
		before, _ := readStatus(s)
		requirePeer(t, s, proxyAddress)
		report, outcome := readStatus(s)
		if stack := report.Stacks[0]; !outcome.OK || len(outcome.Findings) > 0 || !stack.GateActive || !stack.FlushProof || !stack.UFWActive {
			t.Fatal(outcome.Result)
		}
		requireLayers(t, report, "nft ufw", "nft ufw")
		web := slices.IndexFunc(report.Stacks[0].Ports, func(port status.Port) bool { return port.Name == "web:8081" })
		if was, is := before.Stacks[0].Ports[web], report.Stacks[0].Ports[web]; is.Dropped != was.Dropped+1 || is.Admitted <= was.Admitted {
			t.Errorf("one dropped and one served visit took the counters from %+v to %+v", was, is)
		}
		text := strings.Join(strings.Fields(s.Run("switchgate", "status")), " ")
		requireMention(t, []string{text}, "gate active, stack running")
		requireMention(t, []string{text}, "web:8081 100.64.0.10:8081/tcp 100.64.0.20 nft, ufw")
		metrics := strings.Split(s.Run("switchgate", "status", "--prometheus"), "\n")
		requireMention(t, metrics, "switchgate_ok 1")
		requireMention(t, metrics, `switchgate_packets_total{stack="switchyard",listener="100.64.0.10:8081/tcp",verdict="dropped"} 1`)
	})
	t.Run("an unguarded port", func(t *testing.T) {
		s := server.With(t)
		s.Run("docker", "run", "--detach", "--name=stray", "--publish=9000:80", "--publish=127.0.0.1:9001:80", "busybox:local", "httpd", "-f")
		defer s.Run("docker", "rm", "--force", "stray")
		s.Eventually("the LAN reaches it", func() bool { return handshakes(s, testhost.LAN, "192.168.77.10:9000") })
		report, outcome := readStatus(s)
		requireSame(t, "unguarded ports", []status.Unguarded{{Container: "stray", Listener: "*:9000/tcp"}}, report.Unguarded)
		requireSame(t, "success and a warning", true, outcome.OK && outcome.Has("port-unguarded"))
	})
	for _, test := range []struct{ drift, web, model string }{
		{`systemctl stop "$1"`, "nft ufw", "nft ufw"},
		{`systemctl stop "$1" && nft delete table $2`, "nft ufw", "nft ufw"},
		{dropHeldTable + ` && nft delete table $2`, "ufw", "ufw"},
		{dropHeldTable + ` && nft delete table $2 && iptables -I switchgate -j ACCEPT`, "", "ufw"},
		{`systemctl stop "$1" && iptables -F ufw-user-forward`, "nft ufw", "nft ufw"},
		{`rm /etc/systemd/system/docker.service.d/50-switchgate.conf`, "nft ufw", "nft ufw"},
		{`docker stop switchyard-other-1`, "nft ufw", "nft ufw"},
	} {
		t.Run(test.drift, func(t *testing.T) {
			s := server.With(t)
			s.Shell(test.drift, templates.GateUnit, gateTable)
			report, outcome := readStatus(s)
			if outcome.Status != 1 || !outcome.Has("drift") {
				t.Fatal(outcome.Result)
			}
			requireLayers(t, report, test.web, test.model)
			followFixes(t, s, outcome)
		})
	}
	t.Run("a wider UFW rule", func(t *testing.T) {
		s := server.With(t)
		s.Shell(`ufw route allow proto tcp to any port 80`)
		defer s.Shell(`ufw route delete allow proto tcp to any port 80`)
		report, outcome := readStatus(s)
		requireLayers(t, report, "nft", "nft ufw")
		requireSame(t, "a warning", true, outcome.Has("ufw-rule-defeated"))
	})
	t.Run("a saved ruleset", func(t *testing.T) {
		s := server.With(t)
		const config = "/etc/nftables.conf"
		defer s.WriteFile(config, s.ReadFile(config), 0o755)
		defer s.Run("systemctl", "disable", "--no-reload", "nftables")
		s.Run("systemctl", "enable", "--no-reload", "nftables")
		if _, outcome := readStatus(s); !outcome.OK || !outcome.Has("nftables-flush") {
			t.Errorf("want a warning about the flush: %v", outcome.Result)
		}
		s.Shell(`(echo flush ruleset && nft list table $2.held) >"$1"`, config, gateTable)
		if s.Try("nft", "--check", "--file", config).Status == 0 {
			t.Error("the file loads, so the finding is untrue")
		}
		mustRefuse(t, s, "nftables-conf", "status")
		mustRefuse(t, s, "nftables-conf", "install-web-gate")
	})
	t.Run("Docker's nftables backend", func(t *testing.T) {
		s := server.With(t)
		saved := s.Run("iptables-save", "-t", "filter")
		defer s.Shell(`nft delete table ip docker-bridges && iptables-restore <<<"$1"`, saved)
		s.Shell(`grep -v '^-A FORWARD .*-j DOCKER' <<<"$1" | iptables-restore`, saved)
		mustRefuse(t, s, "docker-rules-gone", "status")
		s.Shell(`nft add table ip docker-bridges && nft add chain ip docker-bridges filter-FORWARD`)
		_, outcome := readStatus(s)
		requireSame(t, "success and a warning", true, outcome.OK && outcome.Has("bridge-shut-in"))
		api := s.FromContainer("switchyard-api-1")
		lan, err := s.From(testhost.LAN).Listen("192.168.77.66:9000")
		if err != nil {
			t.Fatal(err)
		}
		defer lan.Close()
		s.Shell(`iptables -S FORWARD | sed -n '/switchyard0/s/^-A/-D/p' | xargs -L1 iptables`)
		getsOut := func() bool {
			conn, err := api.Dial("tcp", lan.Addr().String(), dropPatience)
			return err == nil && conn.Close() == nil
		}
		requireSame(t, "a way out", false, getsOut())
		s.Shell(strings.TrimPrefix(outcome.Findings[0].Fix, "Run: sudo "))
		defer s.Shell(`ufw route delete allow in on switchyard0`)
		s.Eventually("the fix lets containers out", getsOut)
		_, outcome = readStatus(s)
		if len(outcome.Findings) > 0 {
			t.Error(outcome.Result)
		}
	})
	t.Run("a flush", func(t *testing.T) {
		s := server.With(t)
		s.Run("nft", "flush", "ruleset")
		s.Eventually("the guard has repaired the table", func() bool { return listGateTable(s) != "" })
		report, outcome := readStatus(s)
		if outcome.Status != 1 || !outcome.Has("docker-rules-gone") || !outcome.Has("ufw-inactive") || !report.Stacks[0].GateActive {
			t.Fatal(outcome.Result)
		}
		requireLayers(t, report, "nft", "nft")
		metrics := s.Try("switchgate", "status", "--prometheus")
		for _, line := range []string{"switchgate_ok 0\n", `switchgate_ufw_active{stack="switchyard"} 0`, `switchgate_gate_active{stack="switchyard"} 1`} {
			requireMention(t, []string{metrics.Stdout}, line)
		}
		s.Shell(`ufw reload && systemctl reset-failed docker`)
		followFixes(t, s, outcome)
		requireGated(t, s, "after the fixes")
	})
	t.Run("more sources than UFW takes", func(t *testing.T) {
		s := server.With(t)
		allowOnWeb(s, scatteredPeers(ufw.MaxSources))
		mustChange(t, s, "install-web-gate")
		report, _ := readStatus(s)
		requireLayers(t, report, "nft", "nft ufw")
		requireMention(t, []string{s.Run("switchgate", "status")}, "nft alone pins them")
		requirePeer(t, s, proxyAddress)
	})
}
