package plan

import (
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
	"switchgate/templates"
)

// sharedFiles lists the recovery unit first, so that a boot can finish whatever follows.
func sharedFiles() []leased.File {
	return slices.Concat(templates.RecoverFiles(), templates.GateFiles())
}

// installUnits adds what keeps the gate loaded: the programs, the units, the closed fallback and the guard.
func (p *planner) installUnits(fallback steps) steps {
	programs := p.host.Programs
	all := installProgram(programs.Main)
	if r := p.desired.Release; r != nil && slices.ContainsFunc(r.Services, func(service release.Service) bool { return service.AgentBinary }) {
		all = append(all, installProgram(programs.Agent)...)
	}
	all = slices.Concat(all, p.writeFiles(p.host.Files, sharedFiles()), fallback)

	unitReplaced := slices.ContainsFunc(sharedFiles(), func(file leased.File) bool {
		return p.host.Files[file.Path] != leased.Absent && p.rewrites(p.host.Files[file.Path])
	})
	watcher := p.syncWatcher(p.desired.Ledger.CurrentGeneration().Release != "")
	if p.host.Gate.GuardRunning && programs.Main.UpToDate() && !unitReplaced {
		return append(all, watcher...)
	}
	var guard steps
	// systemd loads a unit that it has never seen by itself.
	if unitReplaced || p.desired.Recovering {
		guard.quietly(ReloadSystemd{})
	}
	guard.add(StartGuard{Replace: p.host.Gate.GuardRunning})
	// The new guard confirms that it holds the gate, and from then on watches this run.
	guard.quietly(LoadGate{})
	if programIsBroken(p.host) {
		guard.quietly(ForgetFailure{templates.RecoverUnit})
	}
	return slices.Concat(all, guard.failing(p.systemdFailure()), watcher)
}

// syncWatcher has the watcher installed and running for as long as any stack has a release. hasRelease is about this one.
func (p *planner) syncWatcher(hasRelease bool) steps {
	files := templates.WatchFiles()
	othersNeedIt := slices.ContainsFunc(p.host.Others(p.desired.Stack), func(stack state.Snapshot) bool {
		return stack.State.MayHaveContainers() || stack.HistoryLost && p.host.Files.Any(files)
	})
	if !hasRelease && !othersNeedIt {
		if !p.host.Files.Any(files) && !p.host.WatcherRunning {
			return nil
		}
		// The removal of the last stack's unit follows, and reloads systemd.
		removals, _ := p.removeFiles(p.host.Files, files)
		return append(steps{{Action: StopUnit{templates.WatchUnit}, Quiet: true}}, removals...)
	}
	all := p.writeFiles(p.host.Files, files)
	// A first release reloads systemd for its own unit.
	if len(all) > 0 && (p.desired.Containers == Leave || p.stored.State.MayHaveContainers()) {
		all.quietly(ReloadSystemd{})
	}
	outdated := len(all) > 0 || !p.host.Programs.Main.UpToDate()
	if (outdated || !p.host.WatcherRunning) && p.host.DockerRunning {
		all = append(all, Step{Action: StartWatcher{Replace: outdated}, Quiet: p.host.WatcherRunning, OnFailure: Warn})
	}
	return all
}

// systemdFailure does not let trouble with systemd undo a change to a stack that has a gate, since the kernel has the change.
func (p *planner) systemdFailure() OnFailure {
	if p.stored.State.Current == 0 || p.desired.First != nil {
		return Stop
	}
	return Report
}

// reloadForDocker does not wait, since only Docker's next start needs it and it takes longer than all the other steps.
func (p *planner) reloadForDocker() steps {
	if !p.desired.Recovering && !slices.ContainsFunc(sharedFiles(), func(file leased.File) bool { return p.rewrites(p.host.Files[file.Path]) }) {
		return nil
	}
	return steps{{Action: ReloadSystemd{Later: true}, Quiet: true, OnFailure: p.systemdFailure()}}
}

func installProgram(program observe.Program) steps {
	if program.UpToDate() {
		return nil
	}
	return steps{{Action: InstallProgram{program}}}
}

func (p *planner) rewrites(status leased.Status) bool {
	return status != leased.Current && (status != leased.Foreign || p.desired.Force)
}

func (p *planner) writeFiles(statuses observe.Files, files []leased.File) steps {
	var all steps
	for _, file := range files {
		if statuses[file.Path] == leased.Foreign {
			all = append(all, p.override(file)...)
		}
		if p.rewrites(statuses[file.Path]) {
			all.add(WriteFile{file})
		}
	}
	return all
}

// removeFiles also reports whether all of them will be gone.
func (p *planner) removeFiles(statuses observe.Files, files []leased.File) (all steps, gone bool) {
	gone = true
	for _, file := range slices.Backward(files) {
		status := statuses[file.Path]
		if status == leased.Foreign {
			all = append(all, p.override(file)...)
		}
		if status == leased.Foreign && !p.desired.Force {
			gone = false
		} else {
			// Of an absent file, only a draft can be left.
			all = append(all, Step{Action: RemoveFile{file}, Quiet: status == leased.Absent})
		}
	}
	return all, gone
}

// override is about a file that someone else has changed. Without Force it stays, and is reported.
func (p *planner) override(file leased.File) steps {
	if p.desired.Force {
		return steps{{Action: BackUpFile{file}}}
	}
	p.report(rule.Conflict.At(rule.Place{File: file.Path}, file.Path+" is not as switchgate wrote it, and is left as it is",
		"Move your change into a drop-in with `systemctl edit`, then add --force to replace the file and keep a copy."))
	return nil
}

// configs keeps each front's list of peers equal to the gate's.
func (p *planner) configs(gate policy.Gate) (steps, error) {
	if p.desired.Release == nil {
		return nil, nil
	}
	configs, err := p.desired.Release.Configs(p.stored.Store, gate)
	var all steps
	for _, config := range configs {
		if !p.seen.Configs.Has(config) || p.desired.Recovering {
			all.add(WriteConfig{config})
		}
	}
	if p.desired.Recovering {
		all = all.failing(Report) // The kernel has the last word, so a front that Docker cannot reload holds up no undo.
	}
	return all, err
}

// LoadsAtBoot reports whether the program and the units that load the gate at boot are installed.
func LoadsAtBoot(host observe.Host) bool {
	absent := func(file leased.File) bool { return host.Files[file.Path] == leased.Absent }
	return host.Programs.Main.Usable() && !slices.ContainsFunc(templates.GateFiles(), absent)
}
