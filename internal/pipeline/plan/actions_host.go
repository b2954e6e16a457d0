package plan

import (
	"fmt"

	"switchgate/internal/pipeline/observe"
	"switchgate/internal/system/leased"
	"switchgate/templates"
)

// InstallProgram makes the root-owned copy of a binary.
type InstallProgram struct{ observe.Program }

func (a InstallProgram) String() string { return "install " + a.To }

// RemovePrograms deletes those copies.
type RemovePrograms struct{}

func (RemovePrograms) String() string { return "remove " + templates.ProgramDir }

// WriteFile puts a unit file or its link in place.
type WriteFile struct{ File leased.File }

func (a WriteFile) String() string {
	if a.File.Target != "" {
		return "link " + a.File.Path
	}
	return "write " + a.File.Path
}

// RemoveFile deletes a unit file or its link, and any draft of it.
type RemoveFile struct{ File leased.File }

func (a RemoveFile) String() string { return "remove " + a.File.Path }

// BackUpFile keeps a copy of a file that someone has changed.
type BackUpFile struct{ File leased.File }

func (a BackUpFile) String() string {
	return fmt.Sprintf("keep a copy of %s in %s", a.File.Path, leased.BackupDir)
}

// KeepCopy keeps something else that --force replaces.
type KeepCopy struct {
	Of, Name string
	Content  []byte
}

func (a KeepCopy) String() string {
	return fmt.Sprintf("keep a copy of %s in %s", a.Of, leased.BackupDir)
}

// StartGuard leaves a guard running from the installed program. Replace means that one is running already.
type StartGuard struct{ Replace bool }

func (a StartGuard) String() string {
	if a.Replace {
		return "restart " + templates.GateUnit
	}
	return "start " + templates.GateUnit
}

// StartWatcher leaves the watcher running from the installed program.
// Without Replace, one that is just starting is left to it.
type StartWatcher struct{ Replace bool }

func (StartWatcher) String() string { return "start " + templates.WatchUnit }

// ReleaseSocket has systemd close the socket that it keeps for a stopped guard, which ends the held table.
type ReleaseSocket struct{}

func (ReleaseSocket) String() string { return "release the socket of " + templates.GateUnit }

// StartUnit starts a unit, and waits for it.
type StartUnit struct{ Unit string }

func (a StartUnit) String() string { return "start " + a.Unit }

// StopUnit stops a unit if it is there.
type StopUnit struct{ Unit string }

func (a StopUnit) String() string { return "stop " + a.Unit }

// CancelStart stops a unit that is starting, and does not wait, since the run may be that very start.
type CancelStart struct{ Unit string }

func (a CancelStart) String() string { return "cancel the start of " + a.Unit }

// ForgetFailure clears a unit's failed state, and its count of starts.
type ForgetFailure struct{ Unit string }

func (a ForgetFailure) String() string { return "forget that " + a.Unit + " has failed" }

// StartDocker starts a Docker that we have held back, whatever its start limit says, and waits for it.
type StartDocker struct{}

func (StartDocker) String() string { return "start Docker, which was held back" }

// ForgetHold removes the note that Docker is held back.
type ForgetHold struct{}

func (ForgetHold) String() string { return "remove " + templates.DockerHold }

// ReloadSystemd has systemd read the unit files again. With Later, the run does not wait for that.
type ReloadSystemd struct{ Later bool }

func (ReloadSystemd) String() string { return "reload systemd" }
