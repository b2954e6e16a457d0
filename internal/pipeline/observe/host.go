package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"switchgate/internal/gate/enforce"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/leased"
	"switchgate/nft"
	"switchgate/templates"
	"switchgate/ufw"
)

// Host is what all stacks share.
type Host struct {
	Stacks   []state.Snapshot
	Gate     Gate
	UFW      Answer[ufw.Host]
	Files    Files
	Programs Programs
	Hold     Hold

	DockerRunning, WatcherRunning bool
}

// Stack returns a stack's records, which are empty if it has none.
func (h Host) Stack(name string) state.Snapshot {
	if i := slices.IndexFunc(h.Stacks, func(stack state.Snapshot) bool { return stack.Name() == name }); i >= 0 {
		return h.Stacks[i]
	}
	absent := state.Snapshot{Store: state.Store{Root: state.Host, Stack: name}}
	absent.Policy.Stack = name
	return absent
}

// Others returns the records of every stack but one.
func (h Host) Others(name string) []state.Snapshot {
	return slices.DeleteFunc(slices.Clone(h.Stacks), func(stack state.Snapshot) bool { return stack.Name() == name })
}

// Gate is the kernel's tables beside the gate that the records stand for.
type Gate struct {
	Ordinary, Held Copy
	GuardRunning   bool
	// PerStackTables means that the kernel has the tables of an earlier version, so the host is not converted yet.
	PerStackTables bool
	Counters       map[string]nft.Counter
}

// Copy is one of the gate's two tables.
type Copy struct {
	Exists bool
	// Drift says how it differs from the records. It is empty if they agree.
	Drift string
}

// Inactive says why the gate is not active, or is empty. Active means that the kernel has a copy of the gate, and no copy that differs.
func (g Gate) Inactive() string {
	switch {
	case !g.Held.Exists:
		return g.Ordinary.Drift
	case !g.Ordinary.Exists:
		return g.Held.Drift
	}
	return cmp.Or(g.Ordinary.Drift, g.Held.Drift)
}

// Drift says what a load of the gate would mend, or is empty.
func (g Gate) Drift() string {
	if g.GuardRunning {
		return cmp.Or(g.Ordinary.Drift, g.Held.Drift)
	}
	return g.Ordinary.Drift
}

// Host reads the records, the kernel and the shared files. wanted is the UFW rules that the caller may add.
func (o *Observer) Host(ctx context.Context, wanted []ufw.Rule) (host Host, err error) {
	if host, err = o.Records(); err != nil {
		return host, err
	}
	host.UFW = o.UFW(ctx, host.Stacks, wanted)
	host.Files = readFiles(slices.Concat(templates.RecoverFiles(), templates.GateFiles(), templates.WatchFiles()))
	host.DockerRunning, host.WatcherRunning = docker.Running(), state.WatcherMutex.Busy()
	host.Programs = checkedPrograms(o.suspect != nil && o.suspect() || !host.Gate.GuardRunning || exists(templates.DockerHold))
	host.Hold = o.hold(ctx, host)
	return host, context.Cause(ctx)
}

// UFW reads what a plan about the stacks' rules needs. wanted is the rules that the caller may add.
func (o *Observer) UFW(ctx context.Context, stacks []state.Snapshot, wanted []ufw.Rule) Answer[ufw.Host] {
	for _, stack := range stacks {
		wanted = slices.Concat(wanted, ufw.Rules(stack.Gate()), Leases(stack.State))
	}
	filter, err := o.filter(ctx)
	if err != nil {
		return Answer[ufw.Host]{Err: err}
	}
	return answer(ufw.Observe(ctx, filter, wanted))
}

// Records reads only the stacks' records and the gate, which needs nothing but the kernel.
func (o *Observer) Records() (host Host, err error) {
	// Another run changes a record first and the kernel just after, and this may have looked in between.
	for tries := 1; ; tries++ {
		if host.Stacks, err = state.Host.Snapshots(); err != nil {
			return host, err
		}
		host.Gate, err = o.gate(host.Stacks)
		if err != nil || host.Gate.Drift() == "" || tries == 10 || !beingChanged(host.Stacks) {
			return host, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// beingChanged reports whether the records have moved on since they were read, or a run is in the middle of a change.
func beingChanged(read []state.Snapshot) bool {
	now, _ := state.Host.Snapshots() // The next reading reports the error.
	return !state.Same(state.Gates(read), state.Gates(now)) || slices.ContainsFunc(read, func(stack state.Snapshot) bool {
		return stack.State.Pending != nil || stack.Trial != nil || len(stack.Closings) > 0
	})
}

func (o *Observer) gate(stacks []state.Snapshot) (Gate, error) {
	want := enforce.Compile(stacks)
	ordinary, ordinaryErr := o.Kernel.Read(nft.TableName)
	held, heldErr := o.Kernel.Read(nft.HeldName)
	perStack, listErr := o.Kernel.PerStackTables(state.Names(stacks))
	gate := Gate{
		Ordinary:       Copy{ordinary != nil, want.Difference(ordinary)},
		Held:           Copy{held != nil, want.Held().Difference(held)},
		GuardRunning:   enforce.GuardRunning(),
		PerStackTables: len(perStack) > 0,
	}
	// The held table runs first, so it sees every packet.
	if first := cmp.Or(held, ordinary); first != nil {
		gate.Counters = first.Counters()
	}
	return gate, errors.Join(ordinaryErr, heldErr, listErr)
}

// Leases returns the UFW rules that a stack may have written.
func Leases(stored state.State) []ufw.Rule {
	var rules []ufw.Rule
	for _, lease := range stored.UFW {
		rules = append(rules, ufw.Rule(lease))
	}
	return rules
}

// Files holds the status of our unit files, by path. One that is not listed is absent.
type Files map[string]leased.Status

// Any reports whether something is at the path of any of the files.
func (f Files) Any(files []leased.File) bool {
	return slices.ContainsFunc(files, func(file leased.File) bool { return f[file.Path] != leased.Absent })
}

func readFiles(files []leased.File) Files {
	statuses := Files{}
	for _, file := range files {
		statuses[file.Path] = file.Status()
	}
	return statuses
}
