package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// door is a small stack whose one port the two tailnet neighbours may be admitted to.
type door struct {
	inDir
	name string
	port int
}

const slowService = `services: {slow: {image: "busybox:local", init: true, command: sleep 1000d, healthcheck: {test: [CMD, "true"], interval: 1h}}}`

func newDoor(t *testing.T, s *harness.Server, name string, port int, peers ...string) door {
	d := door{inDir{s, t, "/opt/" + name}, name, port}
	d.admit(peers...)
	return d
}

// openDoor is an installed door on a server of its own.
func openDoor(t *testing.T, peers ...string) door {
	t.Helper()
	t.Parallel()
	d := newDoor(t, harness.UpEmpty(t), "door", 9000, peers...)
	d.install()
	settleSystemd(d.Server)
	d.require("at first", peers...)
	return d
}

// admit edits the stack's files, and nothing else.
func (d door) admit(peers ...string) {
	smallStack(d.t, d.Server, d.name, d.port, "["+strings.Join(peers, ", ")+"]", "")
}

func (d door) address() string { return fmt.Sprintf("100.64.0.10:%d", d.port) }

func (d door) start(args ...string) *testhost.Process {
	command := d.Command(args...)
	command.Dir = d.dir
	return d.Start(command)
}

var tailnetNeighbours = map[string]testhost.Place{proxyAddress: testhost.Proxy, strangerAddress: testhost.Stranger}

func (d door) opensTo(peer string) bool {
	return handshakes(d.Server, tailnetNeighbours[peer], d.address())
}

// require gives the peers time to get in. The others must be out at once.
func (d door) require(when string, peers ...string) {
	d.t.Helper()
	for peer := range tailnetNeighbours {
		if !slices.Contains(peers, peer) && d.opensTo(peer) {
			d.t.Fatalf("%s reaches %s %s", peer, d.name, when)
		}
	}
	for _, peer := range peers {
		d.Eventually(peer+" reaches "+d.name+" "+when, func() bool { return d.opensTo(peer) })
	}
}

func (d door) awaitClosed(peer string, within time.Duration) {
	d.t.Helper()
	for deadline := time.Now().Add(within); d.opensTo(peer); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.t.Fatalf("%s still reaches %s", peer, d.name)
		}
	}
}

func (d door) awaitCleanStatus() {
	d.Eventually("status is clean", func() bool { status := d.try("status"); return status.OK && !status.Has("in-progress") })
}

// startSlowInstall holds the stack's lock until it is interrupted.
func (d door) startSlowInstall() *testhost.Process {
	d.WriteFile(d.dir+"/compose.override.yaml", slowService, 0o644)
	d.must("install-web-gate")
	process := d.start("install-systemd")
	d.Eventually("the slow service runs", func() bool { return strings.Contains(d.Run("docker", "ps"), "health: starting") })
	return process
}

// freezeDocker has the daemon accept requests and answer none, until the result is called.
func freezeDocker(s *harness.Server) (thaw func()) {
	pid := s.Shell("cat /run/docker.pid")
	s.Run("kill", "-STOP", pid)
	return func() { s.Run("kill", "-CONT", pid) }
}

// neverAgain returns a check that the peer has not connected once since this call.
func (d door) neverAgain(peer string) func(when string) {
	probe := d.Probe(d.From(tailnetNeighbours[peer]), d.address(), 200)
	return func(when string) {
		d.t.Helper()
		if tally := probe.Tally(); tally.Connected > 0 {
			d.t.Fatalf("%s got back in %s: %+v", peer, when, tally)
		}
	}
}

// generous is far longer than a closing takes, and far shorter than what it must not wait for.
const generous = 20 * time.Second

func TestRevocationDoesNotWaitForAnotherRun(t *testing.T) {
	d := openDoor(t, proxyAddress, strangerAddress)
	slow := d.startSlowInstall()
	d.admit(proxyAddress)
	revocation := d.start("install-web-gate")
	d.awaitClosed(strangerAddress, generous)
	requireOut := d.neverAgain(strangerAddress)

	// Neither the death of the run that revoked, nor the undo of the one that it waited for, nor a boot takes it back.
	revocation.Kill()
	slow.Signal(syscall.SIGTERM)
	slow.Wait()
	d.awaitCleanStatus()
	d.Reboot()
	d.require("after a boot", proxyAddress)
	requireOut("since the revocation")

	d.must("rollback")
	d.require("after a rollback", proxyAddress, strangerAddress)
}

func TestWaitingRunDoesNotUndoALaterRevocation(t *testing.T) {
	d := openDoor(t, proxyAddress, strangerAddress)
	slow := d.startSlowInstall()
	d.WriteFile("/root/stale.log", "", 0o600)
	stale := d.Start(testhost.Command{Args: []string{"sh", "-c", "install-web-gate >>/root/stale.log 2>&1"}, Dir: d.dir})
	d.Eventually("the stale run has read the files, and waits", func() bool { return strings.Contains(d.ReadFile("/root/stale.log"), "waiting for another") })
	d.admit(proxyAddress)
	revocation := d.start("install-web-gate")
	d.awaitClosed(strangerAddress, generous)
	requireOut := d.neverAgain(strangerAddress)
	slow.Signal(syscall.SIGTERM)
	if outcome := d.Decode(revocation.Wait()); !outcome.OK {
		t.Fatal(outcome.Result)
	}
	if stale.Wait().Status != 0 {
		requireMention(t, []string{d.ReadFile("/root/stale.log")}, "[overtaken]")
	}
	d.awaitCleanStatus()
	d.require("after all three runs", proxyAddress)
	requireOut("since the revocation")
}

func TestHungDockerHoldsUpNoRevocationAndNoOtherStack(t *testing.T) {
	d := openDoor(t, proxyAddress, strangerAddress)
	other := newDoor(t, d.Server, "other", 9001, proxyAddress)
	other.install()
	thaw := freezeDocker(d.Server)
	stuck := d.start("install-systemd")

	other.admit(proxyAddress, strangerAddress)
	if c := other.must("install-web-gate"); !c.Has("docker-unread") {
		t.Fatal(c.Result)
	}
	other.require("while Docker hangs", proxyAddress, strangerAddress)
	select {
	case <-stuck.Done():
		t.Fatalf("nothing was hanging: %s", stuck.Wait())
	default:
		stuck.Kill()
	}

	d.admit(proxyAddress)
	revocation := d.start("install-web-gate")
	d.awaitClosed(strangerAddress, generous)
	requireOut := d.neverAgain(strangerAddress)
	revocation.Signal(syscall.SIGHUP)
	if outcome := d.Decode(revocation.Wait()); !outcome.Changed {
		t.Fatal(outcome.Result)
	}
	thaw()
	d.awaitCleanStatus()
	d.require("once Docker answers again", proxyAddress)
	requireOut("after the hang-up")
}

func TestRevocationOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := harness.UpEmpty(t)
	s.Shell("mkdir -m 700 /var/lib/switchgate; mount -t tmpfs -o size=2m,mode=700 none /var/lib/switchgate")
	fill := func() { s.Shell("cat /dev/zero >>/var/lib/switchgate/.filler 2>/dev/null || true") }
	d := newDoor(t, s, "door", 9000, proxyAddress, strangerAddress)
	d.install()
	d.require("at first", proxyAddress, strangerAddress)

	fill()
	d.admit(proxyAddress)
	d.must("install-web-gate")
	d.require("with the space that was set aside", proxyAddress)

	s.Run("rm", "--force", "/var/lib/switchgate/door/reserve")
	fill()
	d.admit("none")
	mustRefuseIn(t, d.inDir, "closing-unsaved", "install-web-gate")
	requireOut := d.neverAgain(proxyAddress)
	killGuard(s)
	s.Run("rm", "/var/lib/switchgate/.filler")
	d.must("repair")
	d.awaitCleanStatus()
	d.require("with room again")
	requireOut("while nothing could be stored")
}

func TestDeadlineDoesNotWaitForAnotherRun(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.admit(strangerAddress)
	d.WriteFile(d.dir+"/compose.override.yaml", slowService, 0o644)
	d.must("install-web-gate", "--confirm-within=10s")
	d.require("before the deadline", strangerAddress)
	slow := d.start("install-systemd")
	d.awaitClosed(strangerAddress, 10*time.Second+generous)
	d.require("after the deadline", proxyAddress)
	select {
	case <-slow.Done():
		t.Fatalf("no run held the stack: %s", slow.Wait())
	default:
		slow.Signal(syscall.SIGTERM)
	}
	d.awaitCleanStatus()
	d.require("once the slow run has ended", proxyAddress)
}

func TestLaterClosingOutlastsARevert(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.admit(proxyAddress, strangerAddress)
	d.must("install-web-gate", "--confirm-within=1h")
	d.admit(strangerAddress)
	d.must("install-web-gate")
	d.require("before the revert", strangerAddress)
	d.Reboot()
	d.awaitCleanStatus()
	d.require("after the revert")
	d.must("rollback")
	d.require("after a rollback", proxyAddress)
}

func TestForcedInstallOnDamagedStateStillReverts(t *testing.T) {
	d := openDoor(t, proxyAddress)
	d.WriteFile("/var/lib/switchgate/door/state.json", "damaged", 0o600)
	subnets := func() string { return d.Shell("nft list map inet switchgate subnets/24") }
	before := subnets()
	d.must("install-web-gate", "--force", "--confirm-within=5s")
	requireSame(t, "the gated subnets", before, subnets())
	d.require("before the deadline", proxyAddress)
	d.awaitClosed(proxyAddress, 5*time.Second+generous)
	d.awaitCleanStatus()
	d.require("after the revert")
}

func TestFailedFirstInstallKeepsItsGate(t *testing.T) {
	t.Parallel()
	d := newDoor(t, harness.UpEmpty(t), "door", 9000, proxyAddress)
	d.Shell(`cd "$1" && docker compose up --detach`, d.dir)
	d.require("with no gate", proxyAddress, strangerAddress)

	d.Shell("mount --bind /etc /etc; mount -o remount,bind,ro /etc")
	failed := d.try("install-web-gate")
	requireSame(t, "the exit status", 1, failed.Status)
	requireMention(t, failed.Notes, "would not survive a boot")
	d.require("after the failure", proxyAddress)

	d.Shell("umount --lazy /etc")
	d.must("uninstall")
	requireSame(t, "our tables", "", d.Shell("nft list tables | grep switchgate || true"))
}

func TestRefusedPortCancelsNoRevocationAndClosesNoOtherPeer(t *testing.T) {
	d := openDoor(t, proxyAddress, strangerAddress)
	newDoor(t, d.Server, "other", 9001, proxyAddress).must("install-web-gate")

	smallStack(t, d.Server, d.name, 9001, proxyOnly, "")
	requireSame(t, "a dry run foresees a change", true, d.try("install-web-gate", "--dry-run").Changed)
	d.require("after a dry run", proxyAddress, strangerAddress)
	mustRefuseIn(t, d.inDir, "port-clash", "install-web-gate")
	d.require("after a refused move", proxyAddress)
	d.must("rollback")
	d.require("after a rollback", proxyAddress, strangerAddress)

	smallStack(t, d.Server, d.name, d.port, proxyOnly, `  extra: {image: "busybox:local", ports: ["9001:80"], x-switchgate: {allow: [{port: 9001, from: any}]}}`)
	mustRefuseIn(t, d.inDir, "port-clash", "install-web-gate")
	d.require("after a refused addition", proxyAddress)
}

func TestWaitingRunYieldsToALaterOneThatChangesNothing(t *testing.T) {
	d := openDoor(t, proxyAddress)
	requireOut := d.neverAgain(strangerAddress)
	slow := d.startSlowInstall()
	startWaiting := func(log string) *testhost.Process {
		d.WriteFile(log, "", 0o600)
		process := d.Start(testhost.Command{Args: []string{"sh", "-c", "install-web-gate >>" + log + " 2>&1"}, Dir: d.dir})
		d.Eventually("the run waits", func() bool { return strings.Contains(d.ReadFile(log), "waiting for another") })
		return process
	}
	d.admit(proxyAddress, strangerAddress)
	mistake := startWaiting("/root/mistake.log")
	d.admit(proxyAddress)
	correction := startWaiting("/root/correction.log")
	slow.Signal(syscall.SIGTERM)
	requireSame(t, "the exit statuses", []int{1, 0}, []int{mistake.Wait().Status, correction.Wait().Status})
	requireOut("by the older run")
}

func TestPortThatPlainComposePublishesStaysGatedWhenThePolicyLeavesIt(t *testing.T) {
	t.Parallel()
	d := newDoor(t, harness.UpEmpty(t), "door", 9000, proxyAddress)
	d.must("install-web-gate")
	publishByHand := func(port int) door {
		moved := newDoor(t, d.Server, d.name, port, proxyAddress)
		moved.must("install-web-gate")
		d.Shell(`cd "$1" && docker compose up --detach`, d.dir)
		moved.require("on its new port", proxyAddress)
		return moved
	}
	second := publishByHand(9001)
	d.must("rollback")
	second.require("after a rollback")

	third := publishByHand(9002)
	d.Run("systemctl", "stop", "docker.socket", "docker")
	d.admit(proxyAddress)
	d.must("install-web-gate")
	d.Run("systemctl", "start", "docker")
	d.Eventually("the container is back", func() bool { return strings.Contains(d.Run("docker", "ps"), ":9002") })
	third.require("after a change while Docker was stopped")
}
