package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// faultyBinary is switchgate with the fault points that no release has.
var faultyBinary = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "switchgate-faults")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=faults", "-ldflags=-s -w", "-o", dir, "switchgate/cmd/switchgate")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "switchgate"))
})

// condition is all that an operator would call the state of the example.
type condition struct {
	Peer    string // empty when not installed
	Command string // of `other`; empty with no release
}

const (
	firstCommand  = "sleep 1000d"
	secondCommand = "sleep 999d"
	nobody        = "nobody"
)

// operation takes the host from one condition to the next.
type operation struct {
	name     string
	from, to condition
	args     []string
}

var (
	absent   = condition{}
	gateOnly = condition{Peer: proxyAddress}
	running  = condition{proxyAddress, firstCommand}
	repeered = condition{strangerAddress, firstCommand}
	// closed is where a change of the peer ends if it fails once the old one is revoked.
	closed  = condition{nobody, firstCommand}
	updated = condition{proxyAddress, secondCommand}

	operations = []operation{
		{"first gate", absent, gateOnly, []string{"install-web-gate"}},
		{"first release", gateOnly, running, []string{"install-systemd"}},
		{"peer change", running, repeered, []string{"install-web-gate"}},
		{"peer rollback", repeered, running, []string{"rollback"}},
		{"release change", running, updated, []string{"install-systemd"}},
		{"release rollback", updated, running, []string{"rollback"}},
		{"uninstall of a stack", running, absent, []string{"uninstall"}},
		{"uninstall of a gate", gateOnly, absent, []string{"uninstall"}},
	}
)

// subject is a server that is crashed again and again, while a neighbour that no generation admits keeps knocking.
type subject struct {
	*harness.Server
	t        *testing.T
	now      condition
	pristine harness.Snapshot
	compose  string
	probes   []*harness.Probe
}

func newSubject(t *testing.T) *subject {
	t.Helper()
	s := &subject{Server: harness.Up(t), t: t}
	s.compose = s.ReadFile(composeFile)
	s.Compose("up", "--detach")
	s.WaitServing()
	for _, address := range []string{harness.Web, harness.WebContainer} {
		requireSame(t, "the LAN neighbour connects to "+address+" with no gate", true, harness.Visit(s.From(testhost.LAN), address).Connected)
	}
	s.Compose("down")
	s.pristine = firewallAndFiles(s.Server)
	for _, address := range []string{harness.Web, harness.WebContainer} {
		s.probes = append(s.probes, s.Probe(s.From(testhost.LAN), address, 100))
	}
	return s
}

func (s *subject) requireNoLeak(when string) {
	s.t.Helper()
	for _, probe := range s.probes {
		if tally := probe.Tally(); tally.Connected > 0 {
			s.t.Fatalf("%s: the LAN neighbour got in: %+v", when, tally)
		}
	}
}

// configure edits the input files to ask for c.
func (s *subject) configure(c condition) {
	s.SetPeer(cmp.Or(c.Peer, proxyAddress))
	s.WriteFile(composeFile, strings.Replace(s.compose, firstCommand, cmp.Or(c.Command, firstCommand), 1), 0o644)
}

// prepare puts the host where op starts, with the history and the files that it needs.
func (s *subject) prepare(op operation) {
	if s.now != op.from {
		if op.from.Command == "" && s.now != absent {
			s.MustSwitchgate("uninstall")
		}
		if op.args[0] == "rollback" {
			s.install(op.to)
		}
		s.install(op.from)
	}
	s.configure(op.to)
}

func (s *subject) install(c condition) {
	s.configure(c)
	s.now = c
	if c.Peer != "" {
		s.MustSwitchgate("install-web-gate")
	}
	if c.Command != "" {
		s.MustSwitchgate("install-systemd")
	}
}

// observe reads the condition from the kernel and Docker, and checks that everything else agrees with it.
func (s *subject) observe(when string) condition {
	s.t.Helper()
	s.requireNoLeak(when)
	var c condition
	if !s.Exists(stateDir) {
		settleSystemd(s.Server)
		requireSame(s.t, when+": the host without the stack", s.pristine.Files, firewallAndFiles(s.Server).Files)
		requireSame(s.t, when+": leftovers", "", s.Shell("docker ps -aq; { nft list ruleset | grep switchgate; iptables-save | grep ufw-user.*switchyard; } || true"))
		return c
	}
	if status := s.Switchgate("status"); !status.OK {
		s.t.Fatalf("%s: %s\n%s", when, status.Result, s.Run("journalctl", "--lines=30", "--unit=switchgate*"))
	}
	c.Peer = cmp.Or(s.Shell(`nft list table $1 | grep -o 'elements = { 100\.[0-9.]*' | cut -d ' ' -f 4 || true`, gateTable), nobody)
	c.Command = strings.Trim(s.Run("docker", "ps", "--no-trunc", "--filter=name=^switchyard-other-1$", "--format={{.Command}}"), `"`)
	if c.Peer == nobody {
		requireSame(s.t, when+": a tailnet peer gets in", false, handshakes(s.Server, testhost.Proxy, harness.Web) || handshakes(s.Server, testhost.Stranger, harness.Web))
	} else if c.Command != "" {
		requirePeer(s.t, s.Server, c.Peer)
	}
	return c
}

func (s *subject) requireOldOrNew(op operation, when string) {
	s.t.Helper()
	// A first release stays, marked failed, once it has run on the example's data.
	if op.from == gateOnly && op.to == running && s.Switchgate("status").Has("release-failed") {
		s.MustSwitchgate("repair")
	}
	s.now = s.observe(when)
	changesPeer := op.from == repeered || op.to == repeered
	if s.now != op.from && s.now != op.to && (s.now != closed || !changesPeer) {
		s.t.Fatalf("%s: the host is at %+v, which is neither %+v nor %+v", when, s.now, op.from, op.to)
	}
}

// recover does what the next command does first.
func (s *subject) recover() { s.Run("switchgate", "unit", "recover") }

func TestFaultAtEveryStep(t *testing.T) {
	binary, err := faultyBinary()
	if err != nil {
		t.Fatal(err)
	}
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			t.Parallel()
			s := newSubject(t)
			s.WriteFile(s.Shell("command -v switchgate"), string(binary), 0o755)
			for point := 1; s.injectAt(op, point); point++ {
			}
		})
	}
}

// injectAt fails and then kills op at one point, and reports whether there are later points to try.
func (s *subject) injectAt(op operation, point int) bool {
	for _, fault := range []string{"fail", "kill"} {
		s.prepare(op)
		command := s.Command(op.args...)
		command.Env = []string{fmt.Sprintf("SWITCHGATE_FAULT=%s:%d", fault, point)}
		result := s.Exec(command)
		when := fmt.Sprintf("after %s at point %d", fault, point)
		switch {
		case result.Status == 0 && point == 1:
			s.t.Fatalf("no fault was injected: %s", result)
		case result.Status == 0:
			requireSame(s.t, "the host after no fault", op.to, s.observe("after no fault"))
			s.t.Logf("%d fault points", point-1)
			return false
		case fault == "kill":
			s.recover()
		}
		s.requireOldOrNew(op, when)
		if fault == "fail" && s.Decode(result).Changed != (s.now != op.from) {
			s.t.Fatalf("%s: the host is at %+v, and the run says: %s", when, s.now, result)
		}
	}
	// Once a stack's containers are gone for good, its uninstall is that of a gate.
	return op.from != running || s.now != absent
}

func TestReleaseHasNoFaultSwitch(t *testing.T) {
	t.Parallel()
	s := harness.UpEmpty(t)
	faulty, err := faultyBinary()
	if err != nil {
		t.Fatal(err)
	}
	const name = "SWITCHGATE_FAULT"
	requireSame(t, "the switch is in the test build and in the release", []bool{true, false},
		[]bool{strings.Contains(string(faulty), name), strings.Contains(s.ReadFile(s.Shell("command -v switchgate")), name)})
}

// TestSoak ends runs at random moments. SWITCHGATE_SOAK says how many times, and SWITCHGATE_SEED picks the moments.
func TestSoak(t *testing.T) {
	t.Parallel()
	rounds, _ := strconv.Atoi(cmp.Or(os.Getenv("SWITCHGATE_SOAK"), "8"))
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("SWITCHGATE_SEED"), "1"), 10, 64)
	random, s := rand.New(rand.NewPCG(seed, 0)), newSubject(t)
	takes := map[string]time.Duration{}
	for round, landed := 0, 0; landed < rounds; round++ {
		op := operations[random.IntN(len(operations))]
		if op.args[0] == "rollback" {
			s.now = condition{Peer: "unknown"} // the right condition may have the wrong parent
		}
		s.prepare(op)
		limit := cmp.Or(takes[op.name], 2*time.Second)
		delay, blow := time.Duration(random.Int64N(int64(limit))), random.IntN(8)
		when := fmt.Sprintf("round %d, %s, blow %d after %s", round, op.name, blow, delay)
		process := s.Start(s.Command(op.args...))
		select {
		case <-process.Done():
			takes[op.name] = process.Wait().Elapsed
		case <-time.After(delay):
			landed++
			s.strike(process, blow)
		}
		s.requireOldOrNew(op, when)
	}
}

func (s *subject) strike(process *testhost.Process, blow int) {
	switch blow {
	case 0:
		s.cutPower()
		// Before the recovery unit is installed, or once it is gone, only files that nothing runs can be left.
		if !s.Exists("/etc/systemd/system/multi-user.target.wants/switchgate-recover.service") {
			s.recover()
		}
	case 1:
		process.Kill()
		s.cutPower()
		s.recover()
	default:
		process.Kill()
		s.recover()
	}
}

// cutPower also does the one repair that we leave to the operator. If the power fails while Docker 26 starts
// a container, with or without us, it keeps that container's ports for nobody until it is restarted.
func (s *subject) cutPower() {
	s.Reboot()
	orphans := s.Shell(`for pid in $(pgrep docker-proxy); do
		docker ps --format '{{.Ports}}' | grep -q ":$(tr '\0' ' ' </proc/$pid/cmdline | sed 's/.*-host-port \([0-9]*\).*/\1/')->" || echo $pid
	done`)
	if orphans != "" {
		s.t.Log("Docker holds ports for no container, and is restarted")
		s.Run("systemctl", "restart", "docker")
		s.WaitBooted()
		settleSystemd(s.Server)
	}
}

func TestKilledRunIsUndoneWithoutACommand(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	s.install(running)
	slow := func() *testhost.Process {
		s.WriteFile(harness.StackDir+"/switchgate.yaml", `services: {other: {command: sleep 999d, healthcheck: {test: [CMD, "true"], interval: 1h}}}`, 0o644)
		process := s.Start(s.Command("install-systemd"))
		s.Eventually("the new release runs", func() bool { return strings.Contains(s.Run("docker", "ps"), "health: starting") })
		return process
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		process := slow()
		process.Signal(signal)
		if outcome := s.Decode(process.Wait()); !outcome.Has("interrupted") || outcome.Changed {
			t.Fatalf("%s: %s", signal, outcome.Result)
		}
		requireSame(t, "the host after "+signal.String(), running, s.observe(signal.String()))
	}

	slow().Kill()
	s.Eventually("the guard has the run undone", func() bool { status := s.Switchgate("status"); return status.OK && !status.Has("in-progress") })
	requireSame(t, "the host after SIGKILL", running, s.observe("SIGKILL"))

	slow()
	s.Reboot()
	requireSame(t, "the host after a power cut", running, s.observe("a power cut"))

	// With its terminal gone, the run cannot print, and finishes all the same.
	s.Run("rm", harness.StackDir+"/switchgate.yaml")
	s.configure(repeered)
	s.Shell("cd " + harness.StackDir + "; install-web-gate 2>&1 | true")
	requireSame(t, "the host after a closed pipe", repeered, s.observe("a closed pipe"))
}

func TestFullDiskAndReadOnlyEtcEndCleanly(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	const readOnly, writable = "mount --bind /etc /etc; mount -o remount,bind,ro /etc", "umount --lazy /etc"
	s.install(gateOnly)
	s.Shell(readOnly)
	if c := tryChange(s.Server, "install-systemd"); c.Status != 1 || c.Changed || !strings.Contains(c.Stdout, "read-only file system") {
		t.Fatal(c.Result)
	}
	requireSame(t, "the host after a first release", gateOnly, s.observe("a read-only /etc"))
	s.Shell(writable)
	s.install(running)
	s.Shell(readOnly)
	s.configure(repeered)
	if c := tryChange(s.Server, "install-web-gate"); c.Status != 1 || !strings.Contains(c.Stdout, "read-only file system") {
		t.Fatal(c.Result)
	}
	s.Shell(writable)
	s.recover()
	requireSame(t, "the host after a peer change", closed, s.observe("a read-only /etc"))

	// Each round leaves one more page free, so that the disk fills at every write in turn.
	s.Shell(`cp -a /var/lib/switchgate /root/state; mount -t tmpfs -o size=1m,mode=700 none /var/lib/switchgate
		cp -a /root/state/. /var/lib/switchgate; systemctl restart switchgate-gate`)
	for pages := 0; ; pages++ {
		s.install(running)
		s.Shell(`rm -f /var/lib/switchgate/*/reserve; cat /dev/zero >/var/lib/switchgate/.filler 2>/dev/null || true; truncate -s -$(($1 * 4096)) /var/lib/switchgate/.filler`, strconv.Itoa(pages))
		s.configure(repeered)
		c := tryChange(s.Server, "install-web-gate")
		if c.OK && pages > 0 {
			break
		} else if !strings.Contains(c.Stdout, "no space left on device") {
			t.Fatalf("with %d free pages: %s", pages, c.Result)
		}
		requireSame(t, "the revoked peer gets in", false, handshakes(s.Server, testhost.Proxy, harness.Web))
		s.Run("rm", "/var/lib/switchgate/.filler")
		s.recover()
		requireSame(t, "the host after a full disk", closed, s.observe("a full disk"))
	}
	requireSame(t, "the host with room enough", repeered, s.observe("room enough"))
}
