package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/safefile"
	"switchgate/internal/system/systemd"
	"switchgate/templates"
)

func (e *Executor) onUnits(ctx context.Context, _ state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.InstallProgram:
		if a.To == templates.Program {
			return copyWithChecksum(a.Program)
		}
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
	case plan.StartWatcher:
		// It is ready only once Docker has answered.
		ctx, cancel := context.WithTimeout(ctx, observe.GatePatience)
		defer cancel()
		start := e.Systemd.Start
		if a.Replace {
			start = e.Systemd.Restart
		}
		return e.Aside(ctx, func(ctx context.Context) error { return start(ctx, templates.WatchUnit) })
	case plan.ReleaseSocket:
		return systemd.ReleaseDescriptors(ctx, templates.GateUnit)
	case plan.StartUnit:
		return e.Aside(ctx, func(ctx context.Context) error { return e.Systemd.Start(ctx, a.Unit) })
	case plan.StopUnit:
		return e.stopUnit(ctx, a.Unit)
	case plan.CancelStart:
		return e.Systemd.CancelStart(ctx, a.Unit)
	case plan.ForgetFailure:
		return e.Systemd.ForgetFailure(ctx, a.Unit)
	case plan.StartDocker:
		return e.Aside(ctx, e.startDocker)
	case plan.ForgetHold:
		return safefile.Remove(templates.DockerHold)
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

// startDocker leaves the socket to Docker's unit, which requires it wherever it is used.
func (e *Executor) startDocker(ctx context.Context) error {
	for _, unit := range []string{"docker.socket", "docker.service"} {
		if err := e.Systemd.ForgetFailure(ctx, unit); err != nil {
			return err
		}
	}
	return e.Systemd.Start(ctx, "docker.service")
}

// copyWithChecksum lists both builds while it replaces one with the other, so that a power cut leaves a program that passes the units' check.
func copyWithChecksum(program observe.Program) error {
	// A first copy need not wait for the checksum.
	checksum := sync.OnceValue(func() string { return observe.Checksum(program.From) })
	go checksum()
	list := func(alsoListed string) error {
		if checksum() == "" {
			return fmt.Errorf("%s cannot be read, so it cannot be installed", program.From)
		}
		return safefile.Write(templates.ProgramSums, []byte(templates.SumLine(checksum())+alsoListed), 0o644)
	}
	if program.InstalledID != "" {
		if err := list(observe.VerifiedSumLine()); err != nil {
			return err
		}
	}
	if err := copyProgram(program.From, program.To); err != nil {
		return err
	}
	return list("")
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
	err := errors.Join(safefile.Remove(templates.DockerHold), safefile.Remove(templates.ProgramSums), safefile.Remove(templates.Program))
	if !observe.AgentMounted() {
		err = errors.Join(err, safefile.Remove(templates.AgentProgram))
	}
	_ = os.Remove(templates.ProgramDir) // Someone else's files keep it.
	return err
}
