package release

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/hostnet"
)

// AddressPatience is how long a start waits for a published address, such as the tailnet's, to appear.
const AddressPatience = 90 * time.Second

const creationTime = time.Second

// MissingAddresses lists the addresses that the release publishes on and the host does not have now.
func (r *Release) MissingAddresses() ([]netip.Addr, error) {
	present, err := hostnet.Addresses()
	var missing []netip.Addr
	for _, port := range r.Uses.Ports {
		if a := port.Address; a.IsValid() && !a.IsLoopback() && !slices.Contains(present, a) && !slices.Contains(missing, a) {
			missing = append(missing, a)
		}
	}
	return missing, err
}

// AwaitAddresses returns once every published address can be bound. There is no falling back on a wildcard.
func (h Host) AwaitAddresses(ctx context.Context, r *Release, patience time.Duration) error {
	for start, told := time.Now(), false; ; told = true {
		missing, err := r.MissingAddresses()
		if err != nil || len(missing) == 0 {
			return err
		}
		if time.Since(start) >= patience {
			return rule.AddressMissing.Refuse(fmt.Sprintf("%s did not appear on this host within %s", missing[0], patience),
				"Bring it up, with `sudo tailscale up` for a tailnet address, or correct the address that the stack publishes on.")
		}
		if !told {
			h.Progress(fmt.Sprintf("waiting for the address %s", missing[0]))
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

// Deploy makes the project's containers and networks those of the release. It keeps every volume, and does not wait for health.
func (h Host) Deploy(ctx context.Context, r *Release) error {
	model, err := h.Store.Read(r.Model)
	if err != nil {
		return err
	}
	project, err := h.tidyProject(ctx)
	if err != nil {
		return err
	}
	if created, err := h.reattachVolumes(ctx, r, project); err != nil {
		return err
	} else if created {
		if project, err = h.Docker.Project(ctx, h.Store.Stack); err != nil {
			return err
		}
	}
	stale := r.staleNetworks(project)
	if err := h.removeNetworks(ctx, project, stale); err != nil {
		return err
	}
	// Compose replaces these itself, which is what carries their anonymous volumes over.
	var adrift []string
	for _, container := range project.Containers {
		if _, stays := r.Service(container.Service()); stays && r.adrift(container, project.Networks, stale) && !slices.Contains(adrift, container.Service()) {
			adrift = append(adrift, container.Service())
		}
	}
	up := []string{"up", "--no-build", "--remove-orphans"}
	if len(adrift) > 0 {
		err = h.compose(ctx, model, r.Env, slices.Concat(up, []string{"--no-start", "--force-recreate", "--"}, adrift)...)
	}
	if err == nil {
		err = h.compose(ctx, model, r.Env, append(up, "--detach")...)
	}
	if err != nil {
		return h.blame(ctx, r, err)
	}
	return h.verifyNetworks(ctx, r)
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

// CheckRemovable refuses, before anything stops, to replace a network that other containers depend on.
func (h Host) CheckRemovable(ctx context.Context, networks []docker.Network) error {
	for _, network := range networks {
		guests, err := h.Docker.Guests(ctx, network, h.Store.Stack)
		if err != nil {
			return err
		} else if len(guests) > 0 {
			return rule.NetworkInUse.Refuse(fmt.Sprintf("network %s must be removed or made anew, and is also used by %s", network.Name, strings.Join(guests, ", ")),
				"Stop those containers first. A network that stacks share is best marked `external: true`.")
		}
	}
	return nil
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
func (h Host) verifyNetworks(ctx context.Context, r *Release) error {
	live, err := h.Docker.Networks(ctx, h.Store.Stack)
	for _, network := range r.Networks {
		if err == nil && !slices.ContainsFunc(live, network.is) {
			err = rule.NetworkMismatch.Refuse(fmt.Sprintf("network %s does not have the bridge and subnet that the gate guards", network.Name),
				"Something other than this stack made a network of that name. Remove it, or mark it `external: true`.")
		}
	}
	return err
}

// CheckRestorable refuses, before anything stops, to go back to containers whose images are gone.
func (h Host) CheckRestorable(ctx context.Context, found docker.Snapshot) error {
	before := &Release{}
	for _, container := range found.Project().Containers {
		before.Services = append(before.Services, Service{Name: container.Service(), Image: Image{ID: container.Image}})
	}
	_, err := h.Untagged(ctx, before)
	return err
}

// Withdraw removes the containers that we deployed, and brings back the project as it was found before them.
func (h Host) Withdraw(ctx context.Context, found docker.Snapshot) error {
	project, err := h.Docker.Project(ctx, h.Store.Stack)
	if err != nil {
		return err
	}
	if _, err := h.rememberVolumes(project); err != nil {
		return err
	}
	ours := slices.DeleteFunc(project.Containers, func(container docker.Container) bool { return !Deployed(container) })
	if err := h.Docker.Remove(ctx, ours); err != nil {
		return err
	}
	return h.Docker.Restore(ctx, h.Store.Stack, found)
}

// TakeDown leaves none of the project running. Containers that we did not deploy are stopped, and stay with their networks.
func (h Host) TakeDown(ctx context.Context, networks []docker.Network) error {
	project, err := h.Docker.Project(ctx, h.Store.Stack)
	if err != nil {
		return err
	}
	_, _ = h.rememberVolumes(project) // for an undo; a full disk must not stop an uninstall
	if err := h.Docker.Stop(ctx, project.Containers); err != nil {
		return err
	}
	theirs := slices.DeleteFunc(slices.Clone(project.Containers), Deployed)
	if err := h.Docker.Remove(ctx, slices.DeleteFunc(project.Containers, func(c docker.Container) bool { return !Deployed(c) })); err != nil || len(theirs) > 0 {
		return err
	}
	return h.removeNetworks(ctx, docker.Project{}, networks)
}
