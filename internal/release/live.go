package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// Live is a stack as the host has it now, and all else that decides what may be started.
type Live struct {
	Project docker.Project
	Ran     state.Ran
	// IDs has the ID of each image name or ID that may be needed. It is "" for one that the host does not have.
	IDs map[string]string
	// Guests has, by network, the running containers of others that are on it.
	Guests map[string][]string
	// Missing says why, for each path or volume that is gone.
	Missing map[string]error
	// Remade is like Missing, for each volume that has been made anew and may be in the middle of a restore.
	Remade map[string]error
	Links  map[string]Links
	// Written has each service's fingerprint in the user's files today. It is nil if those were not read.
	Written map[string]state.Digest
}

// ReadLive reads the stack, and what it would take to run r, which may be nil. images is any further IDs to look for.
func (h Host) ReadLive(ctx context.Context, r *Release, images []string) (live Live, err error) {
	if live.Ran, live.Project.Containers, err = h.readRan(ctx); err != nil {
		return live, err
	}
	if live.Project.Networks, err = h.Docker.Networks(ctx, h.Store.Stack); err != nil {
		return live, err
	}
	removable := live.Project.Networks
	for _, last := range live.Ran.Services {
		images = append(images, last.Image())
	}
	for _, container := range live.Project.Containers {
		images = append(images, container.Image)
	}
	if r != nil {
		removable = r.staleNetworks(live.Project)
		for _, image := range r.Images() {
			images = append(images, image.ID, image.Name)
		}
		if err := h.readNeeds(ctx, r, &live); err != nil {
			return live, err
		}
	}
	live.Guests = map[string][]string{}
	for _, network := range removable {
		if live.Guests[network.Name], err = h.Docker.Guests(ctx, network, h.Store.Stack); err != nil {
			return live, err
		}
	}
	live.IDs, err = h.resolve(ctx, images)
	return live, err
}

func (h Host) readNeeds(ctx context.Context, r *Release, live *Live) error {
	model, err := r.modelIn(h.Store)
	if err != nil {
		return err
	}
	if live.Links, err = readLinks(model); err != nil {
		return err
	}
	live.Missing, live.Remade = map[string]error{}, map[string]error{}
	for _, source := range r.Sources {
		live.Missing[source.Path] = source.Missing()
	}
	for _, c := range r.Copies {
		if !c.Stored(h.Store) {
			live.Missing[c.Path(h.Store)] = rule.DataMissing.Refuse("the stored copy of "+printable.Path(c.Of)+" is gone", adoptFix)
		}
	}
	for service, last := range live.Ran.Services {
		// Docker removes no volume that a container has.
		if slices.ContainsFunc(live.Project.Containers, func(c docker.Container) bool { return c.Service() == service }) {
			continue
		}
		for _, volume := range last.Volumes {
			created, err := h.Docker.VolumeCreated(ctx, volume)
			switch {
			case err != nil && !errors.Is(err, docker.ErrNotFound):
				return err
			case last.Completed:
			case err != nil:
				live.Missing[volume] = rule.DataMissing.Refuse("the volume "+volume+" has been deleted",
					"Restore it, and then run `sudo switchgate repair`. To start afresh without it, run `sudo switchgate up --force` in the stack's folder.")
			case created.After(last.Made):
				live.Remade[volume] = rule.DataMissing.Refuse("the volume "+volume+" has been made anew", "Once its data is restored, run: sudo switchgate repair")
			}
		}
	}
	return nil
}

// MadeByHand reports whether plain Compose has made any of the stack's containers, and so the user's files may have moved on.
func (l Live) MadeByHand() bool {
	for _, last := range l.Ran.Services {
		if last.ByHand {
			return true
		}
	}
	return slices.ContainsFunc(l.Project.Containers, func(container docker.Container) bool { return !Deployed(container) })
}

// ImageOf returns the ID that a service is on: that of its container, or else the one that ran last. It is "" if there is neither.
func (l Live) ImageOf(service string) string {
	last := l.Ran.Services[service]
	var newest docker.Container
	for _, container := range l.Project.Containers {
		if container.Service() == service && !container.Created.Before(newest.Created) {
			newest = container
		}
	}
	// `docker compose run` can take the data past the container that is there.
	if newest.Image == "" || newest.HasStarted() && last.HasData() {
		return cmp.Or(last.Image(), newest.Image)
	}
	return newest.Image
}

// RanOnData names the services whose new image has run on their data. With mayHaveStarted, a container that is there is enough.
func (l Live) RanOnData(attempt *state.Attempt, mayHaveStarted bool) (services []string) {
	if attempt == nil {
		return nil
	}
	for _, service := range attempt.New {
		image, last := attempt.Moves[service].To, l.Ran.Services[service]
		waitsOnData := func(c docker.Container) bool {
			volumes, binds := evidence{}.dataOf(c)
			return c.Service() == service && c.Image == image && !c.HasStarted() && len(volumes)+len(binds) > 0
		}
		if last.HasData() && slices.Contains(last.Images, image) || mayHaveStarted && slices.ContainsFunc(l.Project.Containers, waitsOnData) {
			services = append(services, service)
		}
	}
	return services
}

// MissingBinds says why, for each bind source of the containers that is gone.
func MissingBinds(containers []docker.Container) map[string]error {
	missing := map[string]error{}
	for _, container := range containers {
		for _, mount := range container.Mounts {
			if mount.Type == "bind" {
				missing[mount.Source] = bindmount.Source{Path: mount.Source}.Missing()
			}
		}
	}
	return missing
}
