package release

import (
	"context"
	"fmt"
	"slices"

	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// AnonymousVolumes lists the volumes that only the containers know the names of.
func AnonymousVolumes(containers []docker.Container) []state.Volume {
	var volumes []state.Volume
	for _, container := range containers {
		for _, mount := range container.Mounts {
			if mount.Anonymous() {
				volumes = append(volumes, state.Volume{Service: container.Service(), Replica: container.Replica(), Name: mount.Name, Target: mount.Destination})
			}
		}
	}
	return volumes
}

// rememberVolumes comes before any container is removed, so that a service that returns finds its data again.
func (h Host) rememberVolumes(containers []docker.Container) error {
	stored := h.Store.Volumes()
	volumes := AnonymousVolumes(containers)
	for _, old := range stored {
		if !slices.ContainsFunc(volumes, func(v state.Volume) bool {
			return v.Service == old.Service && v.Replica == old.Replica && v.Target == old.Target
		}) {
			volumes = append(volumes, old)
		}
	}
	if !slices.ContainsFunc(volumes, func(v state.Volume) bool { return !slices.Contains(stored, v) }) {
		return nil
	}
	return h.Store.SaveVolumes(volumes)
}

// reattachVolumes gives each missing container that had anonymous volumes a stand-in that holds them, and returns those services.
// Compose carries them over when it replaces the stand-in, and in no other way.
func (h Host) reattachVolumes(ctx context.Context, target Target, containers []docker.Container) (services []string, err error) {
	type slot struct {
		service string
		replica int
	}
	binds := map[slot][]string{}
	for _, v := range h.Store.Volumes() {
		isThere := slices.ContainsFunc(containers, func(c docker.Container) bool { return c.Service() == v.Service && c.Replica() == v.Replica })
		if !isThere && v.Replica <= target.services[v.Service].replicas {
			binds[slot{v.Service, v.Replica}] = append(binds[slot{v.Service, v.Replica}], v.Name+":"+v.Target)
		}
	}
	for empty, volumes := range binds {
		labels := docker.ComposeLabels(h.Store.Stack, empty.service, empty.replica)
		labels[hashLabel] = "stand-in"
		name := fmt.Sprintf("switchgate-volumes-%s-%s-%d", h.Store.Stack, empty.service, empty.replica)
		if err := h.Docker.CreateIdle(ctx, name, target.services[empty.service].reference, labels, volumes...); err != nil {
			return nil, err
		}
		services = append(services, empty.service)
	}
	return services, nil
}
