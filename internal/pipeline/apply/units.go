package apply

import (
	"context"
	"errors"
	"os"

	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/safefile"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

func (e *Executor) onUnits(ctx context.Context, _ state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.InstallProgram:
		return copyProgram(a.From, a.To)
	case plan.RemovePrograms:
		return removePrograms()
	case plan.WriteFile:
		return a.File.Write()
	case plan.RemoveFile:
		return a.File.Remove()
	case plan.BackUpFile:
		return a.File.BackUp()
	case plan.StartGuard:
		// A start would do nothing if the unit runs the guard of an earlier version, which does not answer this one.
		return e.Systemd.Restart(ctx, templates.GateUnit)
	case plan.ReleaseSocket:
		return systemd.ReleaseDescriptors(ctx, templates.GateUnit)
	case plan.StartUnit:
		return e.Aside(ctx, func(ctx context.Context) error { return e.Systemd.Start(ctx, a.Unit) })
	case plan.StopUnit:
		return e.stopUnit(ctx, a.Unit)
	case plan.ReloadSystemd:
		if a.Later {
			return e.Systemd.ReloadLater(ctx)
		}
		return e.Systemd.Reload(ctx)
	}
	return errNotMine
}

// stopUnit waits for Docker if the unit is a stack's.
func (e *Executor) stopUnit(ctx context.Context, unit string) error {
	stop := func(ctx context.Context) error { return e.Systemd.Stop(ctx, unit) }
	if unit == templates.GateUnit {
		return stop(ctx)
	}
	return e.Aside(ctx, stop)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := safefile.MakeDirs(templates.ProgramDir, 0o755); err != nil {
		return err
	}
	return safefile.WriteFrom(to, source, 0o755, safefile.Self())
}

func removePrograms() error {
	err := errors.Join(safefile.Remove(templates.AgentProgram), safefile.Remove(templates.Program))
	_ = os.Remove(templates.ProgramDir) // Someone else's files keep it.
	return err
}
