package templates

import (
	"path/filepath"

	"switchgate/internal/system/leased"
	"switchgate/internal/system/systemd"
)

// What the units are called, and the root-owned copies that they run.
const (
	GateUnit    = "switchgate-gate.service"
	RecoverUnit = "switchgate-recover.service"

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
		unitFile("docker.service.d/50-switchgate.conf", "docker.conf", ""),
	}
}

// StackFiles start a stack at boot, and whenever Docker starts. The name must be a valid stack name.
func StackFiles(stack string) []leased.File {
	unit := StackUnit(stack)
	return []leased.File{unitFile(unit, "stack.service", stack), wantedBy("multi-user.target", unit), wantedBy("docker.service", unit)}
}

func unitFile(path, source, stack string) leased.File {
	body, err := render(source, struct{ Stack, GateUnit, Program, ProgramDir string }{stack, GateUnit, Program, ProgramDir})
	if err != nil {
		panic(err) // the templates are embedded, and call nothing that can fail
	}
	return leased.File{Path: filepath.Join(systemd.UnitDir, path), Body: body}
}

// wantedBy is the link that `systemctl enable` would make.
func wantedBy(wanter, unit string) leased.File {
	return leased.File{Path: filepath.Join(systemd.UnitDir, wanter+".wants", unit), Target: filepath.Join(systemd.UnitDir, unit)}
}
