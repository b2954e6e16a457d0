package e2e

import (
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
	"switchgate/templates"
)

// privateRangesBlock has the shape of what ufw-docker adds: route rules, then private sources pass, and others do not.
const privateRangesBlock = `*filter
:DOCKER-USER - [0:0]
:outsiders - [0:0]
-A DOCKER-USER -j ufw-user-forward
-A DOCKER-USER -m conntrack --ctstate RELATED,ESTABLISHED -j RETURN
-A DOCKER-USER -s 172.16.0.0/12 -j RETURN
-A DOCKER-USER -s 192.168.0.0/16 -j RETURN
-A DOCKER-USER -d 172.16.0.0/12 -j outsiders
-A outsiders -j DROP
COMMIT
`

func awaitJumpFirst(s *harness.Server) {
	s.Eventually("our jump is first in FORWARD, and there once", func() bool {
		rules := s.Run("iptables", "-S", "FORWARD", "1") + s.Run("iptables", "-S", "FORWARD")
		return strings.HasPrefix(rules, "-A FORWARD -j switchgate-P") && strings.Count(rules, "-j switchgate") == 2
	})
}

// dropHeldTable is a script that stops the guard, whose unit is $1, and ends the table that it held.
const dropHeldTable = `systemctl stop "$1" && systemctl clean --what=fdstore "$1"`

func removeNftGate(s *harness.Server) {
	s.Shell(dropHeldTable+` && nft delete table $2`, templates.GateUnit, gateTable)
}

// withoutNftGate puts the gate back afterwards.
func withoutNftGate(s *harness.Server, work func()) {
	removeNftGate(s)
	work()
	s.Run("systemctl", "start", templates.GateUnit)
}

func handshakes(s *harness.Server, from testhost.Place, address string) bool {
	conn, err := s.From(from).Dial("tcp", address, dropPatience)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestUFWJudgesOurBridge(t *testing.T) {
	s := deployed(t)
	s.WaitServing()
	s.Run("docker", "run", "--detach", "--name=bystander", "--publish=9000:80", "busybox:local", "httpd", "-f")
	requireUFWAlone := func(when string) {
		t.Helper()
		awaitJumpFirst(s)
		withoutNftGate(s, func() {
			requirePeer(t, s, proxyAddress)
			if handshakes(s, testhost.LAN, harness.Web) || handshakes(s, testhost.LAN, harness.WebContainer) {
				t.Fatalf("UFW lets the LAN in %s", when)
			}
			s.Eventually("another bridge is left alone "+when, func() bool { return handshakes(s, testhost.LAN, "192.168.77.10:9000") })
		})
	}
	withoutNftGate(s, func() {
		s.Run("iptables", "-D", "FORWARD", "-j", "switchgate")
		s.Eventually("the LAN connects without our jump", func() bool { return handshakes(s, testhost.LAN, harness.Web) })
	})
	requireUFWAlone("at first")

	s.Run("ufw", "reload")
	requireUFWAlone("after ufw reload")

	whole := s.Run("iptables", "-S")
	for _, edit := range []string{"-I switchgate -j ACCEPT", "-F switchgate-ufw", "-D FORWARD -j switchgate", "-A FORWARD -j switchgate"} {
		s.Shell("iptables " + edit)
		s.Eventually("the guard undoes iptables "+edit, func() bool { return s.Run("iptables", "-S") == whole })
	}
	s.Run("iptables", "-I", "FORWARD", "-i", "eth0", "-j", "ACCEPT")
	requireUFWAlone("after another program has put itself first")
	requireMention(t, []string{unitJournal(s, templates.GateUnit)}, `rewrote the FORWARD jump to UFW after a change by "iptables"`)
	s.Run("iptables", "-D", "FORWARD", "-i", "eth0", "-j", "ACCEPT")

	s.Shell(`iptables-restore --noflush <<<"$1"`, privateRangesBlock)
	theirs := s.Run("iptables", "-S", "DOCKER-USER")
	requireUFWAlone("beside a ufw-docker block")
	requireSame(t, "DOCKER-USER", theirs, s.Run("iptables", "-S", "DOCKER-USER"))

	s.Shell(`iptables -F DOCKER-USER && iptables -A DOCKER-USER -s "$1" -j DROP`, proxyAddress)
	s.Eventually("a ban in DOCKER-USER holds for an admitted peer", func() bool { return !handshakes(s, testhost.Proxy, harness.Web) })

	s.Shell(`iptables -F DOCKER-USER && iptables -D FORWARD -j DOCKER-USER`)
	s.Eventually("DOCKER-USER can be deleted", func() bool { return s.Try("iptables", "-X", "DOCKER-USER").Status == 0 })
	requireUFWAlone("with no DOCKER-USER")
}

func TestRevocationGoesOnWhenIptablesCannotReadItsTable(t *testing.T) {
	s := deployed(t)
	s.WaitServing()
	requirePeer(t, s, proxyAddress)
	s.Shell(`nft add rule ip filter FORWARD ct mark 7 counter`)
	s.SetPeer("100.64.0.21")
	if c := tryChange(s, "install-web-gate"); c.Status != 1 || !c.Has("iptables-unreadable") || c.Has("ufw-inactive") {
		t.Fatal(c.Result)
	}
	if handshakes(s, testhost.Proxy, harness.Web) {
		t.Fatal("the revoked peer still connects")
	}
	if _, outcome := readStatus(s); !outcome.Has("iptables-unreadable") || outcome.Has("docker-rules-gone") {
		t.Fatal(outcome.Result)
	}
	s.Shell(`nft delete rule ip filter FORWARD handle "$(nft -a list chain ip filter FORWARD | awk '/ct mark/ { print $NF }')" && ufw reload`)
	awaitJumpFirst(s)
	s.MustSwitchgate("status")
}
