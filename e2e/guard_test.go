package e2e

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/templates"
)

const (
	gateTable = "inet switchgate"
	// webChain and proxySet are where the example's table admits the proxy. A set is named by its contents.
	webChain = "to/tcp/8081/switchyard"
	proxySet = "peers/switchyard/1/0"
	// admitStranger is a script that edits the table, which is $2.
	admitStranger = `nft add element $2 ` + proxySet + ` '{ 100.64.0.66 }'`
)

func listGateTable(s *harness.Server) string {
	return s.Try("nft", "--stateless", "list table "+gateTable).Stdout
}

// setsAndChains sorts a listing's blocks, which nft prints in the order that they were made.
func setsAndChains(listing string) []string {
	_, body, _ := strings.Cut(strings.TrimSuffix(listing, "\n}\n"), "\n")
	return slices.Sorted(strings.SplitSeq(body, "\n\n"))
}

func unitJournal(s *harness.Server, unit string) string {
	return s.Run("journalctl", "--boot", "--output=cat", "--unit", unit)
}

// guardFigure adds up a field of the guard's status files, which pattern names.
func guardFigure(t testing.TB, s *harness.Server, pattern, field string) (sum int) {
	for line := range strings.Lines(s.Shell(`cat /proc/$1/$2`, guardPID(s), pattern)) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasSuffix(fields[0], field+":") {
			value, _ := strconv.Atoi(fields[1])
			sum += value
		}
	}
	if sum == 0 {
		t.Fatalf("the guard has no %s", field)
	}
	return sum
}

// awaitIdleGuard returns after a second and a half in which no thread of the guard woke up.
func awaitIdleGuard(t testing.TB, s *harness.Server) {
	s.Eventually("the guard is idle", func() bool {
		before := guardFigure(t, s, "task/*/status", "ctxt_switches")
		time.Sleep(1500 * time.Millisecond)
		return guardFigure(t, s, "task/*/status", "ctxt_switches") == before
	})
}

func TestGuard(t *testing.T) {
	server := deployed(t)
	golden, err := os.ReadFile("testdata/gate.nft")
	if err != nil {
		t.Fatal(err)
	}
	requireSame(t, "the table as nft prints it", string(golden), listGateTable(server))
	firstPID := guardPID(server)

	for name, edit := range map[string]string{
		"an inserted rule":   "insert rule TABLE prerouting accept",
		"an anonymous set":   "insert rule TABLE CHAIN ip saddr { 100.64.0.66, 192.168.77.66 } accept",
		"a flushed chain":    "flush chain TABLE CHAIN",
		"an added element":   "add element TABLE SET { 100.64.0.66 }",
		"a deleted element":  "delete element TABLE to/tcp { 8081 }",
		"a flushed set":      "flush set TABLE SET",
		"the dormant flag":   "add table TABLE { flags dormant; }",
		"a drop policy":      "add chain TABLE forward { policy drop; }",
		"an extra chain":     "add chain TABLE extra { type filter hook input priority 0; }",
		"a renamed chain":    "rename chain TABLE CHAIN other",
		"a verdict map":      "add map TABLE routes { type inet_service : verdict; elements = { 80 : jump CHAIN }; }",
		"a deleted table":    "delete table TABLE",
		"a table of its own": "delete table TABLE; add table TABLE; add chain TABLE prerouting { type nat hook prerouting priority -150; }",
	} {
		t.Run("repairs "+name, func(t *testing.T) {
			s := server.With(t)
			const logged = `repaired the gate after a change by "nft" (pid `
			before := strings.Count(unitJournal(s, templates.GateUnit), logged)
			s.Run("nft", strings.NewReplacer("TABLE", gateTable, "CHAIN", webChain, "SET", proxySet).Replace(edit))
			s.Eventually("the guard names the author", func() bool { return strings.Count(unitJournal(s, templates.GateUnit), logged) > before })
			requireSame(t, "the table", setsAndChains(string(golden)), setsAndChains(listGateTable(s)))
		})
	}
	t.Run("holds a table that nobody can edit", func(t *testing.T) {
		if result := server.With(t).Try("nft", "flush chain "+gateTable+".held "+webChain); !strings.Contains(result.Stderr, "not permitted") {
			t.Fatal(result)
		}
	})
	t.Run("is small and idle", func(t *testing.T) {
		s := server.With(t)
		requireSame(t, "the guard's process", firstPID, guardPID(s))
		awaitIdleGuard(t, s)
		if peak := guardFigure(t, s, "status", "VmHWM"); peak >= 20<<10 {
			t.Fatalf("the guard has taken %d KiB", peak)
		}
	})
	t.Run("has sound units", func(t *testing.T) {
		s := server.With(t)
		verified := s.Try("systemd-analyze", "verify", "--man=no", templates.GateUnit, templates.RecoverUnit, templates.StackUnit("switchyard"), "docker.service")
		if verified.Status != 0 || verified.Stdout+verified.Stderr != "" {
			t.Errorf("systemd-analyze verify: %v", verified)
		}
		t.Log(s.Shell(`systemd-analyze security --threshold=25 "$1" | tail -n 1`, templates.GateUnit))
	})
}

func TestGuardAtBootWithDamagedState(t *testing.T) {
	s := deployed(t)
	const fallback = "/etc/switchgate/switchyard.closed.json"
	s.Run("docker", "run", "--detach", "--init", "--name=bystander", "--restart=always", "busybox:local", "sleep", "1000d")
	requireBystander := func() {
		s.Eventually("the bystander runs", func() bool { return s.Containers()["bystander"].Status == "running" })
	}
	requireGated(t, s, "at first")
	// With UFW off, only nft keeps anyone out.
	s.Run("ufw", "disable")
	probes := startBarrage(s)

	s.Shell(`mkdir "/etc/systemd/system/$1.d" && printf '[Service]\nExecStart=\nExecStart=/bin/false\nRestart=no\n' >"/etc/systemd/system/$1.d/broken.conf"`, templates.GateUnit)
	s.Reboot()
	requireGated(t, s, "when the gate unit fails at boot")
	s.Shell(`rm -r "/etc/systemd/system/$1.d"`, templates.GateUnit)

	s.WriteFile(stateDir+"/state.json", "damaged", 0o600)
	s.Reboot()
	requireBystander()
	requireSame(t, "containers that run unchecked", "bystander", s.Run("docker", "ps", "--format={{.Names}}"))
	// The stack's unit starts nothing without its state, and the closed gate needs something to stand in front of.
	s.Shell(`mkdir -p "$1" && docker start switchyard-web-1 switchyard-api-1`, templates.LatchDir("switchyard"))
	s.WaitServing()
	requireSame(t, "who connects behind the closed fallback", nil, s.WhoConnects())
	requireMention(t, []string{unitJournal(s, templates.GateUnit)}, "switchyard is closed to everyone")
	mustRefuse(t, s, "state-damaged", "status")
	probes.requireNoneConnects(t, s, "behind the closed fallback")

	requireHeldBack := func() string {
		s.WriteFile(stateDir+"/state.json", "damaged", 0o600)
		s.WriteFile(fallback, "damaged", 0o600)
		s.Reboot()
		s.Eventually("Docker is held back", func() bool { return strings.Contains(unitJournal(s, "docker.service"), "Docker is held back") })
		if s.Try("pidof", "dockerd").Status == 0 {
			t.Fatal("Docker runs with no gate")
		}
		return unitJournal(s, "docker.service")
	}
	s.Run("ufw", "--force", "enable")
	requireMention(t, []string{requireHeldBack()}, "sudo switchgate up --force")
	mustChange(t, s, "up", "--force")
	requireBystander()
	requireGated(t, s, "after the recovery")
	s.MustSwitchgate("status")
	probes.requireNoneConnects(t, s, "through the recovery")
	probes.stop()

	requireHeldBack()
	mustChange(t, s, "uninstall", "--force", "--stack", "switchyard")
	s.Run("systemctl", "start", "docker")
	requireBystander()
}
