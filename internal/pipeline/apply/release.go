package apply

import (
	"context"
	"fmt"
	"os"
	"slices"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

func (e *Executor) onRelease(ctx context.Context, store state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.PrepareDir:
		return a.Dir.Apply()
	case plan.UndoDir:
		return a.Need.Undo()
	case plan.TriggerUnit:
		return e.Systemd.Trigger(ctx, a.Unit)
	case plan.CreateBind:
		return os.MkdirAll(a.Path, 0o755)
	case plan.StoreCopy:
		return a.Copy.Store(store)
	case plan.PruneMounts:
		return pruneMounts(store, a.Current)
	case plan.SetLatch:
		if a.Open {
			return release.OpenLatch(a.Stack)
		}
		return release.CloseLatch(a.Stack)
	}
	host := release.Host{Store: store, Docker: e.Docker, Progress: e.Progress, Lock: e.StackLock}
	return e.Aside(ctx, func(ctx context.Context) error { return e.onDocker(ctx, host, action) })
}

func (e *Executor) onDocker(ctx context.Context, host release.Host, action plan.Action) error {
	switch a := action.(type) {
	case plan.WriteConfig:
		ctx, cancel := docker.WithPatience(ctx, observe.GatePatience)
		defer cancel()
		return a.Config.Install(ctx, host)
	case plan.AwaitAddresses:
		return host.AwaitAddresses(ctx, a.Release, min(release.AddressPatience, e.Timeout))
	case plan.RestartAtBoot:
		return e.Docker.RestartUnlessStopped(ctx, a.Container)
	case plan.DeployRelease:
		return host.Deploy(ctx, a.Target, e.Timeout)
	case plan.AwaitHealthy:
		return host.AwaitHealthy(ctx, a.Target, e.Timeout)
	case plan.Withdraw:
		return host.Withdraw(ctx, a.Restoration)
	case plan.RemoveContainers:
		return host.TakeDown(ctx, a.Networks)
	case plan.StopContainers:
		return e.Docker.Stop(ctx, a.Containers)
	case plan.KeepImages:
		return keepImages(ctx, host, a)
	}
	return errNotMine
}

func pruneMounts(store state.Store, current *release.Release) error {
	stored, err := store.Load()
	if err != nil {
		return err
	}
	release.PruneConfigs(store, current)
	release.PruneCopies(store, keptReleases(store, stored))
	return nil
}

func keepImages(ctx context.Context, host release.Host, keep plan.KeepImages) error {
	if keep.Leaving {
		if err := host.KeepImages(ctx, nil); err != nil {
			return rule.ImagesUnkept.Refuse("some of switchgate's image tags are left: "+err.Error(), "`sudo docker images 'switchgate.invalid/*'` lists them.")
		}
		return nil
	}
	stored, err := host.Store.Load()
	if err != nil {
		return err
	}
	if err := host.KeepImages(ctx, neededImages(host.Store, stored)); err != nil {
		return rule.ImagesUnkept.Refuse(fmt.Sprintf("the images of earlier generations could not all be kept or released: %v", err),
			"The next release tries again. Until then, do not prune images.")
	}
	return nil
}

// neededImages lists what a start, or a rollback to any kept generation, would run.
func neededImages(store state.Store, stored state.State) []release.Image {
	var images []release.Image
	ran := store.Ran()
	for _, kept := range keptReleases(store, stored) {
		images = append(images, kept.Images()...)
		for _, service := range kept.Services {
			others := []string{ran.Services[service.Name].Image()}
			for _, generation := range stored.Reachable() {
				others = append(others, generation.Replaced[service.Name])
			}
			for _, id := range slices.DeleteFunc(others, func(id string) bool { return id == "" }) {
				images = append(images, service.ImageAt(store.Stack, id))
			}
		}
	}
	// A generation with no release would bring back the containers that were found.
	hasNoRelease := func(generation state.Generation) bool { return generation.Release == "" }
	if stored.MayHaveContainers() && slices.ContainsFunc(stored.Reachable(), hasNoRelease) {
		found, _ := store.Get[docker.Snapshot](stored.Found) // What is damaged cannot be brought back.
		images = append(images, release.ImagesOf(store.Stack, found.Project().Containers)...)
	}
	return images
}
