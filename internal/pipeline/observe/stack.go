package observe

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// Interest says which parts of a stack a plan depends on, since asking Docker is slow and may hang.
type Interest struct {
	Stack   string
	Release *release.Release // The images and directories that are looked at are this release's.
	Objects [][]byte
	// Containers asks Docker and systemd too.
	Containers bool
	// Leaving means that the containers are to be removed or handed back.
	Leaving bool
	Aim     release.Aim
}

// Stack is what one stack has on the host, besides its records.
type Stack struct {
	StoredFallback *policy.Gate
	ObjectsMissing bool
	// RevertPolicy is the policy that an unconfirmed change goes back to.
	RevertPolicy policy.Policy
	Configs      release.InstalledConfigs
	Files        Files

	// The rest is read only with Interest.Containers.
	Containers       Answer[Containers]
	UnitActive       Answer[bool]
	Dirs             []Dir
	MovedSources     finding.List
	MissingAddresses []netip.Addr
}

// Containers is the stack as Docker has it.
type Containers struct {
	release.Live
	// Networks is the project's own networks, without those that its current release borrows. It is read only if the stack is leaving.
	Networks []docker.Network
	// Found is the containers that ran before the first release.
	Found docker.Snapshot
}

// Dir is a managed bind mount, and what it needs.
type Dir struct {
	bindmount.Dir
	Need     bindmount.Need
	Findings finding.List
}

// Stack reads what the interest names. stored is the stack's state.
func (o *Observer) Stack(ctx context.Context, stored state.State, interest Interest) Stack {
	store := state.Store{Root: state.Host, Stack: interest.Stack}
	stack := Stack{
		StoredFallback: store.StoredFallback(),
		ObjectsMissing: slices.ContainsFunc(interest.Objects, func(object []byte) bool { return !store.Has(object) }),
		Configs:        release.ReadConfigs(store),
		Files:          readFiles(append(templates.StackFiles(interest.Stack), templates.HandedBackFile(interest.Stack))),
	}
	if stored.Provisional != nil {
		stack.RevertPolicy, _ = store.Policy(stored.Provisional.Before.CurrentGeneration()) // A damaged one admits nobody.
	}
	if !interest.Containers {
		return stack
	}
	stack.Containers = o.askDocker(ctx, ReleasePatience, func(ctx context.Context) (Containers, error) {
		return o.containers(ctx, store, stored, interest)
	})
	if interest.Release != nil {
		stack.UnitActive = o.unitActive(ctx, templates.StackUnit(interest.Stack))
		stack.readPaths(interest.Release)
	}
	return stack
}

func (s *Stack) readPaths(r *release.Release) {
	for _, dir := range r.Dirs {
		need, findings := dir.Inspect()
		s.Dirs = append(s.Dirs, Dir{dir, need, findings})
	}
	for _, source := range r.Sources {
		s.MovedSources = append(s.MovedSources, finding.Of(source.Verify())...)
	}
	s.MissingAddresses, _ = r.MissingAddresses() // The step that waits for them reports the error.
}

func (o *Observer) containers(ctx context.Context, store state.Store, stored state.State, interest Interest) (seen Containers, err error) {
	var images []string
	for _, move := range interest.Aim.Moves {
		images = append(images, move.To)
	}
	if interest.Release == nil && !interest.Leaving {
		if seen.Found, err = store.Get[docker.Snapshot](stored.Found); err != nil {
			return seen, err
		}
		for _, container := range seen.Found.Project().Containers {
			images = append(images, container.Image)
		}
	}
	if seen.Live, err = (release.Host{Store: store, Docker: o.Docker}).ReadLive(ctx, interest.Release, images); err != nil {
		return seen, err
	}
	if interest.Release == nil {
		seen.Missing = release.MissingBinds(seen.Found.Project().Containers)
	}
	if interest.Leaving {
		running, _ := release.Load(store, stored.CurrentGeneration().Release) // Damage must not stop an uninstall.
		seen.Networks = running.Own(seen.Project.Networks)
	}
	if interest.Release != nil && interest.Aim.ByHand != release.ReplaceAll && seen.MadeByHand() {
		seen.Written = readWritten(ctx, store, stored)
	}
	return seen, nil
}

// readWritten returns each service's fingerprint in the user's files, or nil if those cannot be read.
func readWritten(ctx context.Context, store state.Store, stored state.State) map[string]state.Digest {
	inputs, err := store.Get[state.Inputs](stored.CurrentGeneration().Inputs)
	if err != nil || inputs.EnvFile == "" {
		return nil
	}
	model := compile.Reread(ctx, inputs.EnvFile, inputs.Files)
	if model == nil {
		return nil
	}
	written := map[string]state.Digest{}
	for name := range model.Project.Services {
		written[name] = release.Written(model.Project, name)
	}
	return written
}

// Live reads only the stack's containers, and what has run.
func (o *Observer) Live(ctx context.Context, store state.Store) Answer[release.Live] {
	return o.askDocker(ctx, ReleasePatience, func(ctx context.Context) (release.Live, error) {
		return release.Host{Store: store, Docker: o.Docker}.ReadLive(ctx, nil, nil)
	})
}

// Project asks what plain Compose may have changed: the stack's networks, and with ports its containers, which take a call each.
// It never starts Docker, and returns nil while Docker is down.
func (o *Observer) Project(ctx context.Context, name string, ports bool) Answer[*docker.Project] {
	if !docker.Running() {
		return Answer[*docker.Project]{}
	}
	return o.askDocker(ctx, GatePatience, func(ctx context.Context) (*docker.Project, error) {
		if ports {
			project, err := o.Docker.Project(ctx, name)
			return &project, err
		}
		networks, err := o.Docker.Networks(ctx, name)
		return &docker.Project{Networks: networks}, err
	})
}

// Published lists the published ports of every container. It never starts Docker.
func (o *Observer) Published(ctx context.Context, patience time.Duration) Answer[[]docker.Published] {
	if !docker.Running() {
		return Answer[[]docker.Published]{}
	}
	return o.askDocker(ctx, patience, o.Docker.AllPublished)
}

// AwaitQuiet waits until Docker has finished what an interrupted run asked of it, since what it shows until then is about to change.
func (o *Observer) AwaitQuiet(ctx context.Context, name string) error {
	if answered := o.Project(ctx, name, false); answered.Err != nil {
		return answered.Err
	}
	return release.Host{Store: state.Store{Root: state.Host, Stack: name}, Docker: o.Docker}.AwaitQuiet(ctx)
}
