package e2e

import (
	"regexp"
	"strings"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/system/leased"
	"switchgate/templates"
)

const (
	repairCommand = "sudo switchgate repair"
	upCommand     = "sudo switchgate up --force"
	gateCommand   = "sudo install-web-gate --force"

	// keepOnlyEtc leaves what a backup of /etc and of the stacks' folders would bring back.
	keepOnlyEtc = "rm -r /var/lib/switchgate " + templates.ProgramDir
	// changeMiddle leaves the copy's size and its first page as they are.
	changeMiddle = "printf damage | dd of=copy bs=1 seek=9000000 conv=notrunc"
)

var sudoCommand = regexp.MustCompile(`sudo [a-z -]*[a-z]`)

// damageProgram runs script on a file named copy, which then takes the program's place. The kernel lets nobody write to a program that runs.
func damageProgram(s *harness.Server, script string) {
	s.Shell(`cd "$1"; cp switchgate copy; `+script+`; rm switchgate; [ ! -e copy ] || mv copy switchgate`, templates.ProgramDir)
}

func unitProperty(s *harness.Server, unit, property string) string {
	return s.Run("systemctl", "show", "--value", "--property", property, unit)
}

// bootHeldBack boots a broken server, and requires that it comes to rest with Docker down, and one message that names these commands.
func bootHeldBack(t *testing.T, s *harness.Server, commands ...string) {
	t.Helper()
	s.Reboot()
	for range 25 {
		requireSame(t, "docker ps works", false, s.Try("timeout", "20", "docker", "ps").Status == 0)
	}
	s.Eventually("Docker's journal has the message", func() bool { return strings.Contains(unitJournal(s, "docker.service"), "Docker is held back") })
	journal := unitJournal(s, "docker.service")
	requireSame(t, "the messages in\n"+journal, 1, strings.Count(journal, "Docker is held back"))
	requireSame(t, "the commands in\n"+journal, commands, sudoCommand.FindAllString(journal, -1))
	requireSame(t, "dockerd runs", false, s.Try("pidof", "dockerd").Status == 0)
	requireAtRest(t, s)

	status := s.Try("switchgate", "status")
	requireSame(t, "the commands in "+status.String(), commands, sudoCommand.FindAllString(status.Stdout+status.Stderr, -1))
	requireSame(t, "the exit status of status", 1, status.Status)
}

func requireAtRest(t *testing.T, s *harness.Server) {
	t.Helper()
	journal := s.Run("journalctl", "--boot", "--output=cat")
	for _, sign := range []string{"Scheduled restart job", "repeated too quickly", "limit-hit"} {
		if strings.Contains(journal, sign) {
			t.Fatalf("the journal has %q:\n%s", sign, journal)
		}
	}
}

// mend runs the one command, as it was given.
func (d door) mend(command string) {
	d.t.Helper()
	d.Shell(`cd "$1" && `+command, d.dir)
	requireSame(d.t, "Docker's state", "active", unitProperty(d.Server, "docker.service", "ActiveState"))
	d.require("after "+command, proxyAddress)
}

func (d door) requireWell() {
	d.t.Helper()
	settleSystemd(d.Server)
	d.awaitCleanStatus()
	requireSame(d.t, "the failed units", "", d.Run("systemctl", "list-units", "--failed", "--no-legend", "docker*", "switchgate*"))
	requireSame(d.t, "a repair changes something", false, d.must("repair").Changed)
}

// doorToClose is a door that the stranger has been seen to get through, with a check that it never does again.
func doorToClose(t *testing.T) (d door, requireOut func(when string)) {
	d = openDoor(t, proxyAddress, strangerAddress)
	d.admit(proxyAddress)
	d.must("up")
	return d, d.neverAgain(strangerAddress)
}

func TestDamagedProgramIsMendedByOneCommand(t *testing.T) {
	d, requireOut := doorToClose(t)
	for _, script := range []string{"rm copy", ": >copy", "truncate --size=5M copy", "chmod -x copy", changeMiddle} {
		t.Log(script)
		damageProgram(d.Server, script)
		bootHeldBack(t, d.Server, repairCommand)
		requireMention(t, d.must("repair", "--dry-run").Steps, "start Docker")
		d.mend(repairCommand)
		d.requireWell()
		requireOut("after " + script)
	}
}

func TestDamagedProgramIsMendedWithoutRestartingDocker(t *testing.T) {
	d := openDoor(t, proxyAddress)
	dockerd := unitProperty(d.Server, "docker.service", "MainPID")

	damageProgram(d.Server, changeMiddle)
	requireMention(t, d.must("install-web-gate").Steps, "install "+templates.Program)

	// A disk that rots leaves no sign that the file has been touched.
	damageProgram(d.Server, changeMiddle)
	d.Run("touch", templates.ProgramSums)
	requireMention(t, []string{d.try("status").Stdout}, "missing or damaged")
	d.mend(repairCommand)
	d.Run("cmp", "/usr/local/bin/switchgate", templates.Program)
	d.requireWell()
	requireSame(t, "Docker's process", dockerd, unitProperty(d.Server, "docker.service", "MainPID"))
}

func TestRepairGetsPastDockersStartLimit(t *testing.T) {
	d, requireOut := doorToClose(t)
	awaitLimit := func() {
		d.Eventually("Docker has hit its start limit", func() bool {
			d.Try("systemctl", "start", "docker")
			return strings.Contains(unitJournal(d.Server, "docker.service"), "repeated too quickly")
		})
	}
	damageProgram(d.Server, "rm copy")
	d.Reboot()
	awaitLimit()
	d.Try("timeout", "20", "docker", "ps")
	d.mend(repairCommand)
	d.requireWell()

	earlier := leased.File{Path: templates.DockerDropIn().Path, Body: []byte("[Service]\nExecStartPre=" + templates.Program + " unit before-docker\n")}
	if err := d.Inside(earlier.Write); err != nil {
		t.Fatal(err)
	}
	d.Shell(keepOnlyEtc)
	d.Reboot()
	awaitLimit()
	d.mend(upCommand)
	d.requireWell()
	requireOut("with an earlier version's drop-in")
}

func TestServerRestoredFromEtc(t *testing.T) {
	s := deployed(t)
	probes := startBarrage(s)
	for _, alsoLost := range []string{"", "; rm -r /srv/switchyard /var/lib/docker/containers /var/lib/docker/network /var/lib/docker/volumes"} {
		if alsoLost != "" {
			s.Shell("systemctl stop docker.socket docker.service")
		}
		s.Shell(keepOnlyEtc + alsoLost)
		bootHeldBack(t, s, upCommand)
		mustRefuse(t, s, "state-damaged", "repair")
		s.Shell("cd " + harness.StackDir + " && " + upCommand)
		requireGated(t, s, "after the one command")
		s.MustSwitchgate("status")
	}
	s.Reboot()
	requireGated(t, s, "after the next boot")
	probes.requireNoneConnects(t, s, "through the restores")
}

func TestServerRestoredWithTwoStacks(t *testing.T) {
	first, requireFirstOut := doorToClose(t)
	second := newDoor(t, first.Server, "second", 9001, proxyAddress)
	second.must("up")
	requireSecondOut := second.neverAgain(strangerAddress)

	first.Shell(keepOnlyEtc)
	bootHeldBack(t, first.Server, upCommand, upCommand)
	first.mend(upCommand)
	second.require("before its turn")

	first.Reboot()
	first.require("after a boot with the other stack still lost", proxyAddress)
	requireAtRest(t, first.Server)
	second.mend(upCommand)
	second.requireWell()
	requireFirstOut("through the restore")
	requireSecondOut("through the restore")
}

func TestServerRestoredWithOnlyAGate(t *testing.T) {
	t.Parallel()
	d := newDoor(t, harness.UpEmpty(t), "door", 9000, proxyAddress)
	d.Shell(`cd "$1" && docker compose up --detach`, d.dir)
	d.require("with no gate", proxyAddress, strangerAddress)
	d.must("install-web-gate")
	requireOut := d.neverAgain(strangerAddress)

	d.Shell(keepOnlyEtc)
	bootHeldBack(t, d.Server, gateCommand)
	d.mend(gateCommand)
	d.requireWell()
	requireOut("through the restore")

	d.Run("systemctl", "stop", "docker.service")
	for _, command := range []string{"install-web-gate", "repair"} {
		damageProgram(d.Server, "rm copy")
		d.must(command)
		requireSame(t, "the Docker that the operator stopped, after "+command, "inactive", unitProperty(d.Server, "docker.service", "ActiveState"))
	}
}

func TestWayPastTheGateOnceTheGuardHasGivenUp(t *testing.T) {
	d := openDoor(t, proxyAddress)
	damageProgram(d.Server, ": >copy")
	d.Run("systemctl", "kill", "--signal=KILL", "--kill-whom=main", templates.GateUnit)
	d.Eventually("the guard has given up", func() bool { return unitProperty(d.Server, templates.GateUnit, "ActiveState") == "failed" })
	d.require("with no guard", proxyAddress)
	follow(t, d.Server, "docs/how-to/get-past-the-gate.md", d.dir)
	d.require("with the gate out of the way", proxyAddress, strangerAddress)
}
