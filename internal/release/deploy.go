package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/safefile"
	"switchgate/templates"
)

const (
	creationTime = time.Second
	// startTime is for Compose to make and start the containers, on top of their time to become healthy.
	startTime = 5 * time.Second
)

// Deploy closes the target's gap, and starts its services in the order of their dependencies. It keeps every volume.
func (h Host) Deploy(ctx context.Context, target Target, timeout time.Duration) error {
	r := target.Release
	model, err := r.modelIn(h.Store)
	if err != nil {
		return err
	}
	call := invocation{env: r.Env}
	if call.model, err = target.adapt(model); err != nil {
		return err
	}
	recreate, err := h.makeRoom(ctx, target)
	if err != nil || len(target.services) == 0 {
		return err
	}
	// We decide what is made anew. Compose would also replace a container whose image's name has moved.
	if len(recreate) > 0 {
		err = h.compose(ctx, call, slices.Concat([]string{"up", "--no-build", "--no-start", "--no-deps", "--force-recreate", "--"}, recreate, target.providers())...)
	}
	if err == nil {
		err = h.start(ctx, call, timeout)
	}
	_ = h.Note(ctx) // The watcher tries too, and the containers are there to tell.
	if err != nil {
		return h.blame(ctx, target, err)
	}
	return h.verifyNetworks(ctx, target)
}

// start has a deadline, since Compose waits without limit for a dependency to become healthy.
func (h Host) start(ctx context.Context, call invocation, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout+startTime, rule.Unhealthy.Refuse(
		fmt.Sprintf("the containers did not all start within %s", timeout), "Check the services that others depend on, or allow longer with --timeout."))
	defer cancel()
	return h.compose(ctx, call, "up", "--no-build", "--no-recreate", "--detach")
}

// providers give the services that depend on them their variables, so they take part whenever one is made.
func (t Target) providers() []string {
	var names []string
	for _, service := range t.Release.Services {
		if service.Provider && t.runs(service.Name) {
			names = append(names, service.Name)
		}
	}
	return names
}

// makeRoom prepares what Compose does not, and returns the services that it must make anew.
func (h Host) makeRoom(ctx context.Context, target Target) (recreate []string, err error) {
	project, err := h.tidyProject(ctx)
	if err != nil {
		return nil, err
	}
	gap := target.Gap
	// A full disk must not keep what is there from starting.
	if err := h.Note(ctx); err != nil && len(gap.Recreate)+len(gap.Remove) > 0 {
		return nil, err
	}
	of := func(services ...string) []docker.Container {
		return slices.DeleteFunc(slices.Clone(project.Containers), func(c docker.Container) bool { return !slices.Contains(services, c.Service()) })
	}
	// An image may last no longer than its name or its container.
	keepsImage := func(c docker.Container) bool { return c.Image == target.services[c.Service()].image.ID }
	images := ImagesOf(h.Store.Stack, slices.DeleteFunc(of(slices.Concat(gap.Recreate, gap.Remove)...), keepsImage))
	for _, service := range target.Release.Services {
		images = append(images, service.Mounted...)
		if run := target.services[service.Name]; run.reference != "" && run.reference == run.image.Tag {
			images = append(images, run.image)
		}
	}
	if err := errors.Join(h.pin(ctx, images...), OpenLatch(h.Store.Stack)); err != nil {
		return nil, err
	}
	if err := h.Docker.Remove(ctx, of(gap.Remove...)); err != nil {
		return nil, err
	}
	if err := h.removeNetworks(ctx, project, gap.Networks); err != nil {
		return nil, err
	}
	standIns, err := h.reattachVolumes(ctx, target, project.Containers)
	return slices.Concat(gap.Recreate, standIns), err
}

// OpenLatch lets the stack's containers start.
func OpenLatch(stack string) error { return safefile.MakeDirs(templates.LatchDir(stack), 0o755) }

// CloseLatch keeps Docker's restart policies from starting them. Those that run are not affected.
func CloseLatch(stack string) error {
	latch := templates.LatchDir(stack)
	if err := os.RemoveAll(latch); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(latch)) // This fails while another stack has a latch.
	return nil
}

// Stop stops the release's services, dependents first and with their hooks. If that fails, it stops every container at once.
func (h Host) Stop(ctx context.Context, r *Release) error {
	// The watcher may have stopped already.
	defer func() { _ = h.Note(ctx) }()
	if r != nil {
		if model, err := r.modelIn(h.Store); err == nil && h.compose(ctx, invocation{model: model, env: r.Env}, "stop") == nil {
			return nil
		}
	}
	containers, err := h.Docker.Containers(ctx, h.Store.Stack)
	return errors.Join(err, h.Docker.Stop(ctx, containers))
}

// AwaitQuiet lets Docker finish what an interrupted run asked of it. A request outlives its client.
func (h Host) AwaitQuiet(ctx context.Context) error {
	// Nothing shows that a container or a network is being made, until it is there.
	if err := pause(ctx, creationTime); err != nil {
		return err
	}
	return h.Docker.AwaitStops(ctx, h.Store.Stack)
}

// tidyProject finishes what an interrupted Compose left: a replacement container under its temporary name, ID_NAME.
func (h Host) tidyProject(ctx context.Context) (docker.Project, error) {
	project, err := h.Docker.Project(ctx, h.Store.Stack)
	tidied := false
	for i, container := range project.Containers {
		id, name, _ := strings.Cut(container.Name, "_")
		if err != nil || len(id) != 12 || strings.Trim(id, "0123456789abcdef") != "" || container.State.Status != "created" {
			continue
		}
		tidied = true
		if slices.ContainsFunc(project.Containers, func(other docker.Container) bool { return other.Name == name }) {
			err = h.Docker.Remove(ctx, project.Containers[i:i+1])
		} else {
			err = h.Docker.Rename(ctx, container, name)
		}
	}
	if err != nil || !tidied {
		return project, err
	}
	return h.Docker.Project(ctx, h.Store.Stack)
}

func (h Host) removeNetworks(ctx context.Context, project docker.Project, networks []docker.Network) error {
	err := h.Docker.Stop(ctx, slices.DeleteFunc(slices.Clone(project.Containers), func(container docker.Container) bool {
		return !slices.ContainsFunc(networks, func(network docker.Network) bool { return container.AttachedTo(network.Name) })
	}))
	for _, network := range networks {
		err = errors.Join(err, h.Docker.RemoveNetwork(ctx, network))
	}
	return err
}

// verifyNetworks makes sure that the containers are on the very bridges that the gate guards.
func (h Host) verifyNetworks(ctx context.Context, target Target) error {
	live, err := h.Docker.Networks(ctx, h.Store.Stack)
	for _, network := range target.Release.Networks {
		_, kept := target.keptNetworks[network.Name]
		// Compose makes no network that only services which are left out are on.
		inUse := slices.ContainsFunc(target.Release.Services, func(s Service) bool { return target.runs(s.Name) && slices.Contains(s.Networks, network.Name) })
		if err == nil && inUse && !kept && !slices.ContainsFunc(live, network.is) {
			err = rule.NetworkMismatch.Refuse(fmt.Sprintf("network %s does not have the bridge and subnet that the gate guards", network.Name),
				"Something other than this stack made a network of that name. Remove it, or mark it `external: true`.")
		}
	}
	return err
}
