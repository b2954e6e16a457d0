package release

import (
	"context"
	"fmt"
	"slices"

	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// AnonymousVolumes lists the volumes that only the project's containers know the names of.
func AnonymousVolumes(project docker.Project) []state.Volume {
	var volumes []state.Volume
	for _, container := range project.Containers {
		for _, mount := range container.Mounts {
			if mount.Anonymous() {
				volumes = append(volumes, state.Volume{Service: container.Service(), Replica: container.Replica(), Name: mount.Name, Target: mount.Destination})
			}
		}
	}
	return volumes
}

// rememberVolumes comes before any container is removed, so that a service that returns finds its data again.
func (h Host) rememberVolumes(project docker.Project) ([]state.Volume, error) {
	stored := h.Store.Volumes()
	volumes := AnonymousVolumes(project)
	for _, old := range stored {
		if !slices.ContainsFunc(volumes, func(v state.Volume) bool { v.Name = old.Name; return v == old }) {
			volumes = append(volumes, old)
		}
	}
	if !slices.ContainsFunc(volumes, func(v state.Volume) bool { return !slices.Contains(stored, v) }) {
		return volumes, nil
	}
	return volumes, h.Store.SaveVolumes(volumes)
}

// reattachVolumes gives each missing container that had anonymous volumes a stand-in that holds them.
// Compose carries them over when it replaces the stand-in, and in no other way.
func (h Host) reattachVolumes(ctx context.Context, r *Release, project docker.Project) (created bool, err error) {
	volumes, err := h.rememberVolumes(project)
	if err != nil {
		return false, err
	}
	type slot struct {
		service string
		replica int
	}
	binds := map[slot][]string{}
	for _, v := range volumes {
		service, _ := r.Service(v.Service)
		if v.Replica <= service.Replicas && !slices.ContainsFunc(project.Containers, func(c docker.Container) bool { return c.Service() == v.Service && c.Replica() == v.Replica }) {
			binds[slot{v.Service, v.Replica}] = append(binds[slot{v.Service, v.Replica}], v.Name+":"+v.Target)
		}
	}
	for empty, volumes := range binds {
		service, _ := r.Service(empty.service)
		labels := docker.ComposeLabels(r.Stack, empty.service, empty.replica)
		labels[hashLabel] = "stand-in"
		name := fmt.Sprintf("switchgate-volumes-%s-%s-%d", r.Stack, empty.service, empty.replica)
		if err := h.Docker.CreateIdle(ctx, name, service.Image.Tag, labels, volumes...); err != nil {
			return true, err
		}
	}
	return len(binds) > 0, nil
}
