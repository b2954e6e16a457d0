package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// Restoration is the containers that ran before a stack's first release, and the images that they come back on.
type Restoration struct {
	Found docker.Snapshot
	// Images has an ID for each service. It is the one that was found only if a move says so, or it still ran last.
	Images   map[string]string
	Refusals finding.List
}

// Restore decides how to bring back what was found.
func Restore(found docker.Snapshot, aim Aim, live Live) Restoration {
	restoration := Restoration{Found: found, Images: map[string]string{}}
	for _, container := range found.Project().Containers {
		service := container.Service()
		id := cmp.Or(live.ImageOf(service), container.Image)
		if move, asked := aim.Moves[service]; asked && (aim.Force || move.From == id) {
			id = cmp.Or(move.To, container.Image)
		}
		restoration.Images[service] = id
		for _, mount := range container.Mounts {
			if why := live.Missing[mount.Source]; why != nil {
				restoration.Refusals = restoration.Refusals.With(finding.Of(why)...)
				restoration.Found = restoration.Found.Without(service)
			}
		}
		if live.IDs[id] == "" {
			restoration.Refusals = restoration.Refusals.With(rule.ImageMissing.Says(fmt.Sprintf("the image of %s, %.19s, has been deleted", service, id),
				"Load that image again, or install a release that does not need it."))
		}
	}
	return restoration
}

// Withdraw removes the containers that we deployed, and brings back the project as it was found before them.
func (h Host) Withdraw(ctx context.Context, restoration Restoration) error {
	containers, err := h.Docker.Containers(ctx, h.Store.Stack)
	if err != nil {
		return err
	}
	if err := h.Note(ctx); err != nil {
		return err
	}
	ours := slices.DeleteFunc(containers, func(container docker.Container) bool { return !Deployed(container) })
	if err := h.pin(ctx, ImagesOf(h.Store.Stack, ours)...); err != nil {
		return err
	}
	if err := h.Docker.Remove(ctx, ours); err != nil {
		return err
	}
	// What was found may be our own containers, which had been handed back.
	if slices.ContainsFunc(restoration.Found.Project().Containers, Deployed) {
		err = OpenLatch(h.Store.Stack)
	}
	return errors.Join(err, h.Docker.Restore(ctx, h.Store.Stack, restoration.Found, restoration.Images), h.Note(ctx))
}

// TakeDown leaves none of the project running. Containers that we did not deploy are stopped, and stay with their networks.
func (h Host) TakeDown(ctx context.Context, networks []docker.Network) error {
	containers, err := h.Docker.Containers(ctx, h.Store.Stack)
	if err != nil {
		return err
	}
	_ = h.Note(ctx) // This is for an undo or the next install. A full disk must not stop an uninstall.
	if err := h.Docker.Stop(ctx, containers); err != nil {
		return err
	}
	ours := slices.DeleteFunc(slices.Clone(containers), func(c docker.Container) bool { return !Deployed(c) })
	if err := h.Docker.Remove(ctx, ours); err != nil || len(ours) < len(containers) {
		return err
	}
	return h.removeNetworks(ctx, docker.Project{}, networks)
}

// OurMounts lists the paths of ours that the containers mount.
func OurMounts(store state.Store, containers []docker.Container) []string {
	var paths []string
	for _, container := range containers {
		for _, mount := range container.Mounts {
			if strings.HasPrefix(mount.Source, store.Dir()+"/") || mount.Source == templates.AgentProgram || mount.Source == templates.LatchDir(store.Stack) {
				paths = append(paths, mount.Source)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// LeftDownAtBoot lists the running containers that only our unit starts at a boot.
func (l Live) LeftDownAtBoot() []docker.Container {
	return slices.DeleteFunc(slices.Clone(l.Project.Containers), func(container docker.Container) bool {
		return !container.State.Running || container.ReturnsAtBoot()
	})
}

// MovesBetween returns the changes of image that a rollback makes: those that the generations in between made, and no others.
// from and to are the releases of the ledger's current generation and of target. Either may be nil.
func MovesBetween(ledger state.Ledger, target int, from, to *Release) state.Moves {
	replaced := map[string]string{}
	back := ledger.DescendsFrom(target)
	for undone := ledger.CurrentGeneration(); back && undone.Number > target; undone, _ = ledger.Find(undone.Parent) {
		maps.Copy(replaced, undone.Replaced)
	}
	moves := state.Moves{}
	for _, service := range cmp.Or(to, from, &Release{}).Services {
		now, had := from.Service(service.Name)
		// A service that comes back takes up the image that it last had.
		comesBack := !had && target < ledger.Current
		if !comesBack && (to == nil || now.Image.ID != service.Image.ID || replaced[service.Name] != "") {
			moves[service.Name] = state.Move{From: now.Image.ID, To: replaced[service.Name]}
		}
	}
	return moves
}
