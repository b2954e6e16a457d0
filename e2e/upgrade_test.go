package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// firstVersion is the commit that has a table for each stack, and wrote the first state.
const firstVersion = "f2a352a"

// buildCommit returns the program as a commit of this repository builds it.
func buildCommit(t *testing.T, commit string) string {
	t.Helper()
	dir := t.TempDir()
	// The checkout may belong to the user who ran sudo.
	git := []string{"-c", "safe.directory=*", "-C", checkoutPath(t, ".")}
	if exec.Command("git", append(git, "cat-file", "-e", commit)...).Run() != nil {
		t.Skipf("this checkout's history does not have %s; `git fetch --unshallow` gets it", commit)
	}
	outputOf(t, "git", append(git, "archive", "--output", filepath.Join(dir, "source.tar"), commit)...)
	outputOf(t, "tar", "-C", dir, "-xf", filepath.Join(dir, "source.tar"))
	outputOf(t, "env", "CGO_ENABLED=0", "go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "built", "./cmd/switchgate")
	program, err := os.ReadFile(filepath.Join(dir, "built"))
	if err != nil {
		t.Fatal(err)
	}
	return string(program)
}

// installedByFirstVersion has the example with three generations, and a door with a change that is not confirmed.
// Only the program on the PATH is new, as after a package upgrade.
func installedByFirstVersion(t *testing.T, oldProgram string) (example inDir, d door) {
	s := harness.Up(t)
	program := s.Shell("command -v switchgate")
	newProgram := s.ReadFile(program)
	s.WriteFile(program, oldProgram, 0o755)

	example = inDir{s, t, harness.StackDir}
	s.SetPeer(strangerAddress)
	example.install()
	s.SetPeer(proxyAddress)
	example.must("install-web-gate")
	editFile(t, s, composeFile, firstCommand, secondCommand)
	example.install()
	d = newDoor(t, s, "door", 9000, proxyAddress)
	d.install()
	d.admit(proxyAddress, strangerAddress)
	d.must("install-web-gate", "--confirm-within=1h")
	settleSystemd(s)
	requireMention(t, []string{s.Run("nft", "list", "tables")}, "switchgate-door.held")

	s.WriteFile(program, newProgram, 0o755)
	return example, d
}

func TestUpgradeFromTheFirstVersion(t *testing.T) {
	oldProgram := buildCommit(t, firstVersion)
	t.Parallel()

	t.Run("by repair", func(t *testing.T) {
		t.Parallel()
		example, d := installedByFirstVersion(t, oldProgram)
		s := example.Server
		requireGated(t, s, "before the upgrade")
		containers, generations := s.Containers(), readHistory(s, "--stack=switchyard")
		requireMention(t, []string{mustRefuse(t, s, "drift", "status").Stdout}, "sudo switchgate repair")
		strangers := startBarrage(s)
		admitted := s.Probe(s.From(testhost.Proxy), harness.Web, 200)

		mustChange(t, s, "repair")
		if status := s.MustSwitchgate("status"); len(status.Findings) > 0 {
			t.Fatal(status.Result)
		}
		// On a busy machine the example's server falls behind, and its own short queue drops what the gate has let in.
		tally, overflows := admitted.Stop(), listenOverflows(s, "switchyard-web-1")
		if tally.Connected+overflows < tally.Attempts {
			t.Errorf("the admitted peer saw an outage: %+v", tally)
		}
		strangers.requireNoneConnects(t, s, "through the upgrade")
		strangers.stop()
		requireSame(t, "our tables", "table inet switchgate\ntable inet switchgate.held", s.Shell("nft list tables | grep switchgate | sort"))
		requireSame(t, "the containers", containers, s.Containers())
		requireSame(t, "space is set aside for a closing", true, s.Exists("/var/lib/switchgate/door/reserve"))
		requireSame(t, "the history", generations, readHistory(s, "--stack=switchyard"))
		requireGated(t, s, "after the upgrade")
		d.require("with its change still waiting", proxyAddress, strangerAddress)

		mustChange(t, s, "rollback", "--stack=switchyard", "--to=1")
		requirePeer(t, s, strangerAddress)
		requireMention(t, []string{s.Run("docker", "ps", "--no-trunc", "--filter=name=switchyard-other")}, firstCommand)
		s.Reboot()
		d.awaitCleanStatus()
		d.require("once its change is reverted", proxyAddress)
	})

	t.Run("by a revocation", func(t *testing.T) {
		t.Parallel()
		example, d := installedByFirstVersion(t, oldProgram)
		containers := example.Containers()
		d.must("confirm", "--stack=door")
		d.admit(strangerAddress)
		d.must("install-web-gate")
		d.require("after the upgrade", strangerAddress)
		requireGated(t, example.Server, "after the upgrade")
		example.MustSwitchgate("status")
		requireSame(t, "the containers", containers, example.Containers())
	})
}

func listenOverflows(s *harness.Server, container string) int {
	count, _ := strconv.Atoi(s.Shell(`nsenter --target "$(docker inspect --format '{{.State.Pid}}' "$1")" --net nstat --ignore --noupdate --zeros TcpExtListenOverflows |
		awk '/Overflows/ {print $2}'`, container))
	return count
}
