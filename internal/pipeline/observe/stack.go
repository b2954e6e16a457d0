package observe

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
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
	// TakeDown means that all the stack's networks are to be removed.
	TakeDown bool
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
	Project docker.Project
	// Networks is the project's own networks, without those that its current release borrows.
	Networks []docker.Network
	Untagged []release.Image
	// Found is the containers that ran before the first release.
	Found docker.Snapshot
	// Obstacles names each image that is gone, and each network that cannot be removed because others use it.
	Obstacles finding.List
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
		Files:          readFiles(templates.StackFiles(interest.Stack)),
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
	if seen.Project, err = o.Docker.Project(ctx, store.Stack); err != nil {
		return seen, err
	}
	host := release.Host{Store: store, Docker: o.Docker}
	var checks []error
	switch {
	case interest.Release != nil:
		seen.Untagged, err = host.Untagged(ctx, interest.Release)
		checks = []error{err, host.CheckRemovable(ctx, interest.Release.Compare(seen.Project).Networks)}
	case interest.TakeDown:
		running, _ := release.Load(store, stored.CurrentGeneration().Release) // Damage must not stop an uninstall.
		seen.Networks = running.Own(seen.Project.Networks)
		checks = []error{host.CheckRemovable(ctx, seen.Networks)}
	default:
		if seen.Found, err = store.Get[docker.Snapshot](stored.Found); err != nil {
			return seen, err
		}
		checks = []error{host.CheckRestorable(ctx, seen.Found)}
	}
	for _, err := range checks {
		if obstacle, ok := errors.AsType[finding.Refusal](err); ok {
			seen.Obstacles = append(seen.Obstacles, obstacle...)
		} else if err != nil {
			return seen, err
		}
	}
	return seen, nil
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
