package harness

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/testhost"
)

// handWrittenGate admits what the example should, so these tests do not depend on the installers.
const handWrittenGate = `table inet by_hand {
	chain prerouting {
		type filter hook prerouting priority raw
		iifname tailscale0 ip saddr 100.64.0.20 ip daddr 100.64.0.10 tcp dport 8081 accept
		ip daddr 100.64.0.10 tcp dport 8081 drop
		iifname != switchyard0 ip daddr 172.31.250.0/24 drop
	}
	chain output {
		type filter hook output priority raw
		ip daddr 100.64.0.10 tcp dport 8081 drop
	}
}`

func closeByHand(s *Server) {
	s.WriteFile("/root/gate.nft", handWrittenGate, 0o600)
	s.Shell("nft -f /root/gate.nft; ufw allow in on switchyard0 from 172.31.250.4 to any port 11435 proto tcp")
}

func upAndServing(t *testing.T) *Server {
	t.Helper()
	s := Up(t)
	s.Compose("up", "--detach")
	s.WaitServing()
	return s
}

func TestStockDockerLetsEveryonePastUFW(t *testing.T) {
	t.Parallel()
	s := upAndServing(t)
	if status := s.Run("ufw", "status", "verbose"); !strings.Contains(status, "deny (incoming)") {
		t.Fatalf("UFW should deny by default:\n%s", status)
	}

	began := time.Now()
	open := s.WhoConnects()
	t.Logf("after %v: %q", time.Since(began), open)
	for _, path := range []string{
		"stranger -> web as 100.64.0.66",
		"lan -> web as 192.168.77.66",
		"lan -> api-container as 192.168.77.66",
	} {
		if !slices.Contains(open, path) {
			t.Errorf("%q is missing from %q", path, open)
		}
	}

	closeByHand(s)
	if diff := cmp.Diff(GatedAccess(), s.WhoConnects()); diff != "" {
		t.Errorf("with a gate (-want +got):\n%s", diff)
	}
}

func TestProbeSeesALeakAcrossAReboot(t *testing.T) {
	t.Parallel()
	s := upAndServing(t)
	probeAWhile := func() *Probe {
		probe := s.Probe(s.From(testhost.Stranger), Web, 1000)
		s.Eventually("200 attempts are made", func() bool { return probe.Tally().Attempts >= 200 })
		return probe
	}

	if tally := probeAWhile().Stop(); tally.Connected == 0 {
		t.Fatalf("with no gate: %+v", tally)
	}
	closeByHand(s)
	if tally := probeAWhile().Stop(); tally.Connected != 0 {
		t.Fatalf("with a gate: %+v", tally)
	}

	began := time.Now()
	probe := probeAWhile()
	s.Reboot() // nothing loads the gate again, and Docker restarts the containers
	s.Eventually("the stranger gets in", func() bool { return probe.Tally().Connected > 0 })
	elapsed := time.Since(began)
	tally := probe.Stop()
	t.Logf("%+v in %v", tally, elapsed)
	if rate := float64(tally.Attempts) / elapsed.Seconds(); rate < 700 {
		t.Errorf("%.0f attempts a second, want about 1000", rate)
	}
	if Visit(s.From(testhost.Server), "127.0.0.1:11435").SeenAs == "" {
		t.Error("the model server did not come back")
	}
}

func TestSnapshotSeesChangesAndNotTraffic(t *testing.T) {
	t.Parallel()
	s := upAndServing(t)
	before := s.Snapshot()
	s.WhoConnects()
	if diff := cmp.Diff(before, s.Snapshot()); diff != "" {
		t.Fatalf("traffic changed the snapshot:\n%s", diff)
	}

	for _, change := range []struct {
		script    string
		onlyTimes bool
	}{
		{"touch /etc/ufw/user.rules", true},
		{"echo >>/etc/ufw/user.rules", false},
		{"chown 1500 /srv/switchyard/data", false},
		{"mkdir /var/lib/switchgate", false},
		{"nft add table inet extra", false},
		{"ip6tables -A INPUT -p tcp --dport 9 -j DROP", false},
		{"docker restart --time 0 switchyard-other-1", false},
	} {
		s.Shell(change.script)
		after := s.Snapshot()
		if cmp.Equal(before, after) {
			t.Errorf("%s: not seen", change.script)
		}
		if same := cmp.Equal(before.WithoutFileTimes(), after.WithoutFileTimes()); same != change.onlyTimes {
			t.Errorf("%s: equal without file times is %v", change.script, same)
		}
		before = after
	}
}

func TestCommandsAreInstalledAndDecoded(t *testing.T) {
	t.Parallel()
	s := Up(t)
	for _, link := range []string{"install-web-gate", "install-systemd", "production-config-check"} {
		if target := s.Shell(`readlink -f "$(command -v "$1")"`, link); target != binDir+"/switchgate" {
			t.Errorf("%s leads to %s", link, target)
		}
	}
	if outcome := s.Switchgate("--no-such-flag"); outcome.OK || outcome.Status != 2 || !outcome.Findings.Blocks() {
		t.Errorf("a usage error decodes as %v", outcome)
	}
	s.MustSwitchgate("production-config-check")
}
