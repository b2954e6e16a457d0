package templates

import (
	"path/filepath"
	"strconv"

	"switchgate/internal/system/leased"
	"switchgate/internal/system/systemd"
)

// What the units are called, and the root-owned copies that they run.
const (
	GateUnit    = "switchgate-gate.service"
	RecoverUnit = "switchgate-recover.service"
	WatchUnit   = "switchgate-watch.service"

	ProgramDir   = "/usr/local/libexec/switchgate"
	Program      = ProgramDir + "/switchgate"
	AgentProgram = ProgramDir + "/switchgate-agent"
)

// StackUnit is the unit that runs a stack.
func StackUnit(stack string) string { return "switchgate-stack-" + stack + ".service" }

// RecoverFiles are the first files to be installed and the last to be removed.
func RecoverFiles() []leased.File {
	return []leased.File{unitFile(RecoverUnit, "recover.service", ""), wantedBy("multi-user.target", RecoverUnit), wantedBy("docker.service", RecoverUnit)}
}

// GateFiles load the gate at boot, before Docker.
func GateFiles() []leased.File {
	return []leased.File{
		unitFile(GateUnit, "gate.service", ""), wantedBy("multi-user.target", GateUnit),
		DockerDropIn(),
	}
}

// DockerDropIn holds Docker back unless every stack has a gate.
func DockerDropIn() leased.File {
	return unitFile("docker.service.d/50-switchgate.conf", "docker.conf", "")
}

// WatchFiles run the watcher beside Docker, on a host where any stack has a release.
func WatchFiles() []leased.File {
	return []leased.File{unitFile(WatchUnit, "watch.service", ""), wantedBy("docker.service", WatchUnit)}
}

// LatchDir is mounted by each of a stack's containers that has a restart policy. A boot empties /run,
// so Docker cannot start them until the stack's unit has checked their disks and made it again.
func LatchDir(stack string) string { return "/run/switchgate-started/" + stack }

// HandedBackFile makes the latch at every boot, for containers that no unit starts any more. It also lists what they mount.
func HandedBackFile(stack string, mounted ...string) leased.File {
	body := "# The containers that switchgate made for " + stack + " need this, until Compose has made them anew.\n"
	for _, path := range mounted {
		body += "# They mount " + strconv.Quote(path) + "\n"
	}
	return leased.File{Path: "/etc/tmpfiles.d/switchgate-" + stack + ".conf", Body: []byte(body + "d " + LatchDir(stack) + " 0755 root root\n")}
}

// StackFiles start a stack at boot, and whenever Docker starts. The name must be a valid stack name.
func StackFiles(stack string) []leased.File {
	unit := StackUnit(stack)
	return []leased.File{unitFile(unit, "stack.service", stack), wantedBy("multi-user.target", unit), wantedBy("docker.service", unit)}
}

func unitFile(path, source, stack string) leased.File {
	body, err := render(source, struct {
		Stack, GateUnit, Program, ProgramDir, ProgramIsWhole, StopUnlessWhole, DockerHold string
	}{stack, GateUnit, Program, ProgramDir, programIsWhole, stopUnlessWhole, DockerHold})
	if err != nil {
		panic(err) // the templates are embedded, and call nothing that can fail
	}
	return leased.File{Path: filepath.Join(systemd.UnitDir, path), Body: body}
}

// wantedBy is the link that `systemctl enable` would make.
func wantedBy(wanter, unit string) leased.File {
	return leased.File{Path: filepath.Join(systemd.UnitDir, wanter+".wants", unit), Target: filepath.Join(systemd.UnitDir, unit)}
}
