package e2e

import (
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
	"switchgate/templates"
)

// barrage is a stranger and a LAN neighbour, each trying the web port and the host port 1,000 times a second, and a container's own address.
type barrage map[string]*harness.Probe

func startBarrage(s *harness.Server) barrage {
	b := barrage{}
	for _, place := range []testhost.Place{testhost.Stranger, testhost.LAN} {
		for address, perSecond := range map[string]int{harness.Web: 1000, harness.Model: 1000, harness.WebContainer: 250} {
			b[string(place)+" -> "+address] = s.Probe(s.From(place), address, perSecond)
		}
	}
	return b
}

func (b barrage) requireAllConnect(s *harness.Server, when string) {
	for path, probe := range b {
		s.Eventually(path+" connects "+when, func() bool { return probe.Tally().Connected > 0 })
	}
}

// requireNoneConnects lets every probe make more attempts than can still be under way.
func (b barrage) requireNoneConnects(t *testing.T, s *harness.Server, when string) {
	t.Helper()
	until := map[string]int{}
	for path, probe := range b {
		until[path] = probe.Tally().Attempts + 75
	}
	for path, probe := range b {
		s.Eventually(path+" goes on", func() bool { return probe.Tally().Attempts >= until[path] })
	}
	for path, probe := range b {
		if tally := probe.Tally(); tally.Connected > 0 {
			t.Fatalf("%s connected %d times in %d, %s", path, tally.Connected, tally.Attempts, when)
		}
	}
}

func (b barrage) stop() (attempts int) {
	stopped := make(chan harness.Tally)
	for _, probe := range b {
		go func() { stopped <- probe.Stop() }()
	}
	for range b {
		attempts += (<-stopped).Attempts
	}
	return attempts
}

func guardPID(s *harness.Server) string {
	return s.Run("systemctl", "show", "--value", "--property=MainPID", templates.GateUnit)
}

func killGuard(s *harness.Server) {
	old := guardPID(s)
	s.Run("kill", "-KILL", old)
	s.Eventually("systemd has restarted the guard", func() bool {
		return guardPID(s) != old && s.Try("systemctl", "is-active", templates.GateUnit).Status == 0
	})
}

// restartDocker forgets earlier starts, of which Docker's unit allows three a minute.
func restartDocker(s *harness.Server) {
	s.Shell(`systemctl reset-failed docker.service && systemctl restart docker.service`)
	settleSystemd(s)
}

func TestGateHoldsThroughEveryEvent(t *testing.T) {
	t.Parallel()
	s := harness.Up(t)
	s.Compose("up", "--detach")
	s.WaitServing()
	s.Run("ufw", "disable")
	control := startBarrage(s)
	control.requireAllConnect(s, "without the gate")
	control.stop()
	s.Run("ufw", "--force", "enable")
	installBoth(t, s)

	run := func(args ...string) func() { return func() { s.Run(args...) } }
	probes := startBarrage(s)
	// UFW stays off from the second event on, so that it cannot cover for the gate.
	for _, event := range []struct {
		name   string
		happen func()
	}{
		{"ufw reload", run("ufw", "reload")},
		{"ufw disable", run("ufw", "disable")},
		{"a killed guard", func() { killGuard(s) }},
		{"a restarted gate unit", run("systemctl", "restart", templates.GateUnit)},
		{"iptables -F", run("iptables", "-F")},
		{"nft flush ruleset", run("nft", "flush", "ruleset")},
		{"twenty flushes in a row", func() { s.Shell(`for _ in {1..20}; do nft flush ruleset; done`) }},
		{"a restart of nftables", run("systemctl", "restart", "nftables")},
		{"a restart of Docker", func() { restartDocker(s); s.WaitServing() }},
		{"a boot with nftables enabled", func() { s.Run("systemctl", "enable", "--no-reload", "nftables"); s.Reboot(); s.WaitServing() }},
	} {
		event.happen()
		probes.requireNoneConnects(t, s, "through "+event.name)
	}
	requireGated(t, s, "after it all")

	// The same probes are still able to show a leak.
	removeNftGate(s)
	probes.requireAllConnect(s, "once the gate is taken away")
	t.Logf("%d attempts", probes.stop())
}
