package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"switchgate/e2e/harness"
)

const (
	shellGate  = benchTools + "/shell-gate"
	shellRival = "shell script"
	// Each round boots new servers, so that a first install finds nothing installed or loaded.
	// What can be repeated on one server is.
	benchRounds, benchRepeats = 5, 3
)

func BenchmarkInstallWebGate(b *testing.B) {
	var table speedTable
	first := table.add("install-web-gate, first", shellRival, speedGoal{timesFaster: 5})
	noOp := table.add("install-web-gate, no-op", shellRival, speedGoal{timesFaster: 5})
	change := table.add("install-web-gate, peer change", shellRival, speedGoal{timesFaster: 10})
	rollback := table.add("rollback of a peer change", shellRival, speedGoal{timesFaster: 10})

	inRounds(b, benchRounds, func(r *benchRound) {
		ours, theirs := r.server(), r.server()
		raceAgainst(first, ours.timeChange, "install-web-gate", theirs, shellGate)
		for range benchRepeats {
			racePeerChange(ours, theirs, noOp, change, rollback)
		}
		if r.number == 0 {
			requireSameJob(ours, theirs)
		}
	})
	table.print()
}

func racePeerChange(ours, theirs timedServer, noOp, change, rollback *speedRow) {
	setPeer := func(address string) {
		ours.SetPeer(address)
		theirs.SetPeer(address)
	}
	raceAgainst(noOp, ours.timeNoOp, "install-web-gate", theirs, shellGate)
	setPeer("100.64.0.21")
	raceAgainst(change, ours.timeChange, "install-web-gate", theirs, shellGate)
	setPeer("100.64.0.20")
	raceAgainst(rollback, ours.timeChange, "rollback", theirs, shellGate)
}

// requireSameJob shows that the race was fair: both gates admit exactly the intended peers.
func requireSameJob(servers ...timedServer) {
	for _, s := range servers {
		s.Compose("up", "--detach")
		s.WaitServing()
		if got := s.WhoConnects(); !slices.Equal(got, harness.GatedAccess()) {
			s.b.Fatalf("a gate that was timed admits %q", got)
		}
	}
}

func BenchmarkManySources(b *testing.B) {
	var table speedTable
	for _, count := range []int{100, 1000, 10000} {
		first := table.add(fmt.Sprint(count, " sources, first"), shellRival, speedGoal{timesFaster: 100})
		noOp := table.add(fmt.Sprint(count, " sources, no-op"), "", speedGoal{})
		change := table.add(fmt.Sprint(count, " sources, one changed"), "", speedGoal{})
		// The example's proxy is one source. The last address is the spare that a change brings in.
		addresses := scatteredPeers(count)
		before, after := addresses[:count-1], addresses[1:]

		inRounds(b, benchRounds, func(r *benchRound) {
			// The script needs a ufw call for each source, so once is enough, and more sources are too many.
			if count == 100 && r.number == 2 {
				first.addTheirs(r.server().time(append([]string{shellGate}, before...)...))
			}
			ours := r.server()
			allowOnWeb(ours.Server, before)
			first.addOurs(ours.timeChange("install-web-gate"))
			noOp.addOurs(ours.timeNoOp("install-web-gate"))
			allowOnWeb(ours.Server, after)
			change.addOurs(ours.timeChange("install-web-gate"))
		})
	}
	table.print()
}

// scatteredPeers returns tailnet addresses that are no neighbour's, and that no range can merge.
func scatteredPeers(count int) []string {
	var peers []string
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(1 << 20)[:count] {
		peers = append(peers, netip.AddrFrom4([4]byte{100, 96 + byte(n>>15), byte(n >> 7), byte(n << 1)}).String())
	}
	return peers
}

func allowOnWeb(s *harness.Server, sources []string) {
	const overlay = `services:
  web:
    x-switchgate:
      allow:
        - port: ${WEB_PORT}
          from: [%s]
`
	s.WriteFile(harness.StackDir+"/switchgate.yaml", fmt.Sprintf(overlay, strings.Join(sources, ", ")), 0o644)
}

func BenchmarkRunningStack(b *testing.B) {
	var table speedTable
	first := table.add("install-systemd, first", "compose up --wait, daemon-reload", speedGoal{shareOfTime: 1.3})
	noOp := table.add("install-systemd, no-op", "compose up", speedGoal{shareOfTime: 0.6})
	status := table.add("status", "ufw status", speedGoal{shareOfTime: 0.5})
	gateNoOp := table.add("install-web-gate, no-op, running", shellRival, speedGoal{timesFaster: 5})
	change := table.add("peer change, running", shellRival, speedGoal{timesFaster: 10})
	rollback := table.add("its rollback, running", shellRival, speedGoal{timesFaster: 10})
	history := table.add("history", "", speedGoal{})
	smoke := table.add("smoke", "", speedGoal{})
	uninstall := table.add("uninstall", "compose down", speedGoal{})

	inRounds(b, benchRounds, func(r *benchRound) {
		ours, theirs := r.server(), r.server()
		ours.timeChange("install-web-gate")
		theirs.time(shellGate)
		raceAgainst(first, ours.timeChange, "install-systemd", theirs, "sh", "-c", "docker compose up --detach --wait && systemctl daemon-reload")
		smoke.addOurs(ours.timeNoOp("smoke"))
		for range benchRepeats {
			raceAgainst(noOp, ours.timeNoOp, "install-systemd", theirs, "docker", "compose", "up", "--detach")
			raceAgainst(status, ours.timeNoOp, "status", theirs, "ufw", "status")
			racePeerChange(ours, theirs, gateNoOp, change, rollback)
			history.addOurs(ours.timeNoOp("history"))
		}
		raceAgainst(uninstall, ours.timeChange, "uninstall", theirs, "docker", "compose", "down")
	})
	table.print()
}
