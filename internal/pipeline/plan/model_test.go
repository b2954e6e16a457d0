package plan_test

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/leased"
	"switchgate/nft"
	"switchgate/templates"
	"switchgate/ufw"
)

const (
	stackName  = "app"
	modelImage = "sha256:1"
)

var (
	someTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	theRun   = state.Closing{Name: "closing-1", User: "root"}
)

const (
	emptyUFWFile = "*filter\n### RULES ###\n\n### END RULES ###\nCOMMIT\n"
	activeUFW    = `*filter
:INPUT DROP [0:0]
:FORWARD DROP [0:0]
:DOCKER-USER - [0:0]
:ufw-before-input - [0:0]
:ufw-before-forward - [0:0]
:ufw-user-input - [0:0]
:ufw-user-forward - [0:0]
-A INPUT -j ufw-before-input
-A FORWARD -j DOCKER-USER
-A FORWARD -j ufw-before-forward
-A ufw-before-input -j ufw-user-input
-A ufw-before-forward -j ufw-user-forward
COMMIT
`
)

// model is a host with one stack, on which steps have the effects that the executor gives them.
type model struct {
	state    state.State
	objects  map[state.Digest][]byte
	closings []state.Closing
	trial    *state.Trial
	fallback *policy.Gate
	expired  bool

	kernel   policy.Gate
	ufw      ufw.Host
	files    observe.Files
	programs observe.Programs
	guard    bool
	watcher  bool
	// dockerHeld means that the check before Docker has refused its start.
	dockerHeld bool

	project    docker.Project
	unitActive bool
}

func newModel() *model {
	m := &model{objects: map[state.Digest][]byte{}, files: observe.Files{}, kernel: policy.Gate{Stack: stackName}}
	m.programs.Main = observe.Program{To: templates.Program, ID: "1"}
	m.resetUFW()
	return m
}

func (m *model) resetUFW() {
	m.ufw = ufw.Host{Filter: ufw.ParseFilter(activeUFW), File: new(emptyUFWFile)}
}

func (m *model) get[T any](digest state.Digest) (record T) {
	if digest != "" {
		if err := json.Unmarshal(m.objects[digest], &record); err != nil {
			panic("the state names an object that no step has stored")
		}
	}
	return record
}

func (m *model) snapshot() state.Snapshot {
	snapshot := state.Snapshot{Store: state.Store{Root: state.Host, Stack: stackName}, State: m.state, Closings: slices.Clone(m.closings), Trial: m.trial}
	snapshot.Expired = m.expired && m.state.Provisional != nil
	snapshot.Policy = m.get[policy.Policy](snapshot.Settled().CurrentGeneration().Policy)
	snapshot.Policy.Stack = stackName
	return snapshot
}

// afterBoot is the gate that a boot would load, which knows nothing that was under /run.
func (m *model) afterBoot() policy.Gate {
	booted := *m
	booted.trial, booted.expired = nil, true
	booted.closings = slices.DeleteFunc(slices.Clone(m.closings), func(closing state.Closing) bool { return !closing.OnDisk })
	return booted.snapshot().Gate()
}

func (m *model) plan(desired plan.Desired) (plan.Plan, error) {
	snapshot := m.snapshot()
	table := observe.Copy{Exists: !m.kernel.Empty(), Drift: nft.Render(snapshot.Gate()).Difference(new(nft.Render(m.kernel)))}
	host := observe.Host{
		Stacks: []state.Snapshot{snapshot}, Gate: observe.Gate{Ordinary: table, GuardRunning: m.guard},
		UFW: observe.Answer[ufw.Host]{Value: m.ufw}, Files: maps.Clone(m.files), Programs: m.programs,
		DockerRunning: !m.dockerHeld, WatcherRunning: m.watcher, Hold: observe.Hold{Held: m.dockerHeld},
	}
	seen := observe.Stack{StoredFallback: m.fallback, Files: host.Files}
	seen.Containers.Value.Project, seen.UnitActive.Value = m.project, m.unitActive
	seen.Containers.Value.IDs = map[string]string{modelImage: modelImage}
	if m.state.Provisional != nil {
		seen.RevertPolicy = m.get[policy.Policy](m.state.Provisional.Before.CurrentGeneration().Policy)
	}
	return plan.For(desired, host, seen)
}

func (m *model) take(steps ...plan.Step) {
	for _, step := range steps {
		m.changeRecords(step.Action)
		m.changeHost(step.Action)
	}
}

func (m *model) changeRecords(action plan.Action) {
	keep := func(closing state.Closing) {
		m.closings = append(slices.DeleteFunc(m.closings, func(c state.Closing) bool { return c.Name == closing.Name }), closing)
	}
	switch a := action.(type) {
	case plan.Close:
		keep(a.Closing)
	case plan.KeepClosing:
		a.Closing.OnDisk = true
		keep(a.Closing)
	case plan.ForgetClosing:
		m.closings = slices.DeleteFunc(m.closings, func(c state.Closing) bool { return c.Name == a.Name })
	case plan.SetTrial:
		m.trial = a.Trial
	case plan.SaveFallback:
		m.fallback = &a.Gate
	case plan.Record:
		for _, object := range a.Objects {
			m.objects[state.DigestOf(object)] = object
		}
		m.state = a.State
	case plan.DeleteState:
		m.state, m.closings, m.trial, m.fallback = state.State{}, nil, nil, nil
	}
}

func (m *model) changeHost(action plan.Action) {
	switch a := action.(type) {
	case plan.Close, plan.LoadGate:
		m.kernel = m.snapshot().Gate()
	case plan.StartGuard:
		m.guard, m.kernel = true, m.snapshot().Gate()
	case plan.SyncUFW:
		m.ufw = m.ufw.After(a.Changes)
	case plan.JudgeBridges:
		m.ufw = m.ufw.AfterForwarding(ufw.Bridges(m.snapshot().Gate()))
	case plan.InstallProgram:
		m.programs.Main.InstalledID, m.programs.Main.Damaged, m.programs.Installed = a.ID, false, true
	case plan.StartDocker:
		m.dockerHeld = false
	case plan.RemovePrograms:
		m.programs.Main.InstalledID, m.programs.Installed = "", false
	case plan.WriteFile:
		m.files[a.File.Path] = leased.Current
	case plan.RemoveFile:
		delete(m.files, a.File.Path)
	case plan.StartUnit:
		m.unitActive = true
	case plan.StopUnit:
		m.guard = m.guard && a.Unit != templates.GateUnit
		m.watcher = m.watcher && a.Unit != templates.WatchUnit
		m.unitActive = m.unitActive && a.Unit != templates.StackUnit(stackName)
	case plan.StartWatcher:
		m.watcher = true
	case plan.DeployRelease:
		var container docker.Container
		container.Config.Labels = map[string]string{"com.docker.compose.service": "web", "switchgate.service-hash": a.Target.Release.Services[0].Hash}
		container.Image = modelImage
		container.State.Status = "running"
		m.project.Containers = []docker.Container{container}
	case plan.RemoveContainers, plan.Withdraw:
		m.project = docker.Project{}
	}
}

func (m *model) installGate(wanted policy.Policy) plan.Desired {
	encoded, current := state.Encode(wanted), m.state.CurrentGeneration()
	desired := plan.Desired{
		Stack: stackName, Ledger: m.state.Ledger, Policy: wanted, Release: m.get[*release.Release](current.Release),
		InUse: m.state.InUse, Objects: [][]byte{encoded}, Closing: &theRun, Time: someTime,
	}
	if state.DigestOf(encoded) != current.Policy {
		desired.Ledger = desired.Ledger.Append(state.Generation{Policy: state.DigestOf(encoded), Release: current.Release})
	}
	if current.Number == 0 {
		desired.First = &state.FirstGeneration{Ledger: desired.Ledger}
	}
	return desired
}

func (m *model) installProvisionally(wanted policy.Policy) plan.Desired {
	desired := m.installGate(wanted)
	desired.First, desired.Revert = nil, &plan.Revert{Timer: "revert.timer", Within: time.Minute}
	return desired
}

func (m *model) installRelease(version string) plan.Desired {
	desired := plan.AsRecorded(m.snapshot(), "", someTime)
	desired.Containers, desired.Aim = plan.Deploy, release.Aim{ByHand: release.ReplaceAll, Installing: true}
	desired.Release = &release.Release{
		Stack: stackName, Uses: desired.Policy.Gate().Closed(), Services: []release.Service{{Name: "web", Hash: version, Replicas: 1, Image: release.Image{ID: modelImage}}},
	}
	encoded, generation := state.Encode(desired.Release), desired.Ledger.CurrentGeneration()
	desired.Objects = append(desired.Objects, encoded)
	if generation.Release != state.DigestOf(encoded) {
		generation.Release = state.DigestOf(encoded)
		desired.Ledger = desired.Ledger.Append(generation)
	}
	return desired
}

func (m *model) uninstall() plan.Desired {
	return plan.Desired{Stack: stackName, InUse: m.state.InUse, Containers: plan.TakeDown}
}

// recovery is what the recovery unit desires once the run has died.
func (m *model) recovery() plan.Desired {
	for i := range m.closings {
		m.closings[i].Abandoned = true
	}
	desired := plan.AsRecorded(m.snapshot(), "", someTime)
	desired.Recovering, desired.Release = true, m.get[*release.Release](desired.Ledger.CurrentGeneration().Release)
	if plan.MayBeDeploying(m.snapshot()) {
		desired.Containers = plan.Deploy
	}
	return desired
}

type failer interface {
	Helper()
	Fatal(...any)
}

func (m *model) mustPlan(t failer, desired plan.Desired) plan.Plan {
	t.Helper()
	p, err := m.plan(desired)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func (m *model) converge(t failer, desired plan.Desired) {
	t.Helper()
	m.take(m.mustPlan(t, desired).Steps...)
}
