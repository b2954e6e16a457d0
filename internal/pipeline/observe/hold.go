package observe

import (
	"context"
	"path/filepath"

	"switchgate/internal/state"
	"switchgate/internal/system/leased"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

// Hold is what our check before Docker has done, and what it goes by besides the stacks' records.
type Hold struct {
	// Held means that Docker is down because the check refused its start. A Docker that the operator has stopped is not held.
	Held bool
	// Stale means that the check's note of a refusal is there, although Docker has since been let past it.
	Stale bool
	// Lost is the stacks whose records are all gone. It is read only if Docker is held, or no stack has records.
	Lost []StrayUnit
	// Deployed says of each damaged stack whether it has a unit, which is all that tells a release from a gate alone.
	Deployed map[string]bool
}

// DeployedAmongDamaged returns Hold.Deployed.
func DeployedAmongDamaged(stacks []state.Snapshot) map[string]bool {
	deployed := map[string]bool{}
	for _, stack := range stacks {
		if stack.Damage != nil {
			deployed[stack.Name()] = exists(filepath.Join(systemd.UnitDir, templates.StackUnit(stack.Name())))
		}
	}
	return deployed
}

func (o *Observer) hold(ctx context.Context, host Host) Hold {
	hold := Hold{Deployed: DeployedAmongDamaged(host.Stacks)}
	noted := exists(templates.DockerHold)
	if noted || !host.DockerRunning {
		dropIn := host.Files[templates.DockerDropIn().Path]
		switch {
		case host.DockerRunning || dropIn == leased.Absent:
			hold.Stale = noted
		case noted:
			hold.Held = true
		case dropIn != leased.Current && (host.Programs.Main.InstalledID != host.Programs.Main.ID || host.Programs.Main.Damaged):
			// A backup may bring an earlier version's check, which leaves no note and fails until the start limit.
			hold.Held = o.dockerFailsOurCheck(ctx)
		}
	}
	if hold.Held || len(host.Stacks) == 0 {
		hold.Lost = LostStacks()
	}
	return hold
}

func (o *Observer) dockerFailsOurCheck(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, GatePatience)
	defer cancel()
	return o.Systemd.FailedBeforeStart(ctx, "docker.service", templates.Program)
}
